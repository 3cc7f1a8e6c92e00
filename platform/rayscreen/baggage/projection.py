"""Threat image projection. Transmissions multiply, so attenuations (their negative logarithms) add."""

from dataclasses import dataclass

import cv2
import numpy as np

from rayscreen import boxes
from rayscreen.detection.crops import warp

_DARKEST = 0.01  # transmission; keeps black finite
_BEHIND = 35  # the percentile of the surroundings that is taken to lie behind the object too


def attenuation(transmission: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(transmission, np.float32(_DARKEST)))


def surroundings(xyxy: np.ndarray, height: int, width: int) -> np.ndarray:
    """The whole-pixel window that `Patch.lift` needs around a box."""
    margin = 3 + 0.1 * np.sqrt(boxes.area(xyxy))
    return boxes.clip(xyxy + margin * np.array([-1, -1, 1, 1]), height, width).round().astype(int)


@dataclass(frozen=True)
class Patch:
    """What an object adds to a bag's attenuation. It fades to nothing at its edge, and so leaves no seam."""

    attenuation: np.ndarray  # (height, width, 3)
    window: np.ndarray  # where it lay in its image

    @classmethod
    def lift(cls, transmission: np.ndarray, window: np.ndarray, xyxy: np.ndarray) -> "Patch":
        """`transmission` is the part `window` of an image, with the object at `xyxy` in that image."""
        values = attenuation(transmission)
        edge = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
        behind = np.partition(edge, len(edge) * _BEHIND // 100, axis=0)[len(edge) * _BEHIND // 100]
        across, down = (
            np.interp(np.arange(start, end) + 0.5, [start - 1e-3, first, last, end + 1e-3], [0, 1, 1, 0]).astype("f4")
            for start, end, first, last in zip(window[:2], window[2:], xyxy[:2], xyxy[2:])
        )
        own = cv2.max(cv2.subtract(values, (*behind.tolist(), 0)), (0, 0, 0, 0))
        return cls(own * cv2.merge([np.outer(down, across)] * 3), window)

    def moved(self, matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Its attenuation on a canvas of (width, height), where `matrix` takes its image's pixels to."""
        shifted = np.column_stack([matrix[:, :2], matrix[:, 2] + matrix[:, :2] @ self.window[:2]])
        return warp(self.attenuation, shifted, size, 0.0)


def busy_spot(transmission: np.ndarray, rng: np.random.Generator, power: float) -> np.ndarray:
    """A random (x, y), the likelier the darker: the higher `power`, the more surely on metal."""
    step = 8
    darkness = 1.02 - transmission[step // 2 :: step, step // 2 :: step].mean(axis=-1) / max(transmission.max(), 1)
    if not darkness.size:
        return np.zeros(2)
    weights = np.cumsum(darkness.ravel() ** power)
    y, x = divmod(int(np.searchsorted(weights, rng.random() * weights[-1])), darkness.shape[1])
    return (np.array([x, y]) + rng.random(2)) * step
