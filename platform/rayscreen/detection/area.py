"""Preprocessing of images that have no fixed scale, such as photos."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from rayscreen.detection.views import View

if TYPE_CHECKING:
    from rayscreen.io.annotations.sets import Annotated

_MOST_ZOOM = 3.0
_STEP = 2.2  # between the scales of a large image's views, within the range of sizes that training covers


@dataclass(frozen=True)
class AreaPreprocessor:
    """Scales every image to the same area. A lane's subclass adds its measures."""

    size: int  # the side of a square of that area
    largest: float = math.inf  # the side of a square as large as all but a tenth of the training images
    coarser: float | None = None  # the zoom from one view to the next, for objects longer than training showed
    levels: int = 1  # of those coarser views

    pad_value: ClassVar[float] = 0.45
    are_coarse: ClassVar[bool] = False  # whether the coarser views add only large objects
    described_in: ClassVar[tuple[str, str]] = (__package__, "area.md")

    @classmethod
    def for_images(cls, images: Sequence[Annotated], size: int, longest: int | None) -> Self:
        """Return the preprocessor for training images like these, whose objects are at most `longest` in a crop."""
        largest = np.percentile([image.height * image.width for image in images], 90) ** 0.5
        coarser, levels = (0.5, max(math.ceil(math.log2(size / longest)), 1)) if longest else (0.7, 1)
        return cls(size, round(largest), coarser, levels)

    @property
    def coarser_zooms(self) -> tuple[float, ...]:
        return tuple(self.coarser**level for level in range(1, self.levels + 1)) if self.coarser else ()

    def finer_zooms(self, pixels: np.ndarray) -> list[float]:
        """Return the zooms of an image's finer views, which only one far larger than the training images has."""
        excess = math.sqrt(pixels.shape[0] * pixels.shape[1]) / max(self.largest, self.size)
        return [_STEP**step for step in range(1, math.floor(math.log(max(excess, 1), _STEP)) + 1)]

    def zoom_of(self, pixels: np.ndarray) -> float:
        """Return the factor by which an image is scaled for its first view."""
        return min(self.size / math.sqrt(pixels.shape[0] * pixels.shape[1]), _MOST_ZOOM)

    def view(self, pixels: np.ndarray, finer: float = 1.0) -> View:
        return View.of(pixels, white_level_of(pixels), self.zoom_of(pixels) * finer)

    def views(self, pixels: np.ndarray) -> list[View]:
        """Return the views to detect on, with the one at the network's own scale first.

        An image far larger than the training images also gets finer views, or a small object would vanish.
        """
        coarser = [replace(self.view(pixels, zoom), coarse=self.are_coarse) for zoom in self.coarser_zooms]
        return [self.view(pixels, zoom) for zoom in (1, *self.finer_zooms(pixels))] + coarser

    def as_light(self, pixels: np.ndarray) -> np.ndarray:
        return pixels


def white_level_of(pixels: np.ndarray) -> float:
    """Return the pixel value of white. For a 16-bit image it comes from the bits in use, which are seldom all 16."""
    return 255.0 if pixels.dtype == np.uint8 else float(2 ** max(int(pixels.max()).bit_length(), 8) - 1)
