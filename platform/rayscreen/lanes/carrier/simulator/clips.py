"""Clips in which the figures of the simulated photos walk about, and an armed one walks in from the side."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rayscreen.lanes.carrier.simulator.scenes import (
    BLURS,
    GAINS,
    HEIGHT,
    NOISES,
    SCALES,
    WIDTH,
    Scene,
    background,
    figure,
    photographed,
)
from rayscreen.lanes.carrier.video.labels import Label

RATE, SECONDS = 25, 8.0
_STEPS_PER_S = 1.8
_HIDDEN_S = 2.0  # A firearm that is out of sight for longer gets a second label.
_NOISE_MARGIN = 32  # Each frame takes another window of one larger field of noise.


@dataclass(frozen=True)
class _Walker:
    scale: float
    state: str
    look: int  # the seed of its clothes, its pose and what it holds
    start: float  # where its feet are at first
    speed: float  # in pixels a second
    is_pacing: bool  # It turns back at the sides of the picture.

    def draw(self, drawn: Scene, time: float) -> None:
        x, span = self.start + self.speed * time, WIDTH - 120
        x = 60 + span - abs((x - 60) % (2 * span) - span) if self.is_pacing else x
        feet, stride = np.array([x, 150 + 1.1 * self.scale]), math.sin(math.pi * _STEPS_PER_S * time + self.look % 7)
        figure(drawn, feet, self.scale, self.state, np.random.default_rng(self.look), stride)


class Clip:
    """A random clip with one to three unarmed figures in view. One more walks in, and may be armed."""

    def __init__(self, rng: Generator, armed: bool) -> None:
        self._rng, self._room = rng, background(rng)
        scales = rng.uniform(*SCALES, rng.integers(2, 5))
        looks, speeds = rng.integers(2**31, size=len(scales)).tolist(), rng.uniform(0.5, 1.1, len(scales)) * scales
        speeds *= rng.choice([-1, 1], len(scales))
        state = str(rng.choice(["held", "slung"], p=[0.8, 0.2])) if armed else "none"
        outside = (0 if speeds[0] > 0 else WIDTH) - speeds[0] * rng.uniform(2, 4)
        walkers = [_Walker(scales[0], state, looks[0], outside, speeds[0], is_pacing=False)]
        for scale, look, speed in zip(scales[1:], looks[1:], speeds[1:]):
            walkers.append(_Walker(scale, "none", look, rng.uniform(60, WIDTH - 60), speed / 2, is_pacing=True))
        self._walkers = sorted(walkers, key=lambda walker: walker.scale)
        self._visible, self._name = list[int](), ""  # the firearm's pixels in each frame

    def frames(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each frame with its time."""
        rng = self._rng
        gain, blur = rng.uniform(*GAINS), rng.uniform(*BLURS)
        noise = rng.standard_normal((HEIGHT + _NOISE_MARGIN, WIDTH + _NOISE_MARGIN, 3), np.float32)
        noise *= rng.uniform(*NOISES)
        for index in range(round(RATE * SECONDS)):
            drawn = Scene(self._room.copy())
            for walker in self._walkers:
                walker.draw(drawn, index / RATE)
            seen = [(drawn.pixels[where] == colours).all(axis=-1).sum() for where, colours in drawn.painted]
            self._visible.append(int(sum(seen)))
            self._name = drawn.firearms[0].label if drawn.firearms else self._name
            top, left = rng.integers(_NOISE_MARGIN, size=2)
            yield index / RATE, photographed(drawn.pixels, gain, blur, noise[top : top + HEIGHT, left : left + WIDTH])

    def labels(self) -> list[Label]:
        """Return when the frames that were drawn showed at least half as much of the firearm as any of them did."""
        visible = np.array(self._visible)
        times = np.flatnonzero(visible > visible.max() / 2) / RATE
        spells = np.split(times, np.flatnonzero(np.diff(times) > _HIDDEN_S) + 1)
        return [Label(float(spell[0]), float(spell[-1]), self._name) for spell in spells if len(spell)]
