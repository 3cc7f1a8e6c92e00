"""Every task's `paper` preset on a GPU, beside the same steps in plain float32 PyTorch. It needs no Ray.

    python benchmarks/gpu.py WORK [--device cuda] [--seconds 15] [--methods raadnet ...]

Plain is without mixed precision, channels-last weights, cuDNN's timing of kernels or loader processes. The networks
have random weights, and the data is simulated. The pose network has no `paper` preset, so its default stands in.
The `gpu` presets are timed too.
"""

import argparse
import copy
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from common import print_table, samples_a_second, verdict
from rayscreen.lanes import find_method, samples
from rayscreen.training.trainer import Fit, Trainer

_RANDOM = {"weights": None}
CHANGES = {"raadnet": {}, "pose": {}, "vpose": {}, "baggage": _RANDOM, "firearm": _RANDOM, "carrier": _RANDOM}
CHANGES["concealed"] = _RANDOM


def _plain(trainer: Trainer) -> None:
    trainer.load.processes, trainer.task = 0, copy.copy(trainer.task)
    trainer.task.fixed_shapes = False
    for parameter in trainer.module.parameters():
        parameter.data = parameter.data.contiguous()


def _measured(fit: Fit, device: torch.device, seconds: float, plain: bool) -> tuple[float, float, float]:
    """Samples a second, the share of time spent waiting on data, and the GPU's utilisation."""
    if plain:
        fit = replace(fit, schedule=replace(fit.schedule, precision="float32"))
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=200", "--id=0"]
    with subprocess.Popen(query if device.type == "cuda" else ["echo", "nan"], stdout=subprocess.PIPE) as watcher:
        try:
            rate, waiting = samples_a_second(fit, device, seconds, _plain if plain else None)
        finally:
            watcher.terminate()
        return rate, waiting, np.mean(list(map(float, watcher.stdout.read().split()[-int(4 * seconds) :]))) / 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--methods", nargs="+", choices=CHANGES, default=CHANGES)
    given = parser.parse_args()
    data, rows, met = samples.simulate(str(given.work), 60), [], {}
    for method in given.methods:
        preset = "fast" if method == "pose" else "paper"
        fit = samples.first_fit(method, data[method], str(given.work / method), preset, CHANGES[method])
        plain, ours = (_measured(fit, given.device, given.seconds, it) for it in (True, False))
        rows.append([method, *(f"{rate:,.1f}; {waiting:.0%}; {busy:.0%}" for rate, waiting, busy in (plain, ours))])
        met[f"{method}: twice plain PyTorch, at {ours[0] / plain[0]:.2f}"] = ours[0] >= 2 * plain[0]
        if "gpu" in find_method(method).presets:
            fit = samples.first_fit(method, data[method], str(given.work / f"{method}-gpu"), "gpu", CHANGES[method])
            rate, waiting, busy = _measured(fit, given.device, given.seconds, plain=False)
            rows.append([f"{method}, `gpu` preset", "", f"{rate:,.1f}; {waiting:.0%}; {busy:.0%}"])
            met[f"{method}: 70% utilisation with the gpu preset, at {busy:.0%}"] = busy >= 0.7
    print_table(["samples a second; waiting on data; utilisation", "plain", "rayscreen"], rows)
    verdict(met)


if __name__ == "__main__":
    main()
