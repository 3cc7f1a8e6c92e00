"""Concealed objects. They are part of the surface, so they bend with the body and turn out of sight with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.simulator.tubes import Tube, noise

COUNT_SHARES = (0.19, 0.27, 0.27, 0.27)  # of real scans with 0, 1, 2 and 3 threats
SHAPES = ("slab", "pouch", "pistol", "blade", "sticks", "lump")
SUBTLE_SHAPES = (*SHAPES, "sheet", "moulded")  # A sheet is thin, and a moulded pad tapers into the body.
MATERIALS = {"absorbing": 0.34, "matched": 0.2, "granular": 0.22, "metal": 0.24}

# zone: its sites, each a tube, a span along it and a span of angles in degrees
_SITES: dict[int, list[tuple[str, tuple[float, float], tuple[int, int]]]] = {
    1: [("right_arm", (0.3, 0.72), (-180, 180))],
    2: [("right_arm", (1.25, 1.85), (-180, 180))],
    3: [("left_arm", (0.3, 0.72), (-180, 180))],
    4: [("left_arm", (1.25, 1.85), (-180, 180))],
    5: [("torso", (0.68, 0.88), (-48, 48))],
    6: [("torso", (0.2, 0.5), (-155, -25))],
    7: [("torso", (0.2, 0.5), (25, 155))],
    8: [("right_leg", (0.12, 0.42), (15, 165))],
    9: [
        ("torso", (-0.08, 0.0), (-12, 12)),
        ("right_leg", (0.28, 0.58), (-60, -30)),
        ("left_leg", (0.28, 0.58), (-60, -30)),
    ],
    10: [("left_leg", (0.12, 0.42), (15, 165))],
    11: [("right_leg", (0.66, 0.92), (-180, 180))],
    12: [("left_leg", (0.66, 0.92), (-180, 180))],
    13: [("right_leg", (1.2, 1.46), (-180, 180))],
    14: [("left_leg", (1.2, 1.46), (-180, 180))],
    15: [("right_leg", (1.7, 1.88), (-180, 180))],
    16: [("left_leg", (1.7, 1.88), (-180, 180))],
    17: [("torso", (0.68, 0.9), (135, 225))],
}


@dataclass(frozen=True)
class Threat:
    """A concealed object: its zone, one of `SUBTLE_SHAPES` and one of `MATERIALS`."""

    zone: int
    shape: str
    material: str


def draw_threats(rng: np.random.Generator, shapes: Sequence[str] = SHAPES) -> list[Threat]:
    """Return zero to three random threats, each in a different zone, sorted by zone."""
    zones = rng.choice(ZONES, rng.choice(len(COUNT_SHARES), p=COUNT_SHARES), replace=False)
    return [draw_threat(int(zone), rng, shapes) for zone in sorted(zones)]


def draw_threat(zone: int, rng: np.random.Generator, shapes: Sequence[str]) -> Threat:
    """Return a threat in this zone, with one of these shapes and a random material."""
    return Threat(zone, str(rng.choice(shapes)), str(rng.choice(list(MATERIALS), p=list(MATERIALS.values()))))


def conceal(threat: Threat, body: dict[str, Tube], rng: np.random.Generator, subtle: bool = False) -> None:
    """Add a threat to the body's surface in place, with a random size and position in its zone.

    A `subtle` one has less contrast and half the thickness.
    """
    sites = _SITES[threat.zone]
    name, span, degrees = sites[rng.integers(len(sites))]
    tube, on_torso = body[name], name == "torso"
    half_width, half_length = rng.uniform(35, 85 if on_torso else 65), rng.uniform(50, 92)
    reach = 1.25 * max(half_width, half_length) + 15
    cells, x, y = tube.patch(rng.uniform(*span), np.radians(rng.uniform(*degrees)), (reach, reach))
    slant = rng.uniform(0, np.pi) if on_torso else rng.normal(0, 0.22)
    across, down = x * np.cos(slant) + y * np.sin(slant), y * np.cos(slant) - x * np.sin(slant)
    inside = _depth_inside(threat.shape, across * rng.choice([-1, 1]), down, half_width, half_length, rng)
    taper = 4 if threat.shape == "moulded" else 1
    cover = np.clip(inside / 4 / taper + 0.5, 0, 1)
    contrast = rng.uniform(0.25, 0.7) if subtle else rng.uniform(0.45, 1)
    shadow = np.exp(-(((inside + 2) / rng.uniform(4, 7)) ** 2))
    shadow *= (0.8 + 0.3 * noise(x.shape, (45, 45), rng)).clip(0, 1)  # tape and cloth break the outline
    glint = np.exp(-(((inside - 7) / 3.5) ** 2)) * (1 + 0.6 * noise(x.shape, (30, 30), rng)).clip(0)
    beneath = tube.albedo[cells]
    face = _face(threat.material, 0.65 + 0.35 * cv2.blur(beneath, (3, 3)), inside, contrast, rng)
    rim = (1 - 0.8 * contrast * shadow / taper) * (1 + rng.uniform(0, 0.6) * contrast * glint / taper)
    tube.albedo[cells] = (cover * face + (1 - cover) * beneath) * rim
    thickness = rng.uniform(5, 20) * {"sheet": 0.15, "moulded": 1}.get(threat.shape, 0.5 if subtle else 1)
    tube.relief[cells] += thickness * np.sin(np.pi / 2 * np.clip(inside / rng.uniform(9, 22) / taper, 0, 1))
    tube.zone[cells] = np.where(inside > 0, threat.zone, tube.zone[cells])


def _depth_inside(
    shape: str, x: np.ndarray, y: np.ndarray, width: float, length: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the rough signed distance in mm from the outline, positive inside. `width` and `length` are half sizes."""

    def box(at_x: float, at_y: float, half_x: float, half_y: float) -> np.ndarray:
        return np.minimum(half_x - np.abs(x - at_x), half_y - np.abs(y - at_y))

    oval = (1 - np.hypot(x / width, y / length)) * min(width, length)
    match shape:
        case "moulded":
            return oval + 2
        case "slab" | "sheet":
            return box(0, 0, width, length)
        case "pouch":
            return (box(0, 0, width, length) + oval) / 2 + 3 + 1.5 * noise(x.shape, (30, 30), rng)
        case "pistol":
            return np.maximum(box(17 - width, 0, 17, length), box(0, length - 20, width, 19))
        case "blade":
            return np.minimum(box(0, 0, 0.3 * width + 9, 1.2 * length), 0.25 * (1.3 * length - y) - x - 6)
        case "sticks":
            pitch = 2 * width / rng.integers(2, 5)
            return np.minimum(box(0, 0, width, length), pitch / 2 + 1 - np.abs((x + width) % pitch - pitch / 2))
    return oval + 2 + 6 * noise(x.shape, (40, 40), rng)


def _face(material: str, skin: np.ndarray, inside: np.ndarray, contrast: float, rng: np.random.Generator) -> np.ndarray:
    """Return the albedo of a threat of this material within its outline."""
    grain = rng.uniform(8, 18)
    texture = noise(inside.shape, (grain, grain), rng)
    match material:
        case "absorbing":
            return skin * (1 - 0.68 * contrast) * np.exp(0.18 * texture)
        case "granular":
            return skin * rng.uniform(0.6, 0.9) * np.exp(0.5 * contrast * texture.clip(-3, 1.8))
        case "metal":
            return (0.9 + 0.45 * contrast) * np.exp(0.3 * texture.clip(-3, 1.5))
    # As bright as skin. Echoes from its two faces interfere, which leaves faint fringes.
    return skin * rng.uniform(0.85, 1.05) * (1 + 0.18 * contrast * np.sin(inside / rng.uniform(2, 4) + texture))
