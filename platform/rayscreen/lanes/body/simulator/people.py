"""Random people and their stances. Lengths are mm, in the axes of `body.geometry`."""

from dataclasses import dataclass, replace

import numpy as np

from rayscreen.lanes.body.geometry import AT, FIELD_MM, LANDMARKS, SIDES, Posture

UP, FORWARD, LEFT = np.array([0.0, -1, 0]), np.array([0.0, 0, -1]), np.array([1.0, 0, 0])


@dataclass(frozen=True)
class Person:
    """The traits that stay the same from one scan of a person to the next. Ratios are 1 for an average build."""

    stature: float
    girth: float
    limb_girth: float
    belly: float  # how far it stands out
    bust: float
    shoulders: float
    hips: float
    arms: float
    legs: float
    habit: np.ndarray  # their usual way of standing, as standard scores for `stand`


def draw_person(rng: np.random.Generator) -> Person:
    """Return a person with a random build and a random habitual stance."""
    woman = rng.random() < 0.42
    weight = rng.beta(1.6, 2.6)
    return Person(
        stature=float(np.clip(rng.normal(1640 if woman else 1770, 80), 1450, 1950)),
        girth=(0.82 if woman else 0.88) + 0.45 * weight + rng.normal(0, 0.03),
        limb_girth=0.84 + 0.42 * weight + rng.normal(0, 0.05),
        belly=max(0.0, weight - 0.25) * rng.uniform(60, 160 if woman else 260),
        bust=rng.uniform(22, 45 + 50 * weight) if woman else rng.uniform(4, 12 + 25 * weight),
        shoulders=rng.normal(0.94 if woman else 1.02, 0.04),
        hips=rng.normal(1.1 if woman else 0.98, 0.04),
        arms=rng.normal(1, 0.04),
        legs=rng.normal(1 - 0.04 * weight, 0.03),
        habit=rng.normal(size=8),
    )


def person_like(skeleton_mm: np.ndarray, rng: np.random.Generator) -> Person:
    """Return a random person with about the weight that a skeleton's belly shows, or the average if it has no depth."""
    spine = 0.73 * skeleton_mm[AT["pelvis"]] + 0.27 * skeleton_mm[AT["neck"]]
    front = float((skeleton_mm[AT["belly"]] - spine) @ FORWARD)
    weight = float(np.interp(front, (88, 100, 260), (0, 0.25, 1))) if front > 50 else 0.38
    girth = 0.85 + 0.45 * weight
    return replace(draw_person(rng), girth=girth, limb_girth=0.84 + 0.42 * weight, belly=max(front - 104 * girth, 0))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Return the vectors scaled to unit length along the last axis."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def stand(person: Person, rng: np.random.Generator, posture: Posture = "up") -> np.ndarray:
    """Return the person's (landmarks, 3) pose for one scan.

    A pose that leaves the field of view is drawn again, with the person's habit weakened each time.
    """
    habit = person.habit
    while True:
        pose = _draw_pose(person, habit, posture, rng)
        if np.hypot(pose[:, 0], pose[:, 2]).max() < 450 and pose[:, 1].min() > 30:
            return pose
        habit = 0.8 * habit


def _draw_pose(person: Person, habit: np.ndarray, posture: Posture, rng: np.random.Generator) -> np.ndarray:
    """Return a random pose with the feet apart."""
    tall = person.stature
    stance, lean, *manner, behind = np.clip(0.75 * habit + 0.66 * rng.normal(size=8), -2.3, 2.3)
    at: dict[str, np.ndarray] = {}
    feet = np.array([rng.normal(0, 14), FIELD_MM[1] - rng.uniform(15, 70), 108 + 22 * behind])
    spread, leg = 178 + 30 * stance, 0.485 * tall * person.legs
    hip_half = 0.05 * tall * person.hips * person.girth**0.5
    rise = np.sqrt(leg**2 - (spread - hip_half) ** 2)
    at["pelvis"] = feet + rise * UP + rng.normal(48, 26) * FORWARD + rng.normal(0, 12) * LEFT
    trunk = unit(UP + (0.06 * lean - 0.02) * FORWARD + rng.normal(0, 0.02) * LEFT)
    at["neck"] = at["pelvis"] + 0.305 * tall * rng.normal(1, 0.025) / person.legs**0.7 * trunk
    nod = unit(UP + rng.normal(0.2, 0.16) * FORWARD + rng.normal(0, 0.05) * LEFT)
    at["head"] = at["neck"] + tall * rng.normal(0.094, 0.007) * nod
    at["belly"] = at["pelvis"] + 0.27 * (at["neck"] - at["pelvis"]) + (104 * person.girth + person.belly) * FORWARD
    twist = rng.normal(0, 0.06)
    for side, sign in SIDES.items():
        out = sign * LEFT
        ankle = feet + spread * out + rng.normal(0, 12) * FORWARD
        hip = at["pelvis"] + hip_half * out
        knee = 0.49 * hip + 0.51 * ankle + rng.normal(14, 14) * FORWARD + rng.normal(2, 9) * out
        splay = rng.normal(0.22, 0.16)
        toes = ankle + 0.105 * tall * (np.cos(splay) * FORWARD + np.sin(splay) * out) - 32 * UP
        shoulder = at["neck"] + 0.094 * tall * person.shoulders * unit(out + sign * twist * FORWARD)
        shoulder += rng.normal(0 if posture == "up" else -22, 6) * UP
        upper, fore, hand = _raised(out, manner, rng) if posture == "up" else _lowered(out, manner, person.girth, rng)
        elbow = shoulder + 0.155 * tall * person.arms * upper
        wrist = elbow + 0.143 * tall * person.arms * fore
        fingers = wrist + 0.098 * tall * hand
        parts = zip(
            ("hip", "knee", "ankle", "toes", "shoulder", "elbow", "wrist", "fingers"),
            (hip, knee, ankle, toes, shoulder, elbow, wrist, fingers),
        )
        at |= {f"{side}_{name}": point for name, point in parts}
    points = np.array([at[name] for name in LANDMARKS])
    yaw = rng.normal(0, 0.06)
    turn = np.array([[np.cos(yaw), 0, np.sin(yaw)], [0, 1, 0], [-np.sin(yaw), 0, np.cos(yaw)]])
    return (points - points[AT["pelvis"]]) @ turn + points[AT["pelvis"]]


def _raised(out: np.ndarray, manner: list[float], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return the directions of an upper arm, a forearm and a hand: elbow out, and hand bent in over the head."""
    lift, reach, close, tilt, bend = manner
    upper = _aim(out, 38 + 12 * lift + rng.normal(0, 5), 31 + 18 * reach + rng.normal(0, 6))
    fore = unit(
        UP
        - (0.42 + 0.26 * close + rng.normal(0, 0.12)) * out
        + (0.35 + 0.27 * tilt + 0.18 * reach + rng.normal(0, 0.1)) * FORWARD
    )
    flexed = unit(-out + rng.normal(0.15, 0.35) * FORWARD - 0.15 * UP)
    share = np.clip(0.52 + 0.27 * bend + rng.normal(0, 0.1), 0, 0.95)
    return upper, fore, unit((1 - share) * fore + share * flexed)


def _lowered(out: np.ndarray, manner: list[float], girth: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return the same directions for an arm that hangs a little away from the body, as flat panels ask."""
    lift, reach, close, tilt, bend = manner
    away = 0.34 + 0.3 * (girth - 1) + 0.07 * lift + rng.normal(0, 0.03)
    upper = unit(away * out - UP + (0.09 * reach + rng.normal(0, 0.04)) * FORWARD)
    fore = unit(upper - (0.07 * close + rng.normal(0, 0.04)) * out + abs(0.24 + 0.11 * tilt) * FORWARD)
    return upper, fore, unit(fore - (0.1 + 0.14 * bend + rng.normal(0, 0.06)) * out + rng.normal(0, 0.12) * FORWARD)


def _aim(out: np.ndarray, above_degrees: float, forward_degrees: float) -> np.ndarray:
    above, forward = np.radians([above_degrees, forward_degrees])
    return np.sin(above) * UP + np.cos(above) * (np.cos(forward) * out + np.sin(forward) * FORWARD)


def swayed(points_mm: np.ndarray, sway_mm: np.ndarray) -> np.ndarray:
    """Return (views, points, 2 or 3), as each view sees them, leaning sideways by that view's sway."""
    moved = points_mm.copy()
    moved[..., 0] += sway_mm[:, None] * (1 - points_mm[..., 1] / FIELD_MM[1])
    return moved


def sway(views: int, rng: np.random.Generator) -> np.ndarray:
    """Return (views,) random distances in mm by which the top of the frame drifts sideways. The feet stay put."""
    phase = 2 * np.pi * np.arange(views)[:, None] / views * rng.uniform(0.5, 2.5, 3) + rng.uniform(0, 7, 3)
    return np.sin(phase) @ rng.normal(0, 4.5, 3)
