"""Training examples for the pose network, made once from each simulated scan."""

import numpy as np

from rayscreen.body.frames import QUARTER, quartered, working_frames
from rayscreen.body.geometry import HEIGHT, LANDMARKS, VIEWS, WIDTH
from rayscreen.body.scans.discovery import ScanPath
from rayscreen.body.scans.readers import read_scan
from rayscreen.body.simulator.scans import read_landmarks
from rayscreen.io import storage

RECORD = np.dtype([("frame", "u1", QUARTER[::-1]), ("landmarks", "f4", (len(LANDMARKS), 2))])  # -1 to 1


def write_examples(scan: ScanPath, url: str) -> None:
    frames = working_frames(read_scan(scan.url))
    step = len(frames) // VIEWS
    records = np.empty(VIEWS, RECORD)
    records["frame"] = quartered(frames[::step])
    records["landmarks"] = read_landmarks(scan.url)[::step] / (WIDTH, HEIGHT) * 2 - 1
    storage.write(url, records.tobytes())
