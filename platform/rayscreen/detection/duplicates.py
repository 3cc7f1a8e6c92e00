"""Images that are the same or nearly so: saved again, rescaled, mirrored, turned, or one bag scanned twice."""

import hashlib

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rayscreen.detection.views import resized

_SIDE = 24
_ALIKE = 0.75
_ROWS_AT_ONCE = 1024


def digest(pixels: np.ndarray) -> str:
    return hashlib.sha256(pixels.data).hexdigest()[:16]


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """The fine structure of an image, less any plain margin, as a vector of length 1 (or 0, if it has none)."""
    grey = cv2.cvtColor(resized(pixels, (8 * _SIDE, 8 * _SIDE)), cv2.COLOR_RGB2GRAY).astype(np.float32)
    left, top, width, height = cv2.boundingRect((np.abs(grey - grey[0, 0]) > 0.15 * np.ptp(grey)).astype(np.uint8))
    grey = grey[top : top + height, left : left + width] if width else grey
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = small - cv2.GaussianBlur(small, (0, 0), 2)  # every bag is a dark blob on a bright belt
    return detail / max(float(np.linalg.norm(detail)), 1.0)


def similarities(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Correlations of thumbnails, each pair in the best of its eight orientations."""
    best, flat = np.zeros((len(some), len(others)), np.float32), others.reshape(len(others), -1)
    for mirrored in (some, some[:, ::-1]):
        for turns in range(4):
            np.maximum(best, np.rot90(mirrored, turns, (1, 2)).reshape(len(some), -1) @ flat.T, out=best)
    return best


def near_duplicates(thumbnails: np.ndarray) -> np.ndarray:
    """A group number for each image."""
    pairs = [
        np.argwhere(similarities(thumbnails[start : start + _ROWS_AT_ONCE], thumbnails[start:]) >= _ALIKE) + start
        for start in range(0, len(thumbnails), _ROWS_AT_ONCE)
    ]
    links = np.concatenate(pairs).T
    return connected_components(coo_array((np.ones(links.shape[1]), links), (len(thumbnails),) * 2), directed=False)[1]
