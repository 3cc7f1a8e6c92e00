"""Each zone's outline in each view (RaadNet, section 3.1.3). All lengths are mm.

A polygon is the convex hull of a few points placed by the joints: a limb's rectangle, reaching on to
fingers or toes, or points on the spine moved out to the body's surface.
"""

from typing import NamedTuple

import cv2
import numpy as np

from rayscreen.lanes.body.frames import QUARTER
from rayscreen.lanes.body.geometry import AT, SIDES, ZONES, to_pixels, view_axes
from rayscreen.lanes.body.pose.estimator import Pose
from rayscreen.lanes.body.zones.views import showing

Polygons = dict[tuple[int, int], np.ndarray]  # (zone, view): (vertices, 2)


class _Limb(NamedTuple):
    zones: tuple[int, int]  # right, left
    anchors: tuple[str, str]
    span: tuple[float, float]  # 0 is the first anchor and 1 the second
    least: float  # half widths: the edges are sought between these two
    most: float
    tip: str | None = None


_LIMBS = (
    _Limb((1, 3), ("shoulder", "elbow"), (0, 1), 75, 105),
    _Limb((2, 4), ("elbow", "wrist"), (0, 1), 70, 100, "fingers"),
    _Limb((8, 10), ("hip", "knee"), (-1 / 6, 8 / 15), 110, 150),
    _Limb((11, 12), ("hip", "knee"), (8 / 15, 1.06), 85, 120),
    _Limb((13, 14), ("knee", "ankle"), (0.03, 4 / 7), 75, 110),
    _Limb((15, 16), ("knee", "ankle"), (9 / 16, 9 / 8), 70, 100, "toes"),
)
_ROWS = [(limb, zone, side) for limb in _LIMBS for zone, side in zip(limb.zones, SIDES)]
_ANCHORS = np.array([[AT[f"{side}_{name}"] for name in limb.anchors] for limb, _, side in _ROWS])
_SPANS = np.array([limb.span for limb, _, _ in _ROWS])
_LEAST, _MOST = np.array([(limb.least, limb.most) for limb, _, _ in _ROWS]).T
_END_PAD, _TIP_PAD = 12, 45
_ACROSS = np.linspace(-1, 1, 21)

# zone: its span from the pelvis (0) to the neck (1), and its arc in degrees from the front toward the left
_TORSO = {
    5: ((0.58, 1.1), (-90, 90)),
    6: ((0.08, 0.68), (-180, 0)),
    7: ((0.08, 0.68), (0, 180)),
    17: ((0.56, 1.12), (90, 270)),
}
_GROIN_ZONE, _GROIN_SPAN = 9, (-0.22, 0.76)  # from the hips (0) to the knees (1)
_GROIN_REACH = (20, 95)  # sideways and in depth, from the thigh bones
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def bone_of(zone: int) -> tuple[str, ...]:
    """Return the two joints along which a zone lies, with the one that is nearer to the neck first."""
    bones = {own: tuple(f"{side}_{name}" for name in limb.anchors) for limb, own, side in _ROWS}
    return bones.get(zone, ("neck", "pelvis"))


def zone_polygons(pose: Pose, quarters: np.ndarray) -> Polygons:
    """Return the outline of each zone in each view that shows it. Limb widths are measured on `quarters`."""
    points = _limb_points(pose.refined_mm, quarters) | _torso_points(pose)
    polygons: Polygons = {}
    for zone in ZONES:
        outline = np.ascontiguousarray(points[zone], "f4")
        polygons |= {(zone, view): cv2.convexHull(outline[view])[:, 0] for view in sorted(showing(zone, pose.angles))}
    return polygons


def _limb_points(joints: np.ndarray, quarters: np.ndarray) -> dict[int, np.ndarray]:
    start, end = joints[:, _ANCHORS[:, 0]], joints[:, _ANCHORS[:, 1]]  # (views, limbs, 2)
    bone = end - start + (0, 1e-3)
    length = np.linalg.norm(bone, axis=2, keepdims=True)
    along = bone / length
    across = along[..., ::-1] * (1, -1)
    middle = start + _SPANS.mean(axis=1)[:, None] * bone
    # A limb that points at the viewer is a disc, however short its bone looks.
    half_length = np.maximum(length * np.diff(_SPANS) / 2 + _END_PAD, _LEAST[:, None])
    half = along * half_length
    edges = limb_edges(_profiles(quarters, middle, half, across * _MOST[:, None]))
    widths = np.maximum(np.abs(edges) * _MOST[:, None], _LEAST[:, None]) * (-1, 1)  # (views, limbs, 2)
    sides = middle[:, :, None] + widths[..., None] * across[:, :, None]
    corners = np.concatenate([sides - half[:, :, None], sides + half[:, :, None]], axis=2)

    points = {}
    for index, (limb, zone, side) in enumerate(_ROWS):
        points[zone] = corners[:, index]
        if limb.tip:
            tip = joints[:, AT[f"{side}_{limb.tip}"], None] + _TIP_PAD * _SQUARE
            points[zone] = np.concatenate([points[zone], tip], axis=1)
    return points


def _profiles(quarters: np.ndarray, middle: np.ndarray, half: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Return the (views, limbs, across) brightness profiles, each summed along a strip that follows the limb."""
    centre = to_pixels(middle, QUARTER)
    down, side = to_pixels(middle + half, QUARTER) - centre, to_pixels(middle + across, QUARTER) - centre
    steps = np.linspace(-0.85, 0.85, 6)[:, None]
    basis = np.stack(np.broadcast_arrays(1, steps, _ACROSS), axis=-1).reshape(-1, 3).astype("f4")
    grids = basis @ np.stack([centre - 0.5, down, side], axis=2).astype("f4")  # (views, limbs, samples, 2)
    strips = np.stack([cv2.remap(frame, grid, None, cv2.INTER_LINEAR) for frame, grid in zip(quarters, grids)])
    return strips.reshape(*middle.shape[:2], len(steps), len(_ACROSS)).sum(axis=2, dtype="f4")


_POWERS = np.vander(_ACROSS, 7)
_FIT = _POWERS @ np.linalg.pinv(_POWERS)  # a degree-6 least-squares fit is this one linear map


def limb_edges(profiles: np.ndarray) -> np.ndarray:
    """Return the (..., 2) positions of each limb's edges, from -1 to 1 across its brightness profile.

    They are the lowest points of a fitted polynomial on each side of its peak.
    """
    curve = profiles @ _FIT
    peak = np.where(np.abs(_ACROSS) <= 0.5, curve, -np.inf).argmax(axis=-1)[..., None]
    place = np.arange(len(_ACROSS))
    sides = [np.where(side, curve, np.inf).argmin(axis=-1) for side in (place <= peak, place >= peak)]
    return _ACROSS[np.stack(sides, axis=-1)]


def _torso_points(pose: Pose) -> dict[int, np.ndarray]:
    joints, skeleton = pose.refined_mm, pose.skeleton_mm
    axes = view_axes(pose.angles)

    def between(start: str, end: str, shares: tuple[float, float]) -> np.ndarray:
        return joints[:, AT[start], None] + np.c_[list(shares)] * (joints[:, AT[end]] - joints[:, AT[start]])[:, None]

    def moved(pillars: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return each of the (views, pillars, 2) points shifted by each (X, Z) offset, as its view sees that."""
        shifts = (axes @ offsets.T)[:, None, :, None] * (1, 0)
        return (pillars[:, :, None] + shifts).reshape(len(axes), -1, 2)

    span = np.linalg.norm(skeleton[AT["left_shoulder"]] - skeleton[AT["right_shoulder"]])
    spine = 0.73 * skeleton[AT["pelvis"], 2] + 0.27 * skeleton[AT["neck"], 2]
    front = np.clip(spine - skeleton[AT["belly"], 2], 110, 340) + 30
    half_width, back = max(0.56 * span, 160) + 0.25 * (front - 140), 140
    points = {}
    for zone, (shares, degrees) in _TORSO.items():
        angles = np.radians(np.linspace(*degrees, 7))
        depth = np.where(np.cos(angles) > 0, front, back)
        ring = np.stack([half_width * np.sin(angles), -depth * np.cos(angles)], axis=1)
        points[zone] = moved(between("pelvis", "neck", shares), ring)
    thighs = np.concatenate([between(f"{side}_hip", f"{side}_knee", _GROIN_SPAN) for side in SIDES], axis=1)
    points[_GROIN_ZONE] = moved(thighs, _SQUARE * _GROIN_REACH)
    return points
