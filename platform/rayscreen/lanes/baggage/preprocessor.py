"""Preprocessing of an X-ray image as transmission, which is 1 on the empty belt and less through any object.

A scanner's pixels have a fixed size, so every image is scaled by one factor, whatever its own size.
"""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from rayscreen.detection.views import View, border
from rayscreen.lanes.baggage import measures
from rayscreen.screening.envelope import Readings

_EMPTY = 0.92  # transmission above which nothing is there
_MARGIN = 12  # of belt kept around the contents, in the network's pixels


@dataclass(frozen=True)
class XrayPreprocessor:
    """Crops an X-ray image to its contents, finds its white level, and scales it by a fixed zoom."""

    zoom: float
    inverted: bool = False  # the scanner shows dense things bright on black

    pad_value: ClassVar[float] = 1.0
    are_coarse: ClassVar[bool] = True
    described_in: ClassVar[tuple[str, str]] = (__package__, "graphs.md")

    @property
    def coarser_zooms(self) -> tuple[float, ...]:
        return (0.55,)  # It also serves scanners with finer pixels.

    def transmission(self, pixels: np.ndarray) -> View:
        """Return a view of the whole image at its own scale, with the empty belt as the white level."""
        return self._measured(pixels)[0]

    def _measured(self, pixels: np.ndarray) -> tuple[View, np.ndarray]:
        """Return the view of the whole image, and a blurred map of each pixel's darkest channel."""
        if self.inverted:
            pixels = pixels.max() - pixels
        red, green, blue = cv2.split(pixels)
        least = cv2.blur(cv2.min(cv2.min(red, green), blue), (5, 5))
        return View(pixels, max(float(cv2.blur(least, (21, 21)).max()), 1.0)), least  # wider than a cursor

    def view(self, pixels: np.ndarray, finer: float = 1.0) -> View:
        """Return a view of the contents alone, so that empty belt around them affects neither results nor cost."""
        whole, least = self._measured(pixels)
        left, top, width, height = cv2.boundingRect((least < int(_EMPTY * whole.white_level)).view(np.uint8))
        margin = round(_MARGIN / self.zoom)
        x, y = max(left - margin, 0), max(top - margin, 0)
        contents = whole.pixels[y : top + height + margin, x : left + width + margin]
        return View.of(contents, whole.white_level, self.zoom * finer, (x, y))

    def as_light(self, pixels: np.ndarray) -> np.ndarray:
        return 1 - pixels if self.inverted else pixels

    def measure(self, view: View, pixels: np.ndarray) -> Readings:
        return measures.measure(view, pixels)


def is_inverted(pixels: np.ndarray) -> bool:
    """Return whether the scanner shows the belt as black. It judges by the image's edge, which is mostly belt."""
    edge = border(pixels)
    return bool(np.percentile(edge, 75) < 0.25 * pixels.max())
