"""The body's surface: each part is a tube, sampled on a grid of rings on which clothes and threats are drawn."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from rayscreen.lanes.body.geometry import AT, SIDES
from rayscreen.lanes.body.simulator.people import FORWARD, UP, Person, unit

STEP_MM = 2.3  # under 1/sqrt(2) of a rendered pixel, so that the surface has no holes

Station = tuple[np.ndarray, float, float, float]  # centre, half width, depth to the front, depth to the back


@dataclass
class Tube:
    """The surface of one body part, as a grid whose rows are rings around it.

    Angle 0, the middle column, is the front. Angles grow toward `sideways`.
    """

    along: np.ndarray  # (rows,) position in the part's own measure, such as 0 at the hip and 1 at the knee
    centres: np.ndarray  # (rows, 3)
    forwards: np.ndarray  # (rows, 3)
    sideways: np.ndarray  # (rows, 3)
    radius: np.ndarray  # (rows, columns)
    relief: np.ndarray  # (rows, columns) mm above the bare shape
    albedo: np.ndarray  # (rows, columns), 1 for skin
    zone: np.ndarray  # (rows, columns) zone of the threat that lies here, or 0

    def row(self, along: float) -> int:
        """Return the row that is nearest to a position along the tube."""
        return int(np.abs(self.along - along).argmin())

    def column(self, angle: float) -> int:
        """Return the column that is nearest to an angle in radians."""
        columns = self.radius.shape[1]
        return round((angle / (2 * np.pi) + 0.5) * columns) % columns

    def patch(
        self, along: float, angle: float, half_mm: tuple[float, float]
    ) -> tuple[tuple[slice, np.ndarray], np.ndarray, np.ndarray]:
        """Return the index of the cells within `half_mm` (across, down) of a place, and their x and y offsets in mm."""
        row, column = self.row(along), self.column(angle)
        rows, columns = self.radius.shape
        column_mm = 2 * np.pi * max(float(self.radius[row, column]), 15) / columns
        wide = min(int(half_mm[0] / column_mm) + 1, (columns - 1) // 2)
        tall = int(half_mm[1] / STEP_MM) + 1
        top, bottom = max(row - tall, 0), min(row + tall + 1, rows)
        across = np.arange(-wide, wide + 1)
        x, y = np.meshgrid(across * column_mm, (np.arange(top, bottom) - row) * STEP_MM)
        return (slice(top, bottom), (column + across) % columns), x.astype("f4"), y.astype("f4")

    def bump(self, along: float, angle: float, sigma_mm: tuple[float, float], height_mm: float) -> None:
        """Add a Gaussian bump to the relief, or a dent if `height_mm` is negative."""
        cells, x, y = self.patch(along, angle, (3 * sigma_mm[0], 3 * sigma_mm[1]))
        self.relief[cells] += height_mm * np.exp(-0.5 * ((x / sigma_mm[0]) ** 2 + (y / sigma_mm[1]) ** 2))

    def points(self, lift: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the (3, rows, columns) positions of the points `lift` mm above the surface."""
        angles = _angles(self.radius.shape[1])
        outward = self.forwards.T[..., None] * np.cos(angles) + self.sideways.T[..., None] * np.sin(angles)
        return self.centres.T[..., None] + (self.radius + self.relief + lift) * outward


def noise(shape: tuple[int, ...], grain_mm: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    """Return a random field of about unit variance on a tube's grid, with grains of (across, down) mm."""
    coarse = (int(shape[0] * STEP_MM / grain_mm[1]) + 2, int(shape[1] * STEP_MM / grain_mm[0]) + 2)
    return cv2.resize(rng.standard_normal(coarse, "f4"), shape[::-1], interpolation=cv2.INTER_CUBIC)


def _angles(columns: int) -> np.ndarray:
    return ((np.arange(columns) / columns - 0.5) * 2 * np.pi).astype("f4")


def _tube(stations: dict[float, Station], front: np.ndarray, side: np.ndarray, boxy: float = 2.0) -> Tube:
    """Return a smooth tube through the cross-sections in `stations`, which are superellipses of exponent `boxy`."""
    table = np.array([[along, *centre, *radii] for along, (centre, *radii) in stations.items()])
    steps = np.hypot(
        np.linalg.norm(np.diff(table[:, 1:4], axis=0), axis=1), np.abs(np.diff(table[:, 4:], axis=0)).max(1)
    )
    length = np.concatenate([[0], steps.cumsum()])
    rings = np.arange(0, length[-1], STEP_MM)
    table = np.stack([np.interp(rings, length, column) for column in table.T], axis=1).astype("f4")
    table = cv2.GaussianBlur(table, (1, 0), 0.1, sigmaY=15 / STEP_MM, borderType=cv2.BORDER_REPLICATE)
    centres, (half_width, to_front, to_back) = table[:, 1:4], table[:, 4:].T[..., None]
    tangents = unit(cv2.GaussianBlur(np.gradient(centres, axis=0), (1, 0), 0.1, sigmaY=25 / STEP_MM))
    forwards = unit(front - (tangents @ front)[:, None] * tangents)
    sideways = np.cross(tangents, forwards)
    sideways *= np.sign((sideways @ side).sum())
    angles = _angles(int(2 * np.pi * table[:, 4:].max() / STEP_MM))
    depth = np.where(np.cos(angles) > 0, to_front, to_back)
    radius = (np.abs(np.sin(angles) / half_width) ** boxy + np.abs(np.cos(angles) / depth) ** boxy) ** (-1 / boxy)
    blank = np.zeros_like(radius)
    return Tube(
        table[:, 0], centres, forwards.astype("f4"), sideways.astype("f4"),
        radius, blank, blank + 1, blank.astype(np.uint8),
    )  # fmt: skip


def _chain(joints: list[np.ndarray], radii: Mapping[float, tuple[float, ...]], scale: float) -> dict[float, Station]:
    """Return a tube's cross-sections along a chain of bones. Position 0 is the first joint, 1 the second, and so on.

    `radii` maps each position to its half width, its depth to the front and its depth to the back, in mm before
    `scale`.
    """
    stations = {}
    for along, (width, front, back) in radii.items():
        bone = min(max(int(along), 0), len(joints) - 2)
        centre = joints[bone] + (along - bone) * (joints[bone + 1] - joints[bone])
        stations[along] = (centre, width * scale, front * scale, back * scale)
    return stations


def build_body(person: Person, pose: np.ndarray, rng: np.random.Generator) -> dict[str, Tube]:
    """Return the tubes of an unclothed body, keyed by the name of the body part.

    On limbs, positive angles face away from the body's middle. Elsewhere they face its left.
    """
    at = {name: pose[index] for name, index in AT.items()}
    left = unit(at["left_hip"] - at["right_hip"])
    front = np.cross(left, UP)
    front *= np.sign(front @ FORWARD)
    body = {"torso": _torso(person, at, front, left, rng), "head": _head(at, front, left, rng)}
    for side, sign in SIDES.items():
        hip, knee, ankle, toes, *arm = (
            at[f"{side}_{name}"] for name in ("hip", "knee", "ankle", "toes", "shoulder", "elbow", "wrist", "fingers")
        )
        legs = {
            -0.22: (40, 40, 45), -0.05: (76, 78, 92), 0.2: (84, 86, 88), 0.55: (71, 76, 70),
            0.85: (55, 58, 52), 1.0: (52, 55, 48), 1.12: (50, 47, 55), 1.33: (56, 48, 68),
            1.65: (41, 39, 45), 1.88: (31, 32, 33), 2.08: (34, 37, 38),
        }  # fmt: skip
        leg = body[f"{side}_leg"] = _tube(_chain([hip, knee, ankle], legs, person.limb_girth), front, sign * left)
        leg.bump(0.98, 0, (22, 24), rng.uniform(4, 11))
        shoes = {-0.36: (8, 8, 8), -0.22: (33, 36, 30), 0.3: (42, 34, 28), 0.8: (45, 20, 20), 1.08: (12, 6, 6)}
        body[f"{side}_foot"] = _tube(_chain([ankle - 25 * UP, toes], shoes, 1.0), UP, sign * left)
        arms = {
            -0.4: (45, 45, 45), -0.05: (60, 58, 60), 0.25: (51, 50, 50), 0.55: (48, 46, 46),
            0.9: (39, 40, 40), 1.0: (39, 40, 40), 1.25: (41, 42, 42), 1.65: (30, 33, 33),
            2.0: (21, 28, 28), 2.35: (18, 44, 44), 2.8: (12, 42, 42), 3.0: (5, 20, 20),
        }  # fmt: skip
        if (arm[1] - arm[0]) @ UP < -100:  # A hanging arm ends in a round shoulder, and a raised one inside the chest.
            del arms[-0.4]
            arms = {-0.2: (8, 8, 8), -0.15: (38, 38, 38)} | arms
        across = unit(np.cross(arm[1] - arm[0], arm[2] - arm[1]))
        across *= np.sign(across @ front)
        body[f"{side}_arm"] = _tube(_chain(arm, arms, person.limb_girth), across, sign * left - UP)
    return body


def _torso(
    person: Person, at: dict[str, np.ndarray], front: np.ndarray, left: np.ndarray, rng: np.random.Generator
) -> Tube:
    """Return the torso's tube, along which 0 is the pelvis and 1 the neck."""
    hips, chest, belly = person.hips, person.shoulders, person.belly / person.girth
    waist, hollow = 1 + belly / 700 - 0.5 * (hips - 1), rng.uniform(0, 32)
    radii = {
        -0.21: (20, 20, 30), -0.12: (95 * hips, 56, 84), 0.0: (152 * hips, 80 + 0.1 * belly, 108 * hips),
        0.12: (154 * hips, 96 + 0.85 * belly, 104), 0.27: (148 * waist, 104 + belly, 98 - hollow),
        0.45: (143 * waist, 104 + 0.78 * belly, 98 - hollow / 2),
        0.62: (153 * chest, 108 + 0.32 * belly, 104), 0.78: (160 * chest, 104 + 0.1 * belly, 106),
        0.93: (160 * chest, 76, 92), 1.03: (120 * chest, 50, 72), 1.09: (56, 46, 56), 1.22: (48, 52, 42),
    }  # fmt: skip
    torso = _tube(_chain([at["pelvis"], at["neck"]], radii, person.girth), front, left, rng.uniform(2.0, 2.5))
    bust_at, blades = rng.uniform(0.66, 0.76), rng.uniform(2, 9)
    for sign in SIDES.values():
        torso.bump(bust_at, sign * 0.62, (36, 38), person.bust)
        torso.bump(0.8, np.pi + sign * 0.65, (35, 55), blades)
        torso.bump(-0.02, np.pi + sign * 0.55, (42, 52), 16 * hips)
    torso.bump(0.5, np.pi, (12, 130), -rng.uniform(1, 8))
    torso.bump(rng.uniform(0.17, 0.27), 0, (6, 6), -rng.uniform(2, 7))
    return torso


def _head(at: dict[str, np.ndarray], front: np.ndarray, left: np.ndarray, rng: np.random.Generator) -> Tube:
    axis = 112 * unit(unit(at["head"] - at["neck"]) + UP)
    radii = {
        -1.0: (14, 45, 8), -0.75: (52, 84, 45), -0.2: (70, 94, 84), 0.3: (76, 92, 98),
        0.72: (58, 68, 76), 0.94: (30, 36, 40), 1.0: (4, 4, 4),
    }  # fmt: skip
    head = _tube(_chain([at["head"], at["head"] + axis], radii, rng.normal(1, 0.04)), front, left)
    head.bump(-0.15, 0, (9, 17), 20)
    head.bump(-0.55, 0, (18, 6), 6)
    for sign in SIDES.values():
        head.bump(0.08, sign * 0.38, (14, 10), -11)
        head.bump(-0.05, sign * 1.65, (9, 18), 13)
    return head
