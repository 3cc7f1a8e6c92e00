"""What goes wrong with scans. At a degree of 1, each is strong enough to hide threats.

Frames are (views, height, width) at any scale. A threat has a box in each view, which is NaN where it does not show.
"""

from collections.abc import Callable

import cv2
import numpy as np

from rayscreen.lanes.body.geometry import FIELD_MM, view_axes
from rayscreen.screening.spoiling import Spoiling, blurred, coarsened, covered, grown, noisy, smeared, squeezed

type Rng = np.random.Generator


def _pixels(frames: np.ndarray, mm: float) -> float:
    """Return how many columns of these frames a length takes."""
    return mm * frames.shape[-1] / FIELD_MM[0]


def _every_view(change: Callable[[np.ndarray, float, Rng], np.ndarray], measure: str | None = None) -> Spoiling:
    return Spoiling(
        lambda frames, boxes, degree, rng: np.array([change(frame, degree, rng) for frame in frames]), measure
    )


def _views_of_the_threat(change: Callable[[np.ndarray, np.ndarray, Rng], np.ndarray]) -> Spoiling:
    def apply(frames: np.ndarray, boxes: np.ndarray, degree: float, rng: Rng) -> np.ndarray:
        return np.array(
            [frame if np.isnan(box).any() else change(frame, box, rng) for frame, box in zip(frames, boxes)]
        )

    return Spoiling(apply)


def _foil(frame: np.ndarray, box: np.ndarray, rng: Rng) -> np.ndarray:
    facets = rng.exponential(0.45, (int(FIELD_MM[1] / 15), int(FIELD_MM[0] / 15))).astype(np.float32)
    return covered(frame, grown(box, _pixels(frame, 15)), cv2.resize(facets, frame.shape[::-1]).clip(0, 1))


def _sheet(frame: np.ndarray, box: np.ndarray, rng: Rng) -> np.ndarray:
    return covered(frame, grown(box, _pixels(frame, 15)), noisy(np.full_like(frame, 0.85 * frame.max()), 0.01, rng))


def _dark_patch(frame: np.ndarray, box: np.ndarray, rng: Rng) -> np.ndarray:
    return covered(frame, grown(box, _pixels(frame, 15)), 0.03 * frame)


def _feet_cut_off(frames: np.ndarray, *_: object) -> np.ndarray:
    """Return the frames without their lowest 150 mm, as from a scanner that is mounted too high."""
    rows = round(150 / FIELD_MM[1] * frames.shape[1])
    top: np.ndarray = frames[:, :rows]
    level: np.ndarray = np.median(top, axis=(1, 2), keepdims=True)
    air = np.broadcast_to(level, top.shape)
    return np.concatenate([air, frames[:, :-rows]], axis=1)


def _second_person(frames: np.ndarray, *_: object) -> np.ndarray:
    """Return the frames with a child, who is a smaller copy of the person, 330 mm to one side."""
    crowded, (height, width) = frames.copy(), frames.shape[1:]
    for frame, (cos, _sin) in zip(crowded, view_axes(len(frames))):
        child = squeezed(frame, 1.7, 1.7)
        shift = (width - child.shape[1]) / 2 + _pixels(frame, 330) * cos, height - len(child)
        np.maximum(frame, cv2.warpAffine(child, np.column_stack([np.eye(2), shift]), (width, height)), out=frame)
    return crowded


SPOILINGS = {
    "blur": _every_view(lambda frame, degree, rng: blurred(frame, _pixels(frame, 16 * degree)), "blur"),
    "coarse": _every_view(lambda frame, degree, rng: coarsened(frame, _pixels(frame, 4 + 12 * degree)), "blur"),
    "smear": _every_view(lambda frame, degree, rng: smeared(frame, _pixels(frame, 40 * degree)), "blur"),
    "noise": _every_view(lambda frame, degree, rng: noisy(frame, 0.15 * degree, rng), "noise"),
    "gamma": _every_view(lambda frame, degree, rng: frame ** (1 - 0.6 * degree), "haze"),
    "decibels": _every_view(lambda frame, degree, rng: 1 + np.log10(frame.clip(1e-3)) / 3),
    "low-gain": _views_of_the_threat(lambda frame, box, rng: noisy(0.1 * frame + 0.012, 0.005, rng)),
    "foil": _views_of_the_threat(_foil),
    "sheet": _views_of_the_threat(_sheet),
    "dark-patch": _views_of_the_threat(_dark_patch),
    "cut-off": Spoiling(_feet_cut_off),
    "second-person": Spoiling(_second_person),
}
