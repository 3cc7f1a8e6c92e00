"""An image as the network sees it."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import cv2
import numpy as np

from rayscreen.screening.envelope import Readings

MULTIPLE = 32  # of the network's input sides


@dataclass(frozen=True)
class View:
    """A cropped and scaled copy of an image, with the mapping back to the image's coordinates."""

    pixels: np.ndarray  # (height, width, 3) uint8 or uint16
    white_level: float  # the pixel value that the network takes as 1
    scale: tuple[float, float] = (1.0, 1.0)  # its pixels for one of the image's, in x and y
    origin: tuple[int, int] = (0, 0)  # its corner in the image
    coarse: bool = False  # it only adds the objects that are too large for a finer view

    @classmethod
    def of(cls, pixels: np.ndarray, white_level: float, zoom: float, origin: tuple[int, int] = (0, 0)) -> View:
        """Return a view of the pixels, scaled by `zoom`. `origin` is their top left corner in the image."""
        height, width = pixels.shape[:2]
        size = max(round(width * zoom), 1), max(round(height * zoom), 1)
        return cls(resized(pixels, size), white_level, (size[0] / width, size[1] / height), origin)

    def shrunk(self, zoom: float) -> View:
        """Return a coarse copy of this view, scaled by `zoom`."""
        small = View.of(self.pixels, self.white_level, zoom)
        scale = self.scale[0] * small.scale[0], self.scale[1] * small.scale[1]
        return View(small.pixels, self.white_level, scale, self.origin, coarse=True)

    def inward(self, xyxy: np.ndarray) -> np.ndarray:
        """Convert boxes from the image's coordinates to the view's."""
        return (xyxy - np.tile(self.origin, 2)) * np.tile(self.scale, 2)

    def outward(self, xyxy: np.ndarray) -> np.ndarray:
        """Convert boxes from the view's coordinates to the image's."""
        return xyxy / np.tile(self.scale, 2) + np.tile(self.origin, 2)


class Preprocessor(Protocol):
    """A lane's conversion of an image to a view. It is a dataclass, which the model's card stores."""

    pad_value: ClassVar[float]  # the value of what lies beyond the image
    are_coarse: ClassVar[bool]  # whether the views at `coarser_zooms` add only large objects
    described_in: ClassVar[tuple[str, str]]  # the package and the name of the text that gives its steps in words

    @property
    def coarser_zooms(self) -> tuple[float, ...]:
        """Return the zooms of the further views in which screening finds objects that are too long for the first."""

    def view(self, pixels: np.ndarray, finer: float = 1.0) -> View:
        """Return the view of an image, at `finer` times the network's scale."""

    def as_light(self, pixels: np.ndarray) -> np.ndarray:
        """Return pixels from 0 to 1 as amounts of light, unlike those of a negative. This is its own inverse."""

    def measure(self, view: View, pixels: np.ndarray) -> Readings:
        """Return the lane's measures of an image, given its view at the network's scale."""


def resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize to (width, height) without aliasing. It halves repeatedly first, since OpenCV's area filter is slow."""
    while pixels.shape[1] >= 1.5 * size[0] and pixels.shape[0] >= 1.5 * size[1] and min(pixels.shape[:2]) > 1:
        half = pixels.shape[1] // 2, pixels.shape[0] // 2
        if half[0] < size[0] or half[1] < size[1]:
            break
        pixels = cv2.resize(pixels, half, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)


def border(pixels: np.ndarray) -> np.ndarray:
    """Return the pixels along an image's four edges."""
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def unit_range(pixels: np.ndarray, white_level: float, out: np.ndarray | None = None) -> np.ndarray:
    """Return the pixels divided by `white_level`, as float32 of at most 1."""
    values = np.multiply(pixels, np.float32(1 / white_level), out=out)
    return np.minimum(values, 1, out=values)


def network_input(pixels: np.ndarray, white_level: float, pad_value: float) -> np.ndarray:
    """Return a (1, height, width, 3) input in 0 to 1, padded at the right and the bottom to multiples of 32."""
    height, width = pixels.shape[:2]
    padded = np.empty((*(max(side + -side % MULTIPLE, 2 * MULTIPLE) for side in (height, width)), 3), np.float32)
    padded[height:] = padded[:, width:] = pad_value
    unit_range(pixels, white_level, out=padded[:height, :width])
    return padded[None]
