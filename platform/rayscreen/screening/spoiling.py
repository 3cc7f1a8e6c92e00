"""Ways to spoil an input, by which a screener is tried. Pixels are float32 from 0 to 1, with or without colour."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from rayscreen.errors import require
from rayscreen.screening.envelope import Readings
from rayscreen.screening.results import Decision


@dataclass(frozen=True)
class Spoiling:
    """One of a lane's ways to spoil an input."""

    apply: Callable[
        [np.ndarray, np.ndarray, float, np.random.Generator], np.ndarray
    ]  # pixels, the threat's box, degree
    measure: str | None = None  # If it comes by degrees, this is the measure whose limit it helps to set.
    moves: bool = False  # whether things end up elsewhere in the image, so that boxes in labels would be wrong

    def on_image(self, pixels: np.ndarray, boxes: Sequence[Sequence[float]], rng: np.random.Generator) -> np.ndarray:
        """Return uint8 pixels spoilt at the first of these boxes, or else in their middle."""
        box = np.array(boxes[0]) if boxes else np.tile(pixels.shape[1::-1], 2) * (0.4, 0.4, 0.6, 0.6)
        return (255 * self.apply(pixels / np.float32(255), box, 1, rng) + 0.5).astype(np.uint8)


class Trial(NamedTuple):
    """What a screener made of one spoilt threat."""

    decision: Decision
    readings: Readings | None  # None if it could not be measured


type Spoiler = Callable[[Spoiling, float, np.random.Generator], Trial]  # tries one threat, spoilt to a degree


def named(spoilings: Mapping[str, Spoiling], name: str | None) -> Spoiling | None:
    """Return the spoiling that `simulate --spoil` names, if it names one."""
    offered = [kind for kind, spoiling in spoilings.items() if not spoiling.moves]
    require(name is None or name in offered, f"--spoil is one of {', '.join(offered)} here, not {name!r}")
    return spoilings[name] if name else None


def blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    """Return the pixels under a Gaussian blur. A wide one is made on a smaller copy, which is far faster."""
    if (factor := sigma / 4) > 2:
        return cv2.resize(blurred(squeezed(pixels, factor, factor), 4), pixels.shape[1::-1])
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def smeared(pixels: np.ndarray, length: float, radians: float = 0) -> np.ndarray:
    """Return the pixels as if they had moved by `length` during the exposure."""
    side = 2 * int(length / 2) + 3
    arm, kernel = length / 2 * np.array([np.cos(radians), np.sin(radians)]), np.zeros((side, side), np.uint8)
    cv2.line(kernel, *np.rint([side // 2 - arm, side // 2 + arm]).astype(int).tolist(), 1)
    return cv2.filter2D(pixels, -1, kernel / np.float32(kernel.sum()))


def squeezed(pixels: np.ndarray, across: float, down: float) -> np.ndarray:
    """Return the pixels with the width divided by `across` and the height by `down`."""
    size = max(round(pixels.shape[1] / across), 1), max(round(pixels.shape[0] / down), 1)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def coarsened(pixels: np.ndarray, factor: float) -> np.ndarray:
    """Return the pixels at their own size, but with the detail of an image that is `factor` times smaller."""
    return cv2.resize(squeezed(pixels, factor, factor), pixels.shape[1::-1])


def noisy(pixels: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Return the pixels with Gaussian noise."""
    return (pixels + np.float32(sigma) * rng.standard_normal(pixels.shape, np.float32)).clip(0, 1)


def covered(pixels: np.ndarray, xyxy: np.ndarray, cover: np.ndarray | float, softness: float = 0) -> np.ndarray:
    """Return the pixels with a box replaced by `cover`, which is a value, a colour or an image of the same size."""
    left, top, right, bottom = np.rint(xyxy).astype(int).clip(0)
    mask = np.zeros(pixels.shape[:2], np.float32)
    mask[top:bottom, left:right] = 1
    mask = cv2.blur(mask, (round(softness),) * 2) if softness >= 1 else mask
    opacity: np.ndarray = mask[..., None] if pixels.ndim == 3 else mask
    change: np.ndarray = cover - pixels
    return (pixels + change * opacity).astype(np.float32)


def grown(xyxy: np.ndarray, margin: float) -> np.ndarray:
    """Return a box with a margin on every side."""
    return xyxy + np.array([-margin, -margin, margin, margin])
