"""Images that are the same or nearly so: saved again, rescaled, mirrored, turned, or one bag scanned twice."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from rayscreen.detection.views import resized
from rayscreen.evaluation.folds import components

_SIDE = 24
ALIKE = 0.75  # the correlation from which two thumbnails are near-duplicates
_ROWS_AT_ONCE = 256
_MOST_EXHAUSTIVE = 4096  # images, up to which comparing all pairs is as fast as the forest
_TREES, _BRANCHES, _LEAF = 24, 16, 256


class Fingerprint(NamedTuple):
    """What copies and near-duplicates of an image are recognised by."""

    digest: str
    thumbnail: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray) -> Fingerprint:
        """Return the fingerprint of a decoded image."""
        return cls(digest(pixels), thumbnail(pixels))


def digest(pixels: np.ndarray) -> str:
    """Return a short hash of the decoded pixels."""
    return hashlib.sha256(pixels.data).hexdigest()[:16]


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Return a small high-pass copy of an image, without any plain margin. Its norm is 1, or 0 for a flat image."""
    grey = cv2.cvtColor(resized(pixels, (8 * _SIDE, 8 * _SIDE)), cv2.COLOR_RGB2GRAY).astype(np.float32)
    left, top, width, height = cv2.boundingRect((np.abs(grey - grey[0, 0]) > 0.15 * np.ptp(grey)).astype(np.uint8))
    grey = grey[top : top + height, left : left + width] if width else grey
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = small - cv2.GaussianBlur(small, (0, 0), 2)  # every bag is a dark blob on a bright belt
    return detail / max(float(np.linalg.norm(detail)), 1.0)


def similarities(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the correlations of thumbnails, each pair in the best of its eight orientations."""
    turned = np.array([np.rot90(mirrored, turns, (1, 2)) for mirrored in (some, some[:, ::-1]) for turns in range(4)])
    products = turned.reshape(-1, _SIDE**2) @ others.reshape(-1, _SIDE**2).T
    return products.reshape(len(turned), len(some), len(others)).max(axis=0)


def near_duplicates(thumbnails: np.ndarray, exhaustive: bool = False) -> np.ndarray:
    """Return a group number for each image.

    In a large set, images are compared only where they share a leaf in a forest of random clustering trees. That takes
    near-linear time, and can miss a pair that is barely alike. An `exhaustive` search compares all pairs.
    """
    groups, everything = np.arange(len(thumbnails)), np.arange(len(thumbnails))
    if exhaustive or len(thumbnails) <= _MOST_EXHAUSTIVE:
        for start in range(0, len(thumbnails), _ROWS_AT_ONCE):
            rows, columns = everything[start : start + _ROWS_AT_ONCE], everything[start:]
            groups = _merged(groups, _links(thumbnails, groups, rows, columns))
        return groups
    rng = np.random.default_rng(0)
    for _ in range(_TREES):
        links = [_links(thumbnails, groups, leaf, leaf) for leaf in _leaves(thumbnails, everything, rng)]
        groups = _merged(groups, np.hstack(links))
    return groups


def _links(thumbnails: np.ndarray, groups: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the (2, pairs) groups that a near-duplicate pair among these images joins."""
    alike = similarities(thumbnails[rows], thumbnails[columns]) >= ALIKE
    row, column = np.nonzero(alike & (groups[rows, None] != groups[columns]) & (rows[:, None] < columns))
    pairs: np.ndarray = np.stack([rows.take(row), columns.take(column)])
    links: np.ndarray = groups[pairs]
    if len(row) <= len(columns):
        return links
    # Among many copies nearly every pair is alike, and one link for each group joins the same groups.
    linked, ends = np.unique(links, return_inverse=True)
    component = components(len(linked), *ends.reshape(links.shape))
    return np.stack([linked, linked[np.unique(component, return_index=True)[1]][component]])


def _merged(groups: np.ndarray, links: np.ndarray) -> np.ndarray:
    return components(groups.max() + 1, *links)[groups]


def _leaves(thumbnails: np.ndarray, members: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield one tree's leaves. Images are split by the nearest of a few random ones, until each subset is small."""
    if len(members) <= _LEAF:
        yield members
        return
    branches = min(_BRANCHES, 2 * len(members) // _LEAF + 1)
    centres = thumbnails[rng.choice(members, branches, replace=False)]
    blocks = np.array_split(members, len(members) // _MOST_EXHAUSTIVE + 1)
    nearest = np.concatenate([similarities(centres, thumbnails[block]).argmax(axis=0) for block in blocks])
    if np.bincount(nearest).max() > 0.9 * len(members):  # copies of one image, which any division suits
        nearest = rng.integers(branches, size=len(members))
    for branch in np.unique(nearest):
        yield from _leaves(thumbnails, members[nearest == branch], rng)
