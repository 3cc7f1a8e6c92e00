"""Skin texture and the harmless clutter of clothes: bands, seams, zips, pockets, buttons and folds."""

from collections.abc import Sequence

import cv2
import numpy as np

from rayscreen.lanes.body.geometry import SIDES
from rayscreen.lanes.body.simulator.tubes import STEP_MM, Tube, noise


def dress(body: dict[str, Tube], rng: np.random.Generator) -> None:
    """Add random skin texture, a shirt and trousers to the body's surface, in place."""
    for name, tube in body.items():
        shape = tube.albedo.shape
        tube.albedo *= 1 + 0.06 * noise(shape, (70, 90), rng) + 0.035 * noise(shape, (7, 7), rng)
        lumps = 1.8 * noise(shape, (55, 65), rng)
        tube.relief += lumps - (lumps[:, -1:] - lumps[:, :1]) * np.linspace(-0.5, 0.5, shape[1])  # no seam
        if name.endswith("foot"):
            _ruffle(tube, (-1, 2), (12, 12), 0.5, rng)
        else:
            _blotches(tube, rng)
    _ruffle(body["head"], (-1, 1), (14, 12), rng.uniform(0.15, 0.5), rng)
    _shirt(body, rng)
    _trousers(body, rng)


def _shirt(body: dict[str, Tube], rng: np.random.Generator) -> None:
    torso, creased = body["torso"], rng.uniform(0.5, 1.7)
    _ruffle(torso, (rng.uniform(0.1, 0.25), rng.uniform(0.35, 0.8)), (130, 7), 0.09 * creased, rng)
    _folds(torso, (0.15, 0.95), rng.poisson(16 * creased), 0.0, rng)
    _band(torso, rng.uniform(1.0, 1.08), 12, 0.4, rng)
    if rng.random() < 0.3:  # a bra, or the hem of a vest
        strap = rng.uniform(0.58, 0.66)
        _band(torso, strap, rng.uniform(10, 25), 0.45, rng)
        _stud(torso, strap, np.pi, 8, rng)
        for angle in (-0.6, 0.6, np.pi - 0.5, np.pi + 0.5):
            _stroke(torso, [(strap + 0.1, angle), (1.0, angle)], 0.35, rng)
    if rng.random() < 0.3:
        _stroke(torso, [(0.15, 0), (1.0, 0)], 0.5, rng)
        for along in np.arange(0.25, 1, 0.16):
            _stud(torso, along, 0, 5, rng)
    sleeve = rng.uniform(0.35, 0.7) if rng.random() < 0.6 else rng.uniform(1.5, 1.95)
    for side in SIDES:
        arm = body[f"{side}_arm"]
        _ruffle(arm, (-0.2, sleeve), (45, 10), 0.17 * creased, rng)
        _folds(arm, (0, sleeve), rng.poisson(8 * creased), 0.0, rng)
        _band(arm, sleeve, rng.uniform(8, 22), 0.4, rng)
        _ruffle(arm, (2.15, 3), (10, 24), 0.45, rng)  # fingers
        arm.albedo[arm.row(2.05) :] *= rng.uniform(1, 1.8)


def _trousers(body: dict[str, Tube], rng: np.random.Generator) -> None:
    torso, creased = body["torso"], rng.uniform(0.6, 1.8)
    waist = rng.uniform(0.02, 0.22)
    _ruffle(torso, (-0.3, waist), (20, 13), rng.uniform(0.08, 0.35), rng)
    shaded = rng.uniform(0.45, 1)  # cloth bunches about the hips and scatters the echo
    torso.albedo[: torso.row(waist)] *= shaded
    _band(torso, waist, rng.uniform(25, 50), rng.uniform(0.3, 0.7), rng)
    _band(torso, waist + rng.uniform(0.04, 0.1), 8, 0.5, rng)
    if rng.random() < 0.7:
        _stroke(torso, [(waist, 0), (waist - 0.22, 0.02)], 1.0, rng)
        _stud(torso, waist, 0, rng.uniform(6, 16), rng)
    pockets, seams = rng.random(2) < (0.5, 0.75)
    hem = rng.uniform(1.75, 1.98) if rng.random() < 0.8 else rng.uniform(0.6, 1.0)
    for side, sign in SIDES.items():
        leg = body[f"{side}_leg"]
        leg.albedo *= np.interp(leg.along, (0.05, 0.3), (shaded, 1))[:, None]
        _ruffle(leg, (-0.2, rng.uniform(0.1, 0.35)), (26, 13), 0.2 * creased, rng)
        _ruffle(leg, (0.1, hem), (13, 110), 0.1 * creased, rng)
        _ruffle(leg, (0.88, 1.12), (45, 10), 0.16 * creased, rng)
        _ruffle(leg, (hem - 0.15, hem), (30, 10), 0.25 * creased, rng)
        _band(leg, rng.uniform(1.6, 1.9), 10, 0.3, rng)  # sock
        _folds(leg, (0, hem), rng.poisson(16 * creased), np.pi / 2, rng)
        if seams:
            for angle in (-np.pi / 2, np.pi / 2):
                course = [(along, angle + rng.normal(0, 0.1)) for along in np.linspace(0, hem, 6).tolist()]
                _stroke(leg, course, 0.5, rng)
        if pockets:
            _stroke(leg, [(0.02, 0.3), (0.14, 0.8), (0.16, 1.5)], 0.5, rng)
            _stud(leg, 0.15, 1.4, 4, rng)
            near, far, low = np.pi - sign * 0.2, np.pi - sign * 0.9, waist - 0.24
            _stroke(torso, [(waist - 0.07, near), (low, near), (low, far), (waist - 0.07, far)], 0.35, rng)


def clutter(body: dict[str, Tube], rng: np.random.Generator) -> None:
    """Add harmless things with sharp edges, in place: a belt, zips, patch pockets and deep folds."""
    torso = body["torso"]
    if rng.random() < 0.7:
        waist = rng.uniform(0.03, 0.2)
        _panel(torso, waist, 0, (600, rng.uniform(13, 22)), rng.uniform(0.5, 1.3), rng)
        _panel(torso, waist, rng.normal(0, 0.1), rng.uniform(16, 32, 2).tolist(), rng.uniform(1.3, 2), rng)  # buckle
    if rng.random() < 0.5:
        _zip(torso, 0.55, 0, 230, rng)
    for name, tube in body.items():
        if name.endswith(("leg", "arm", "torso")):
            end = 1.0 if tube is torso else 1.8
            _folds(tube, (0, end), rng.poisson(14), rng.uniform(0, np.pi), rng)
            for _ in range(rng.poisson(0.6)):
                _zip(tube, rng.uniform(0.1, end - 0.1), rng.uniform(-np.pi, np.pi), rng.uniform(40, 90), rng)
            for _ in range(rng.poisson(0.4)):
                place = rng.uniform(0.15, end - 0.2), rng.uniform(-np.pi, np.pi)
                _panel(tube, *place, rng.uniform(40, 70, 2).tolist(), rng.uniform(0.9, 1.1), rng)  # pocket


def _panel(
    tube: Tube, along: float, angle: float, half_mm: Sequence[float], gain: float, rng: np.random.Generator
) -> None:
    """Add a rectangle of other cloth, leather or metal, with a stitched edge."""
    cells, x, y = tube.patch(along, angle, (half_mm[0] + 8, half_mm[1] + 8))
    inside = np.minimum(half_mm[0] - np.abs(x), half_mm[1] - np.abs(y))
    tube.albedo[cells] *= np.where(inside > 0, gain, 1) * (1 + rng.uniform(0.1, 0.45) * np.exp(-((inside / 2.5) ** 2)))
    tube.relief[cells] += rng.uniform(0.3, 2) * np.clip(inside / 6, 0, 1)


def _zip(tube: Tube, along: float, angle: float, half_length_mm: float, rng: np.random.Generator) -> None:
    cells, x, y = tube.patch(along, angle, (14, half_length_mm))
    teeth = rng.uniform(0.6, 1.4) * (1 + 0.4 * np.sin(y / 1.7)) * np.exp(-((x / 3.5) ** 2))
    tube.albedo[cells] *= 1 + teeth - 0.35 * np.exp(-(((np.abs(x) - 8) / 3) ** 2))


def _blotches(tube: Tube, rng: np.random.Generator) -> None:
    """Add patches of damp or doubled cloth, which are as large and as dark or bright as a threat, but have no edge."""
    for _ in range(rng.poisson(tube.albedo.size / 25_000)):
        width, height = rng.uniform(25, 65, 2)
        cells, x, y = tube.patch(rng.choice(tube.along), rng.uniform(-np.pi, np.pi), (2.5 * width, 2.5 * height))
        tube.albedo[cells] *= np.exp(rng.normal(-0.12, 0.36) * np.exp(-((x / width) ** 2) - (y / height) ** 2))


def _ruffle(
    tube: Tube, span: tuple[float, float], grain_mm: tuple[float, float], depth: float, rng: np.random.Generator
) -> None:
    rows = slice(tube.row(span[0]), tube.row(span[1]) + 1)
    albedo = tube.albedo[rows]
    if albedo.size:
        fade = np.sqrt(np.hanning(len(albedo) + 2)[1:-1, None], dtype="f4")
        albedo *= np.exp(depth * fade * noise(albedo.shape, grain_mm, rng).clip(-2.5, 1.8))


def _band(tube: Tube, along: float, height_mm: float, depth: float, rng: np.random.Generator) -> None:
    row, half = tube.row(along), int(height_mm / STEP_MM / 2) + 1
    albedo = tube.albedo[max(row - half, 0) : row + half]
    albedo *= np.exp(depth * (0.15 + 0.6 * noise(albedo.shape, (rng.uniform(20, 150), 6), rng)))


def _stud(tube: Tube, along: float, angle: float, radius_mm: float, rng: np.random.Generator) -> None:
    cells, x, y = tube.patch(along, angle, (2 * radius_mm, 2 * radius_mm))
    tube.albedo[cells] *= 1 + rng.uniform(0.4, 1.4) * np.exp(-(x**2 + y**2) / radius_mm**2)


def _stroke(tube: Tube, course: list[tuple[float, float]], depth: float, rng: np.random.Generator) -> None:
    cells = np.array([(tube.column(angle), tube.row(along)) for along, angle in course])
    cells[:, 0] = np.unwrap(cells[:, 0], period=tube.albedo.shape[1])
    _crease(tube, cells, depth * rng.uniform(0.5, 1.2))


def _folds(tube: Tube, span: tuple[float, float], count: int, heading: float, rng: np.random.Generator) -> None:
    for _ in range(count):
        start = (rng.uniform(0, tube.albedo.shape[1]), tube.row(rng.uniform(*span)))
        headings = rng.normal(heading, 0.5) + rng.normal(0, 0.22, 5).cumsum()
        steps = rng.uniform(8, 34) / STEP_MM * np.stack([np.cos(headings), np.sin(headings)], axis=1)
        _crease(tube, start + steps.cumsum(axis=0), rng.uniform(0.15, 0.7))


def _crease(tube: Tube, cells: np.ndarray, depth: float) -> None:
    """Draw a bright line through (column, row) cells, with its shadow beside it."""
    corner = cells.min(axis=0).astype(int) - 4
    columns, rows = (np.arange(low, high + 6) for low, high in zip(corner, cells.max(axis=0).astype(int)))
    gain = np.ones((len(rows), len(columns)), "f4")
    line = (cells - corner).astype(np.int32)
    cv2.polylines(gain, [line + 2], False, 1 - 0.7 * min(depth, 1), 2)
    cv2.polylines(gain, [line], False, 1 + 1.3 * depth, 1)
    inside = (rows >= 0) & (rows < len(tube.albedo))
    tube.albedo[np.ix_(rows[inside], columns % tube.albedo.shape[1])] *= cv2.blur(gain, (2, 2))[inside]


def loose_fabric(body: dict[str, Tube], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3, points) positions and the brightness of faint creases in cloth that hangs off the body."""
    points, brightness = [], []
    looseness, sheen = rng.uniform(3, 30), rng.uniform(0.05, 0.2)
    for name, tube in body.items():
        if name.endswith(("leg", "arm", "torso")):
            shape, slack = tube.albedo.shape, looseness * (1 if name.endswith("leg") else 0.4)
            ridges = (np.abs(noise(shape, (35, 110), rng)) < 0.07) & (noise(shape, (90, 90), rng) > -0.2)
            points.append(tube.points(slack * np.abs(1 + 0.7 * noise(shape, (80, 200), rng)))[:, ridges])
            brightness.append(sheen * rng.uniform(0.4, 1.6, ridges.sum()))
    return np.concatenate(points, axis=1), np.concatenate(brightness).astype("f4")
