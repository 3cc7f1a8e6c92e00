"""The cost of a scan from file to stored crops, beside HRNet-W32's forward pass on its 16 frames.

The cost is the wall time of the whole `rayscreen preprocess` command, Ray's start and stop included, times the
machine's cores. The scans are links to 64 simulated files, and each is read and processed afresh.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import timm
import torch

from common import RAYSCREEN, best_of, rayscreen, verdict
from rayscreen.models.runtime import usable_cores

COUNTS = (264, 2635)  # the second is the TSA data set's


def hrnet_seconds(layout: torch.memory_format = torch.contiguous_format) -> float:
    """On one core, at 256 x 192, without the classification head that the pose network lacks too."""
    torch.set_num_threads(1)
    network = timm.create_model("hrnet_w32", features_only=True, feature_location="", out_indices=[1]).eval()
    network, frames = network.to(memory_format=layout), torch.randn(16, 3, 256, 192).to(memory_format=layout)
    with torch.inference_mode():
        return best_of(4, lambda: network(frames))


def private_bytes(process: psutil.Process) -> int:
    total = 0
    for member in [process, *process.children(recursive=True)]:
        try:
            memory = member.memory_info()
        except psutil.NoSuchProcess:
            continue
        total += memory.rss - memory.shared
    return total


def preprocess(files: list[Path], count: int) -> tuple[float, int]:
    """Wall seconds, and the peak memory of all processes together."""
    with tempfile.TemporaryDirectory() as scratch:
        (links := Path(scratch, "scans")).mkdir()
        for index in range(count):
            (links / f"{index}.aps").symlink_to(files[index % len(files)])
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([RAYSCREEN, "preprocess", links, Path(scratch, "store")], stderr=subprocess.DEVNULL)
        while True:
            try:
                status = process.wait(1)
                break
            except psutil.TimeoutExpired:
                peak = max(peak, private_bytes(process))
        seconds = time.perf_counter() - start
        assert status == 0 and len(list(Path(scratch, "store").glob("*.parquet"))) == count
        return seconds, peak


def main() -> None:
    peer, tuned = hrnet_seconds(), hrnet_seconds(torch.channels_last)
    with tempfile.TemporaryDirectory() as scans:
        rayscreen("simulate", "body", scans, "--count", 64, "--seed", 9001)
        runs = [preprocess(sorted(Path(scans).glob("*.aps")), count) for count in COUNTS]
    print(f"HRNet-W32: {1000 * peer:.0f} ms a scan, or {1000 * tuned:.0f} ms in channels-last layout")
    for count, (seconds, peak) in zip(COUNTS, runs):
        cost = seconds * usable_cores() / count
        print(
            f"{count} scans: {seconds:.1f} s, {1000 * cost:.1f} core-ms a scan, 1/{peer / cost:.0f}, {peak >> 20} MiB"
        )
    verdict({"at most 1/60 of HRNet": cost <= peer / 60, "memory within 15%": runs[1][1] <= 1.15 * runs[0][1]})


if __name__ == "__main__":
    main()
