"""RANSAC bundle adjustment (RaadNet, algorithm 1), with all joints and rounds as one array operation.

The camera is orthographic, so each least-squares fit is a 2 x 2 solve for X and Z and a mean for Y.
"""

import math
from functools import cache

import numpy as np

from rayscreen.lanes.body.geometry import Views, project, view_axes

ROUNDS = 100
INLIER_MM = 40.0
_LEAST_PARALLAX = 0.25  # the sine of a view's angle from which it tells depth well
_FLATNESS = 0.05  # without such a view, how strongly depth is drawn to 0


def shows_depth(views: Views) -> bool:
    """Return whether a view lies far enough from the front and the back to fix a point's depth."""
    return bool(np.abs(view_axes(views)[:, 1]).max() >= _LEAST_PARALLAX)


def triangulate(detected_mm: np.ndarray, weights: np.ndarray, views: Views) -> np.ndarray:
    """Return the (points, 3) least-squares fit to (views, points, 2) detections with (views, points) weights.

    Opposite views say nothing of depth, which then stays at 0.
    """
    axes = view_axes(views)
    normal = np.einsum("vp,vi,vj->pij", weights, axes, axes) + 1e-9 * np.eye(2)
    if not shows_depth(views):
        normal += _FLATNESS * weights.sum(axis=0)[:, None, None] * np.diag([0, 1])
    x, z = np.linalg.solve(normal, ((weights * detected_mm[..., 0]).T @ axes)[..., None])[..., 0].T
    return np.stack([x, np.average(detected_mm[..., 1], axis=0, weights=weights), z], axis=1)


@cache
def _rounds(angles: Views) -> tuple[np.ndarray, np.ndarray]:
    """Return the linear maps from detections to each RANSAC round's projections.

    The map for x is (rounds * views, views), and that for y is (rounds, views). A round draws one view from each
    quarter of the turn. The draws are fixed, so a scan always gives the same result.
    """
    views = len(axes := view_axes(angles))
    drawn = np.random.default_rng(0).integers(math.ceil(views / 4), size=(ROUNDS, 4)) + views * np.arange(4) // 4
    chosen = np.eye(views)[drawn]  # (rounds, 4, views)
    across = axes @ np.linalg.pinv(axes[drawn]) @ chosen
    return across.reshape(-1, views).astype("f4"), chosen.mean(axis=1).astype("f4")


def adjust(detected_mm: np.ndarray, confidence: np.ndarray, angles: Views | None = None) -> np.ndarray:
    """Return the (points, 3) skeleton that RANSAC fits to (views, points, 2) detections, some of which are outliers.

    By default the views are one even turn.
    """
    views, points = confidence.shape
    across, down = _rounds(angles := angles or views)
    x, y = detected_mm.astype("f4").transpose(2, 0, 1)
    squared = ((across @ x).reshape(ROUNDS, views, points) - x) ** 2 + ((down @ y)[:, None] - y) ** 2
    # The truncated error ranks rounds by their inliers first, and settles ties by fit.
    best = np.minimum(squared, INLIER_MM**2).sum(axis=1).argmin(axis=0)
    inliers = squared[best, :, np.arange(points)].T < INLIER_MM**2
    for _ in range(2):  # a fit to four views is rough, so the inliers are noted once more
        skeleton = triangulate(detected_mm, np.where(inliers, confidence, 1e-6) + 1e-9, angles)
        inliers = np.linalg.norm(project(skeleton, angles) - detected_mm, axis=2) < INLIER_MM
    return skeleton
