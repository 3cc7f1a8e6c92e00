"""Confined keypoint selection (RaadNet, section 3.1.1), for all heatmaps of a scan at once."""

import cv2
import numpy as np

from rayscreen.lanes.body.geometry import SIDE_OF, Views, to_mm, view_axes

WINDOW = 2  # cells each way from a peak over which its position is averaged
_BINS = 16
_UNRIVALLED = 0.9  # with this much of a map's mass round its peak, no other blob can count
_FACING = 0.3  # |cos| of a view's angle below which left and right fall on no predictable side


def select(
    heatmaps: np.ndarray, confined: bool = True, sides: np.ndarray = SIDE_OF, angles: Views | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return positions in mm and confidences for (views, landmarks, H, W) heatmaps of probabilities.

    With `confined`, a left or right landmark prefers a peak on its expected side of the body. Without it, this is the
    paper's generic pose: the highest peak of each map. By default the views are one even turn.
    """
    views, landmarks, height, width = heatmaps.shape
    maps = heatmaps.reshape(-1, height, width)
    peaks = maps.reshape(len(maps), -1).argmax(axis=1)
    points, confidence = _centroids(maps, np.arange(len(maps)), peaks)
    if confined:
        cos = view_axes(angles or views)[:, :1]
        side = (np.sign(cos) * (np.abs(cos) > _FACING) * sides).ravel()  # +1: expected right of the middle
        central = sides == 0 if 0 in sides else slice(None)
        middle = np.repeat(np.median(points.reshape(views, landmarks, 2)[:, central, 0], axis=1), landmarks)
        # Where the highest blob is on the expected side, it would be chosen anyway.
        doubted = np.flatnonzero((confidence < _UNRIVALLED) & (side * (points[:, 0] - middle) < 0))
        if len(doubted):
            peaks = _peaks_on_side(maps[doubted], side[doubted], middle[doubted])
            points[doubted], confidence[doubted] = _centroids(maps, doubted, peaks)
    return to_mm(points, (width, height)).reshape(views, landmarks, 2), confidence.reshape(views, landmarks)


def otsu_layers(maps: np.ndarray) -> np.ndarray:
    """Return each of (N, H, W) maps split into layers 0, 1 and 2 by its own two Otsu thresholds."""
    bins = np.minimum(maps / maps.max(axis=(1, 2), keepdims=True) * _BINS, _BINS - 1).astype(np.intp)
    offsets = _BINS * np.arange(len(maps))[:, None, None]
    counts = np.bincount((bins + offsets).ravel(), minlength=_BINS * len(maps)).reshape(-1, _BINS)
    mass, moment = (np.pad(x.cumsum(axis=1), ((0, 0), (1, 0))) for x in (counts, counts * np.arange(_BINS)))
    low, high = np.add(np.triu_indices(_BINS - 1, 1), 1)
    between = sum(
        (moment[:, end] - moment[:, start]) ** 2 / np.maximum(mass[:, end] - mass[:, start], 1)
        for start, end in ((0 * low, low), (low, high), (high, 0 * high + _BINS))
    )
    best = np.argmax(between, axis=1)[:, None, None]
    return (bins >= low[best]).astype(np.uint8) + (bins >= high[best])


def _peaks_on_side(maps: np.ndarray, side: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """Return each map's highest cell among the blobs centred on the expected side, or overall if there is none."""
    count, _, width = maps.shape
    apart = np.pad(otsu_layers(maps) > 0, ((0, 0), (0, 1), (0, 0))).astype(np.uint8)  # a blank row between maps
    _, labels, _, centres = cv2.connectedComponentsWithStats(apart.reshape(-1, width))
    labels = labels.reshape(apart.shape)[:, :-1]
    expected = (labels > 0) & (side[:, None, None] * (centres[labels, 0] + 0.5 - middle[:, None, None]) > 0)
    return (maps + expected).reshape(count, -1).argmax(axis=1)


def _centroids(maps: np.ndarray, which: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre of mass (x, y) of the window round each peak, and that mass."""
    _, height, width = maps.shape
    steps = np.arange(-WINDOW, WINDOW + 1)
    rows, columns = (peaks // width)[:, None, None] + steps[:, None], (peaks % width)[:, None, None] + steps
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    weights = maps[which[:, None, None], rows.clip(0, height - 1), columns.clip(0, width - 1)] * inside
    mass = weights.sum(axis=(1, 2))
    sums = np.stack([(weights * columns).sum(axis=(1, 2)), (weights * rows).sum(axis=(1, 2))], axis=1)
    return sums / mass[:, None] + 0.5, mass
