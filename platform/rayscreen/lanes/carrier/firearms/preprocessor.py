"""Preprocessing of photos for the detectors."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rayscreen.detection.views import View
from rayscreen.lanes.carrier import measures
from rayscreen.screening.envelope import Readings

_MOST_ZOOM = 3.0
_STEP = 2.2  # between the scales of a large photo's views, within the range of sizes that training covers


@dataclass(frozen=True)
class PhotoPreprocessor:
    """Scales every photo to the same area, since a photo has no fixed scale."""

    size: int  # the side of a square of that area
    largest: float = math.inf  # the side of a square as large as all but a tenth of the training photos
    coarser: float | None = None  # the zoom from one view to the next, for firearms longer than training showed
    levels: int = 1  # of those coarser views

    pad_value: ClassVar[float] = 0.45

    @property
    def coarser_zooms(self) -> tuple[float, ...]:
        return tuple(self.coarser**level for level in range(1, self.levels + 1)) if self.coarser else ()

    def view(self, pixels: np.ndarray, finer: float = 1.0) -> View:
        zoom = min(self.size / math.sqrt(pixels.shape[0] * pixels.shape[1]), _MOST_ZOOM)
        return View.of(pixels, white_level_of(pixels), zoom * finer)

    def views(self, pixels: np.ndarray) -> list[View]:
        """Return the views to detect on, with the one at the network's own scale first.

        A photo far larger than the training photos also gets finer views, or a small firearm would vanish.
        """
        excess = math.sqrt(pixels.shape[0] * pixels.shape[1]) / max(self.largest, self.size)
        steps = math.floor(math.log(max(excess, 1), _STEP))
        zooms = [_STEP**step for step in range(steps + 1)] + list(self.coarser_zooms)
        return [self.view(pixels, zoom) for zoom in zooms]

    def as_light(self, pixels: np.ndarray) -> np.ndarray:
        return pixels

    def measure(self, view: View, pixels: np.ndarray) -> Readings:
        return measures.measure(view, pixels)


def white_level_of(pixels: np.ndarray) -> float:
    """Return the pixel value of white. For a 16-bit image it comes from the bits in use, which are seldom all 16."""
    return 255.0 if pixels.dtype == np.uint8 else float(2 ** max(int(pixels.max()).bit_length(), 8) - 1)
