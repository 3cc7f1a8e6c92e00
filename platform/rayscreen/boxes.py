"""Boxes as (..., 4) arrays of x1, y1, x2, y2 in pixels, and what a detector says about them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_PART = 0.7  # of a box's area
_LEADERS = 32  # the top-scoring boxes that each round of NMS compares with all the others


def sides(xyxy: np.ndarray) -> np.ndarray:
    """Return each box's width and height, as (..., 2)."""
    return xyxy[..., 2:] - xyxy[..., :2]


def centres(xyxy: np.ndarray) -> np.ndarray:
    """Return each box's centre, as (..., 2)."""
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def around(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the boxes with these centres and these widths and heights."""
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def area(xyxy: np.ndarray) -> np.ndarray:
    """Return each box's area, which is 0 for a box with inverted corners."""
    # With NumPy's overloads, mypy takes minutes over this as one expression.
    width: np.ndarray = xyxy[..., 2] - xyxy[..., 0]
    height: np.ndarray = xyxy[..., 3] - xyxy[..., 1]
    return np.maximum(width, 0) * np.maximum(height, 0)


def clip(xyxy: np.ndarray, height: float, width: float) -> np.ndarray:
    """Return the boxes clipped to an image of this size."""
    return xyxy.clip(0, [width, height, width, height])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the area that two boxes share.

    Like `iou` and `hull`, it broadcasts: `a[:, None]` and `b` give the area for every pair.
    """
    return _overlap(a[..., 0], a[..., 2], b[..., 0], b[..., 2]) * _overlap(a[..., 1], a[..., 3], b[..., 1], b[..., 3])


def _overlap(start: np.ndarray, end: np.ndarray, other_start: np.ndarray, other_end: np.ndarray) -> np.ndarray:
    length: np.ndarray = np.minimum(end, other_end) - np.maximum(start, other_start)
    return np.maximum(length, 0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the intersection over union of two boxes."""
    shared = intersection(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-9)


def hull(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the smallest box that holds both boxes."""
    least: np.ndarray = np.minimum(a, b)
    most: np.ndarray = np.maximum(a, b)
    return np.concatenate([least[..., :2], most[..., 2:]], axis=-1)


@dataclass(frozen=True)
class Detections:
    """The boxes that a detector found in one image, with their scores and classes."""

    xyxy: np.ndarray  # (n, 4)
    scores: np.ndarray  # (n,)
    classes: np.ndarray  # (n,) indices

    @classmethod
    def none(cls) -> Detections:
        """Return an empty set of detections."""
        return cls(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))

    @classmethod
    def join(cls, parts: Sequence[Detections]) -> Detections:
        """Concatenate any number of sets of detections."""
        return cls(
            *map(np.concatenate, zip(*((part.xyxy, part.scores, part.classes) for part in (cls.none(), *parts))))
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: np.ndarray | slice) -> Detections:
        return Detections(self.xyxy[which], self.scores[which], self.classes[which])

    def distinct(self, overlap: float) -> Detections:
        """Return those that no earlier one of any class overlaps by more than this IoU. The best must come first."""
        return self[np.tril(iou(self.xyxy[:, None], self.xyxy) > overlap, -1).sum(axis=1) == 0]

    def without_parts(self, among: np.ndarray) -> Detections:
        """Drop each box of a mask that lies mostly inside a larger, earlier one of it. The best must come first."""
        areas = area(self.xyxy)
        is_part = (intersection(self.xyxy[:, None], self.xyxy) > _PART * areas[:, None]) & (areas[:, None] < areas)
        return self[~(np.tril(is_part, -1) & among[:, None] & among).any(axis=1)]

    def merged(self, overlap: float = 0.45, most: int = 100) -> Detections:
        """Apply per-class non-maximum suppression with box voting, and return at most `most` boxes, best first.

        A box that is kept becomes the weighted mean of those that agree closely with it. A box that lies inside one
        with a far higher score is taken for a part of that object, and is suppressed too.
        """
        ranked = self[np.argsort(-self.scores, kind="stable")]
        left, kept, merged = np.arange(len(self)), list[int](), [np.zeros((0, 4))]
        while len(left) and len(kept) < most:
            # A few leaders at a time against all the rest: fewer array operations, in bounded memory.
            leaders, others = ranked[left[:_LEADERS]], ranked[left]
            same, overlaps = leaders.classes[:, None] == others.classes, iou(leaders.xyxy[:, None], others.xyxy)
            inside = intersection(leaders.xyxy[:, None], others.xyxy) > 0.9 * area(others.xyxy)
            gone = same & ((overlaps > overlap) | (inside & (others.scores < 0.7 * leaders.scores[:, None])))
            close = same & (overlaps > max(overlap, 0.6))
            for own in (gone, close):
                np.fill_diagonal(own, True)
            alive, chosen = np.ones(len(left), bool), []
            for at in range(len(leaders)):
                if alive[at]:
                    chosen.append(at)
                    close[at] &= alive
                    alive &= ~gone[at]
            weights = close[chosen] * (others.scores**2 + 1e-12)
            merged.append(weights @ others.xyxy / weights.sum(axis=1, keepdims=True))
            kept, left = kept + left[chosen].tolist(), left[alive]
        return Detections(np.concatenate(merged), ranked.scores[kept], ranked.classes[kept])[:most]
