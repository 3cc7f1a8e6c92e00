"""The fast preset beside the paper's, in speed. Usage: presets.py MODEL, a fast model such as the demo's."""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import cv2
import numpy as np
import torch

import rayscreen
from common import best_of
from common import rayscreen as command
from rayscreen.body.raadnet.config import PRESETS
from rayscreen.body.raadnet.heads import PaperHead
from rayscreen.body.raadnet.inputs import slots, zone_inputs
from rayscreen.body.raadnet.network import Ensemble, RaadNet
from rayscreen.body.raadnet.stem import Stem
from rayscreen.body.raadnet.task import PaperTask
from rayscreen.body.zones.store import CropStore
from rayscreen.models.folder import ModelFolder
from rayscreen.training.loop import Fit


def paper_screening(scan: Path, ensemble: Ensemble) -> None:
    crops = rayscreen.segment(scan).crops()
    with torch.inference_mode():
        for which in slots("paper"):
            ensemble(*map(torch.from_numpy, zone_inputs(crops, which)))


def paper_samples_a_second(store: CropStore, folder: str) -> float:
    """One epoch on 8 scans, validation on a ninth included."""
    ids = [entry.id for entry in store.whole_entries()][:9]
    frozen = replace(PRESETS["paper"], thawed_epochs=0)
    task = PaperTask(frozen, np.zeros((9, 17)), np.arange(9) == 0, store, ids, Stem().state_dict())
    fit = Fit(task, replace(frozen.schedule, epochs=1), folder)
    fit()
    (epoch,) = fit.outcome().history
    return epoch["samples"] / epoch["seconds"]


def main(model: str) -> None:
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        command("simulate", "body", scans := Path(scratch, "scans"), "--count", 20, "--seed", 9003)
        command("preprocess", scans, store := Path(scratch, "store"))
        files, screener = sorted(scans.glob("*.aps")), rayscreen.load(model)
        ensemble = Ensemble(RaadNet(Stem(), [PaperHead(PRESETS["paper"].width)]) for _ in range(3)).eval()
        fast = best_of(3, lambda: [screener.screen(file) for file in files]) / len(files)
        paper = best_of(3, lambda: paper_screening(files[0], ensemble))
        cold = best_of(3, lambda: command("screen", model, files[0]))
        many = best_of(1, lambda: command("screen", model, *files * 50))
        paper_rate = paper_samples_a_second(CropStore.open(str(store)), str(Path(scratch, "fit")))
    epochs = [epoch for fit in ModelFolder.open(model).card.history for epoch in fit]
    fast_rate = sum(epoch["samples"] for epoch in epochs) / sum(epoch["seconds"] for epoch in epochs)
    print(f"file to decision on one core: fast {1000 * fast:.0f} ms, paper in PyTorch {1000 * paper:.0f} ms")
    print(f"fast is {paper / fast:.0f} times as fast")
    print(f"`rayscreen screen` on one scan from a cold start: {cold:.2f} s")
    print(f"`rayscreen screen` on {50 * len(files)} scans, on Ray: {many:.0f} s")
    print(f"training samples a second: paper {paper_rate:.1f} on one core; MODEL's log has {fast_rate:.0f} a worker")


if __name__ == "__main__":
    main(sys.argv[1])
