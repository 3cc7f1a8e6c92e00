"""A scene of overlapping figures, with firearms held, slung and lying about, and harmless things in hands."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from rayscreen import boxes
from rayscreen.io.annotations.records import Box
from rayscreen.lanes.carrier.simulator.things import FIREARMS, HARMLESS, Shape

WIDTH, HEIGHT = 512, 352
GAINS, BLURS, NOISES, SCALES = (0.7, 1.15), (0.4, 0.9), (1, 5), (120, 185)  # The last are pixels to a metre.
_ARM = 0.29  # each half, in metres


@dataclass
class Scene:
    """A photo that is being drawn, with its labels."""

    pixels: np.ndarray
    people: list[Box] = field(default_factory=list)
    wrists: list[np.ndarray] = field(default_factory=list)  # (2, 2) for each person
    firearms: list[Box] = field(default_factory=list)
    carriers: list[int | None] = field(default_factory=list)  # for each firearm
    painted: list[tuple[Any, np.ndarray]] = field(default_factory=list)  # each one's rows and columns, and colours

    def line(self, start: np.ndarray, end: np.ndarray, width: float, colour: np.ndarray) -> None:
        """Draw an anti-aliased line."""
        ends = [tuple((point * 16).astype(int).tolist()) for point in (start, end)]
        cv2.line(self.pixels, *ends, colour.tolist(), max(round(width), 1), cv2.LINE_AA, 4)

    def fill(self, points: np.ndarray, colour: np.ndarray) -> None:
        """Draw a filled, anti-aliased polygon."""
        cv2.fillPoly(self.pixels, [(points * 16).astype(np.int32)], colour.tolist(), cv2.LINE_AA, 4)

    def place(self, shape: Shape, grip: np.ndarray, radians: float, scale: float) -> np.ndarray:
        """Draw a shape the right way up, with its grip at `grip`, and return its box."""
        along = _towards(radians)
        across = np.array([-along[1], along[0]]) * (-1 if along[0] < 0 else 1)
        axes = scale * np.stack([along, across])
        polygons = [points @ axes + grip for points, _ in shape]
        for points, (_, colour) in zip(polygons, shape):
            self.fill(points, colour)
        return _bounds(np.concatenate(polygons))

    def arm(
        self, name: str, grip: np.ndarray, radians: float, scale: float, carrier: int | None, rng: Generator
    ) -> None:
        """Draw a firearm, and record its box and its carrier if it is in the picture."""
        before = self.pixels.copy()
        box = self.place(FIREARMS[name](rng), grip, radians, scale)
        where = np.divmod(np.unique(np.flatnonzero(self.pixels != before) // 3), WIDTH)
        if boxes.area(box) > 4 and len(where[0]):
            self.painted.append((where, self.pixels[where]))
            self.firearms.append(Box(name, tuple(box.round(1).tolist()), angle=round(math.degrees(radians) % 360, 1)))
            self.carriers.append(carrier)


def _towards(radians: float) -> np.ndarray:
    return np.array([math.cos(radians), math.sin(radians)])


def _bounds(points: np.ndarray, margin: float = 0) -> np.ndarray:
    return boxes.clip(np.concatenate([points.min(axis=0) - margin, points.max(axis=0) + margin]), HEIGHT, WIDTH)


def scene(rng: Generator, armed: bool) -> Scene:
    """Return a random scene. Every firearm is at least half visible, since nobody would label one that is not."""
    drawn = _arranged(rng, armed)
    while any((drawn.pixels[where] == colours).all(axis=-1).mean() < 0.5 for where, colours in drawn.painted):
        drawn = _arranged(rng, armed)
    gain, blur = rng.uniform(*GAINS), rng.uniform(*BLURS)
    noise = rng.standard_normal(drawn.pixels.shape, np.float32) * rng.uniform(*NOISES)
    return replace(drawn, pixels=photographed(drawn.pixels, gain, blur, noise))


def photographed(pixels: np.ndarray, gain: float, blur: float, noise: np.ndarray) -> np.ndarray:
    """Return a drawing as a camera would record it."""
    return (cv2.GaussianBlur(pixels, (0, 0), blur) * np.float32(gain) + noise).clip(0, 255).astype(np.uint8)


def _arranged(rng: Generator, armed: bool) -> Scene:
    drawn, count = Scene(background(rng)), rng.integers(1, 6)
    scales = np.sort(rng.uniform(*SCALES, count))  # The far ones are drawn first.
    states = ["none"] * count
    num_firearms = rng.integers(1, 3)  # drawn even for an unarmed scene, since a seed's later draws depend on it
    for _ in range(num_firearms if armed else 0):
        states[rng.integers(count)] = rng.choice(["held", "slung", "lying"], p=[0.6, 0.15, 0.25])
    middle = rng.uniform(0.35, 0.65) * WIDTH
    for scale, state in zip(scales, states):
        feet = np.array([np.clip(rng.normal(middle, 90), 90, WIDTH - 90), 150 + 1.1 * scale + rng.normal(0, 8)])
        figure(drawn, feet, scale, state, rng)
    return drawn


def background(rng: Generator) -> np.ndarray:
    """Return a random, empty room."""
    pixels = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    horizon = int(rng.uniform(150, 230))
    pixels[:horizon], pixels[horizon:] = rng.uniform(110, 220) + rng.normal(0, 12, (2, 3)) - [[0], [rng.uniform(0, 60)]]
    for _ in range(rng.integers(5, 16)):  # doors, signs, rails and furniture
        left, top, (width, height) = rng.uniform(0, WIDTH), rng.uniform(0, horizon), np.exp(rng.uniform(1.5, 5, 2))
        colour = (rng.uniform(30, 220) + rng.normal(0, 25, 3)).tolist()
        cv2.rectangle(pixels, (int(left), int(top)), (int(left + width), int(top + height)), colour, -1)
    return pixels


def figure(drawn: Scene, feet: np.ndarray, scale: float, state: str, rng: Generator, stride: float = 0) -> None:
    """Draw a figure whose firearm is `held`, `slung`, `lying` or `none`. `stride`, from -1 to 1, swings its limbs."""

    def at(x: float, height: float) -> np.ndarray:
        return feet + scale * np.array([x, -height])

    shirt, trousers = rng.uniform(20, 235, 3), rng.uniform(20, 130, 3)
    skin = np.array([235, 190, 160]) * rng.uniform(0.35, 1.05)
    facing, number = rng.choice([-1, 1]), len(drawn.people)
    toes = [at(side * (rng.uniform(0.08, 0.25) + 0.12 * stride), 0.05) for side in (-1, 1)]
    for side, toe in zip((-1, 1), toes):
        drawn.line(at(side * 0.09, 0.9), toe, 0.15 * scale, trousers)
    drawn.fill(np.array([at(-0.21, 1.46), at(0.21, 1.46), at(0.17, 0.88), at(-0.17, 0.88)]), shirt)
    drawn.line(at(0, 1.62), at(0, 1.58), 0.2 * scale, skin)
    if state == "slung":
        drawn.line(at(-facing * 0.18, 1.46), at(facing * 0.17, 0.95), 0.025 * scale, trousers / 2)
        drawn.arm("rifle", at(0, 1.15), math.pi / 2 - facing * rng.uniform(0.4, 1), scale, number, rng)

    wrists, elbows = [], []
    for side in (int(facing), -int(facing)):  # the first holds whatever is held
        upper = math.pi / 2 - side * rng.uniform(0, 1.5 if side == facing else 0.6) + 0.15 * stride
        lower = upper - facing * rng.uniform(0, 1.3)
        elbows.append(at(side * 0.2, 1.41) + _ARM * scale * _towards(upper))
        wrists.append(elbows[-1] + _ARM * scale * _towards(lower))
        drawn.line(at(side * 0.2, 1.41), elbows[-1], 0.1 * scale, 0.9 * shirt)
        drawn.line(elbows[-1], wrists[-1], 0.08 * scale, 0.8 * shirt)
        hand, aim = wrists[-1] + 0.05 * scale * _towards(lower), lower + rng.normal(0, 0.3)
        if side == facing and state == "held":
            drawn.arm(rng.choice(list(FIREARMS)).item(), hand, aim, scale, number, rng)
        elif rng.random() < 0.35:
            drawn.place(HARMLESS[rng.integers(len(HARMLESS))](rng), hand, aim, scale)
        drawn.line(hand, hand, 0.075 * scale, skin)
    if state == "lying":  # on a table in front of them, so often inside their box
        top = at(rng.uniform(-0.5, 0.5), rng.uniform(0.3, 0.75))
        drawn.fill(
            top + scale * np.array([(-0.5, -0.1), (0.5, -0.1), (0.55, 0.14), (-0.55, 0.14)]), rng.uniform(120, 220, 3)
        )
        drawn.arm(rng.choice(list(FIREARMS)).item(), top, rng.normal(math.pi * rng.integers(2), 0.2), scale, None, rng)
    box = _bounds(np.array([at(-0.2, 1.66), at(0.2, 1.66), *toes, *wrists, *elbows]), 0.07 * scale)
    drawn.people.append(Box("person", tuple(box.round(1).tolist())))
    drawn.wrists.append(np.array(wrists))
