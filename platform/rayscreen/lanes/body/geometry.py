"""The TSA scanner's geometry, into which every scan is brought, and the skeleton.

A point is (X, Y, Z) in mm: X to the subject's left of the axis, Y down from the top of the frame, Z behind
the axis. A view at angle a sees it at (X cos a + Z sin a, Y), which is what names ending in `_mm` hold.
"""

from functools import cache
from typing import Literal

import numpy as np

WIDTH, HEIGHT = 512, 660
PIXEL_MM = np.array([1000 / 512, 3.175])  # wide, tall
FIELD_MM = PIXEL_MM * (WIDTH, HEIGHT)
VIEWS = 16
VIEW_COUNTS = (16, 64)  # of the TSA's turns, whose angles need no stating
MAX_VIEWS = 64
ZONES = tuple(range(1, 18))
ZONE_NAMES = (
    "right upper arm", "right forearm", "left upper arm", "left forearm", "chest", "right abdomen",
    "left abdomen", "right upper thigh", "groin", "left upper thigh", "right lower thigh",
    "left lower thigh", "right calf", "left calf", "right ankle", "left ankle", "back",
)  # fmt: skip

JOINTS = (
    "head", "neck", "right_shoulder", "right_elbow", "right_wrist", "left_shoulder", "left_elbow",
    "left_wrist", "pelvis", "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee", "left_ankle",
)  # fmt: skip
# The paper's joints end at wrists and ankles and give no girth. Extra landmarks extend zones to hands, feet and belly.
LANDMARKS = (*JOINTS, "right_fingers", "left_fingers", "right_toes", "left_toes", "belly")
AT = {name: index for index, name in enumerate(LANDMARKS)}
SIDES = {"right": -1, "left": 1}  # the sign of X
SIDE_OF = np.array([SIDES.get(name.split("_")[0], 0) for name in LANDMARKS])
MIRROR = np.array([AT[n.replace("left", "right") if "left" in n else n.replace("right", "left")] for n in LANDMARKS])
BONES = (
    ("head", "neck"),
    ("neck", "pelvis"),
    *(
        (start.format(side), end.format(side))
        for side in SIDES
        for start, end in (
            ("neck", "{}_shoulder"),
            ("{}_shoulder", "{}_elbow"),
            ("{}_elbow", "{}_wrist"),
            ("pelvis", "{}_hip"),
            ("{}_hip", "{}_knee"),
            ("{}_knee", "{}_ankle"),
        )
    ),
)

Posture = Literal["up", "down"]  # of the arms
Angles = tuple[float, ...]  # of some views, in degrees clockwise from the front
type Views = int | Angles  # A number stands for that many views, evenly spaced round a turn.


@cache
def angles_of(views: Views) -> Angles:
    """Return the angle of each view."""
    return views if isinstance(views, tuple) else tuple(360 * view / views for view in range(views))


def degrees_apart(angles: Angles, others: Angles) -> np.ndarray:
    """Return the (angles, others) distances between two sets of directions, from 0 to 180 degrees."""
    return np.abs((np.subtract.outer(angles, others) + 180) % 360 - 180)


@cache
def view_axes(views: Views) -> np.ndarray:
    """Return the (views, 2) cosine and sine of each view's angle, which weigh X and Z in its horizontal offset."""
    angles = np.radians(angles_of(views))
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def as_seen(points: np.ndarray, views: Views) -> np.ndarray:
    """Return (points, 3) in each view's camera coordinates, as (views, points, 3) mm: across, down and away."""
    (cos, sin), (x, y, z) = view_axes(views).T[..., None], points.T
    seen = np.empty((len(cos), *points.shape))
    seen[..., 0], seen[..., 1], seen[..., 2] = x * cos + z * sin, y, z * cos - x * sin
    return seen


def project(points: np.ndarray, views: Views) -> np.ndarray:
    """Return the orthographic projection of (points, 3) into each view, as (views, points, 2) mm."""
    return as_seen(points, views)[..., :2]


def to_pixels(points_mm: np.ndarray, size: tuple[int, int] = (WIDTH, HEIGHT)) -> np.ndarray:
    """Convert mm to pixels of a `size` (width, height) image of the field of view, whose corner is at (0, 0)."""
    return (points_mm / FIELD_MM + (0.5, 0)) * size


def to_mm(points: np.ndarray, size: tuple[int, int] = (WIDTH, HEIGHT)) -> np.ndarray:
    """Convert pixels of a `size` (width, height) image of the field of view to mm."""
    return (points / size - (0.5, 0)) * FIELD_MM
