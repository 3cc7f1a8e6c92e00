"""A scan's detections as VPose takes them: whole turns of 16 views."""

import numpy as np

from rayscreen.artifacts.runtime import Function
from rayscreen.lanes.body.geometry import LANDMARKS, VIEW_COUNTS, VIEWS, Angles, Posture, angles_of, as_seen

PART = "refiner"
RECORD = np.dtype(
    [
        ("detected", "f4", (VIEWS, len(LANDMARKS), 2)),
        ("confidence", "f4", (VIEWS, len(LANDMARKS))),
        ("rigid", "f4", (VIEWS, len(LANDMARKS), 3)),  # RANSAC's skeleton, as each view sees it
    ]
)


def applies(angles: Angles, posture: Posture) -> bool:
    """Return whether VPose can refine a scan. It knows only the TSA's turns and raised arms."""
    return posture == "up" and angles in map(angles_of, VIEW_COUNTS)


def turns(detected_mm: np.ndarray, confidence: np.ndarray, skeleton_mm: np.ndarray) -> np.ndarray:
    """Return a scan's VPose records, one for each turn of 16 views. A scan of 64 views is four interleaved turns."""
    records = np.empty(len(detected_mm) // VIEWS, RECORD)
    for name, values in zip(RECORD.fields or (), (detected_mm, confidence, as_seen(skeleton_mm, len(detected_mm)))):
        records[name] = values.reshape(VIEWS, len(records), *values.shape[1:]).swapaxes(0, 1)
    return records


def graph_inputs(records: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the fields of the records as contiguous arrays, in the order that the exported network takes them."""
    return tuple(np.ascontiguousarray(records[name]) for name in RECORD.fields or ())


def corrected(network: Function, records: np.ndarray) -> np.ndarray:
    """Run VPose on a scan's records, and return the refined (views, landmarks, 2) in mm."""
    return network(*graph_inputs(records))[0].swapaxes(0, 1).reshape(-1, len(LANDMARKS), 2).astype(float)
