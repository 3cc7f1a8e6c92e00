"""Renders a dressed body as frames. Skin is modelled as a rough mirror, bright only where it faces the antennas."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from rayscreen.lanes.body.geometry import FIELD_MM, HEIGHT, PIXEL_MM, WIDTH, Views, view_axes
from rayscreen.lanes.body.simulator.tubes import Tube

_COLUMNS = WIDTH // 2  # the scanner resolves about 5 mm, so half of its columns carry all there is to see
_COLUMN_MM = float(FIELD_MM[0] / _COLUMNS)
_INDEX_BITS = 20  # a depth-buffer entry is a depth in mm above the index of its point
_EMPTY = np.iinfo(np.int32).max
_FAR_MM = 1000
_GHOST_MM = 70


@dataclass(frozen=True)
class Optics:
    """How the scanner behaves during one scan."""

    aperture: float  # azimuth of a normal, in radians, at which the echo has halved
    elevation: float  # likewise, as the sine of the normal's elevation
    diffuse: float
    range_mm: float  # depth over which the echo falls by a factor of e
    shadow: float
    glow: float
    haze: float


@dataclass(frozen=True)
class Style:
    """A type of scanner, given by the ranges that its `Optics` are drawn from."""

    least: tuple[float, ...]  # of each of `Optics`' fields
    most: tuple[float, ...]
    sway: float = 1.0
    ghost: float = 0.0  # the strength of a second echo, off the booth's wall
    subtle: bool = False  # Its passengers wear more clutter, and carry threats that are thin, faint or moulded.

    def optics(self, rng: np.random.Generator) -> Optics:
        """Return the optics for one scan, drawn uniformly from this style's ranges."""
        return Optics(*rng.uniform(self.least, self.most).tolist())


STYLES = {
    "usual": Style((0.55, 0.3, 0.03, 600, 0.5, 0.05, 0.014), (0.9, 0.55, 0.1, 1800, 0.95, 0.16, 0.03)),
    # Slow, with a narrow aperture and a short range. No shipped network has been trained on it.
    "narrow": Style((0.28, 0.16, 0.01, 280, 0.8, 0.15, 0.02), (0.42, 0.26, 0.03, 450, 1, 0.3, 0.04), 2, ghost=0.3),
    # No shipped network has been trained on this one either.
    "hard": Style((0.5, 0.26, 0.02, 500, 0.6, 0.1, 0.018), (0.8, 0.45, 0.08, 1200, 1, 0.2, 0.03), 1.4, subtle=True),
}


class Surface:
    """The points of the body's surface, with those of their properties that are the same in every view."""

    def __init__(self, body: dict[str, Tube], optics: Optics) -> None:
        grids = [tube.points() for tube in body.values()]
        self.x, y, self.z = np.concatenate([grid.reshape(3, -1) for grid in grids], axis=1)
        nx, ny, nz = np.concatenate(list(map(_normals, grids, body.values(), strict=False)), axis=1)
        level = np.sqrt(nx**2 + nz**2) + 1e-6
        self.nx, self.nz = nx / level, nz / level
        albedo = np.concatenate([tube.albedo.ravel() for tube in body.values()])
        self.diffuse = albedo * optics.diffuse
        self.specular = albedo / (1 + (ny / optics.elevation) ** 4) / (1 + 2 * ny**2)
        self.zone = np.concatenate([tube.zone.ravel() for tube in body.values()])
        self.row_start = _row_starts(y)
        self.index = np.arange(len(y), dtype=np.int32)


def _normals(points: np.ndarray, tube: Tube) -> np.ndarray:
    down, around = np.gradient(points, axis=1), np.roll(points, -1, axis=2) - np.roll(points, 1, axis=2)
    normals = np.stack([down[i - 2] * around[i - 1] - down[i - 1] * around[i - 2] for i in range(3)])
    middle = len(tube.centres) // 2
    outward = np.sign((normals[:, middle] * (points[:, middle] - tube.centres[middle, :, None])).sum())
    return (normals * (outward / (np.sqrt((normals**2).sum(axis=0)) + 1e-6))).reshape(3, -1)


def _row_starts(y: np.ndarray) -> np.ndarray:
    """Return where each point's row begins in a flattened frame. Points outside the field go to one spare row."""
    rows = np.floor(y / PIXEL_MM[1]).astype(np.int32)
    return np.where((rows >= 0) & (rows < HEIGHT), rows, HEIGHT) * _COLUMNS


def _pixels(x: np.ndarray, z: np.ndarray, row_start: np.ndarray, cos: float, sin: float) -> np.ndarray:
    column = x * (cos / _COLUMN_MM) + z * (sin / _COLUMN_MM) + _COLUMNS / 2
    return row_start + column.clip(0, _COLUMNS - 1).astype(np.int32)


def render(
    body: dict[str, Tube],
    fabric: tuple[np.ndarray, np.ndarray],
    sway_mm: np.ndarray,
    style: Style,
    rng: np.random.Generator,
) -> tuple[np.ndarray, dict[int, dict[int, list[float]]]]:
    """Return upright uint16 frames, and each threat's box in pixels, keyed by zone and by each view that lights it."""
    optics = style.optics(rng)
    surface = Surface(body, optics)
    (cloth_x, cloth_y, cloth_z), cloth_brightness = fabric
    cloth_rows = _row_starts(cloth_y)
    frames = np.empty((len(sway_mm), HEIGHT, WIDTH), "f4")
    boxes: dict[int, dict[int, list[float]]] = {}
    grain = np.abs(1 + 0.45 * rng.standard_normal((2 * HEIGHT, _COLUMNS), "f4"))
    for view, (cos, sin) in enumerate(view_axes(len(sway_mm)).tolist()):
        echo, depth, predictions = _echo(surface, optics, cos, sin)
        pixels = _pixels(cloth_x, cloth_z, cloth_rows, cos, sin)
        in_front = cloth_z * cos - cloth_x * sin < depth[pixels]
        echo[pixels[in_front]] += cloth_brightness[in_front]
        if style.ghost:
            echo += style.ghost * np.roll(echo, round(_GHOST_MM * (cos + sin) / _COLUMN_MM))
        start = rng.integers(HEIGHT)
        image = _air(echo[:-_COLUMNS].reshape(HEIGHT, _COLUMNS), grain[start : start + HEIGHT], optics, rng)
        drift = sway_mm[view] / PIXEL_MM[0]
        shear = np.array([[2, -drift / HEIGHT, drift + 0.5], [0, 1, 0]])
        cv2.warpAffine(image, shear, (WIDTH, HEIGHT), frames[view], borderMode=cv2.BORDER_REPLICATE)
        for zone, (rows, columns) in predictions.items():
            x = 2 * columns + drift * (1 - rows / HEIGHT)
            box = (x.min(), rows.min(), x.max() + 2, rows.max() + 1)
            boxes.setdefault(zone, {})[view] = [round(float(edge), 1) for edge in box]
    frames *= 65535 / frames.max()
    return frames.astype(np.uint16), boxes


def echoes(body: dict[str, Tube], optics: Optics, views: Views) -> Iterator[np.ndarray]:
    """Yield each view of a body alone, with the scanner's blur but none of its noise, at half the frame's width."""
    surface = Surface(body, optics)
    for cos, sin in view_axes(views).tolist():
        yield _blurred(_echo(surface, optics, cos, sin)[0][:-_COLUMNS].reshape(HEIGHT, _COLUMNS))


def _echo(
    surface: Surface, optics: Optics, cos: float, sin: float
) -> tuple[np.ndarray, np.ndarray, dict[int, tuple[np.ndarray, np.ndarray]]]:
    """Return one view's brightness, its depth, and the (rows, columns) of each lit threat, keyed by zone.

    The brightness and the depth are flattened frames that include the spare row.
    """
    away = surface.z * cos - surface.x * sin + _FAR_MM
    nearest = np.full((HEIGHT + 1) * _COLUMNS, _EMPTY, np.int32)
    entries = (away.astype(np.int32) << _INDEX_BITS) | surface.index
    np.minimum.at(nearest, _pixels(surface.x, surface.z, surface.row_start, cos, sin), entries)
    pixels = np.flatnonzero(nearest[:-_COLUMNS] != _EMPTY)
    points = nearest[pixels] & (2**_INDEX_BITS - 1)
    here = away[points] - _FAR_MM
    depth = np.full(len(nearest), _FAR_MM, "f4")
    depth[pixels] = here

    facing = (surface.nx[points] * sin - surface.nz[points] * cos).clip(-1, 1)
    lit = 1 / (1 + (np.arccos(facing) / optics.aperture) ** 6) * (0.6 + 0.4 * facing**8)
    # A nearer part blocks some of the aperture for what lies beside and behind it.
    beside = cv2.erode(depth.reshape(-1, _COLUMNS), np.ones((1, 17), np.uint8)).ravel()
    blocked = np.zeros_like(depth)
    blocked[pixels] = ((here - beside[pixels] - 70) / 130).clip(0, 1)
    lit *= 1 - optics.shadow * cv2.blur(blocked.reshape(-1, _COLUMNS), (7, 5)).ravel()[pixels]
    echo = np.zeros_like(depth)
    echo[pixels] = (surface.specular[points] * lit + surface.diffuse[points] * (0.3 + 0.7 * facing.clip(0))) * np.exp(
        -here / optics.range_mm
    )

    zones = surface.zone[points]
    predictions = {
        int(zone): np.divmod(pixels[zones == zone], _COLUMNS)
        for zone in np.unique(zones[zones > 0])
        if lit[zones == zone].sum() > 200  # about 25 cm² of full echo
    }
    return echo, depth, predictions


def _air(echo: np.ndarray, grain: np.ndarray, optics: Optics, rng: np.random.Generator) -> np.ndarray:
    """Return the echo with the artefacts of reconstruction: blur, fading, side lobes, haze, streaks and speckle."""
    small = cv2.resize(echo, (_COLUMNS // 4, HEIGHT // 4), interpolation=cv2.INTER_AREA)
    size = small.shape[::-1]
    veil = optics.glow * (
        0.6 * cv2.blur(small, (5, 5)) + 0.5 * cv2.blur(small, (41, 1)) + 0.3 * cv2.blur(small, (1, 81))
    )
    veil += optics.haze * np.exp(0.3 * cv2.resize(rng.standard_normal((9, 5), "f4"), size))
    streaks = np.zeros_like(small)
    for _ in range(rng.poisson(9)):
        centre = rng.normal((0.5, 0.5), (0.2, 0.3)) * size
        heading = rng.normal(0, 0.08 if centre[1] > size[1] / 3 else 0.7)
        arm = rng.uniform(4, 16) * np.array([np.cos(heading), np.sin(heading)])
        ends = (np.array([centre - arm, centre + arm])).astype(int).tolist()
        cv2.line(streaks, *ends, rng.uniform(0.008, 0.045))
    veil = cv2.resize(veil + cv2.blur(streaks, (5, 1)), echo.shape[::-1])
    fading = cv2.resize(np.exp(0.16 * rng.standard_normal((20, 14), "f4")), echo.shape[::-1])
    return _blurred(echo * fading * (0.87 + 0.13 * grain) + veil * grain)


def _blurred(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (3, 3), 0.6, sigmaY=0.65)
