"""Boxes as (..., 4) arrays of x1, y1, x2, y2 in pixels, and what a detector says about them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


def sides(xyxy: np.ndarray) -> np.ndarray:
    return xyxy[..., 2:] - xyxy[..., :2]


def centres(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def around(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def area(xyxy: np.ndarray) -> np.ndarray:
    return sides(xyxy).clip(0).prod(axis=-1)


def clip(xyxy: np.ndarray, height: float, width: float) -> np.ndarray:
    return xyxy.clip(0, [width, height, width, height])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The shared area. Like `iou` and `hull` it broadcasts: `a[:, None]` and `b` give every pair's."""
    return (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=-1)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shared = intersection(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-9)


def hull(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The smallest box that holds both."""
    return np.concatenate([np.minimum(a[..., :2], b[..., :2]), np.maximum(a[..., 2:], b[..., 2:])], axis=-1)


@dataclass(frozen=True)
class Detections:
    xyxy: np.ndarray  # (n, 4)
    scores: np.ndarray  # (n,)
    classes: np.ndarray  # (n,) indices

    @classmethod
    def none(cls) -> "Detections":
        return cls(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> "Detections":
        return cls(*map(np.concatenate, zip(*((it.xyxy, it.scores, it.classes) for it in (cls.none(), *parts)))))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: np.ndarray | slice) -> "Detections":
        return Detections(self.xyxy[which], self.scores[which], self.classes[which])

    def merged(self, overlap: float = 0.45, most: int = 100) -> "Detections":
        """Non-maximum suppression within each class, best first.

        A box that is kept becomes the weighted mean of those that agree closely with it. One that lies inside a
        far better one is a part of that object, and goes too.
        """
        left, kept, boxes = np.argsort(-self.scores, kind="stable"), list[int](), []
        while len(left) and len(kept) < most:
            best, others = self.xyxy[left[0]], self.xyxy[left]
            same, overlaps = self.classes[left] == self.classes[left[0]], iou(best, others)
            part = (intersection(best, others) > 0.9 * area(others)) & (self.scores[left] < 0.7 * self.scores[left[0]])
            gone = same & ((overlaps > overlap) | part)
            close = same & (overlaps > max(overlap, 0.6))
            gone[0] = close[0] = True
            kept.append(left[0])
            boxes.append(np.average(others[close], axis=0, weights=self.scores[left[close]] ** 2 + 1e-12))
            left = left[~gone]
        return Detections(np.reshape(boxes, (-1, 4)), self.scores[kept], self.classes[kept])
