"""Regions of a camera's picture that are neither screened nor shown, such as a poster or a neighbour's window."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from rayscreen import boxes
from rayscreen.errors import InputError

type Region = str | Sequence[float]

_MOST_MASKED = 0.95  # of a frame


@dataclass(frozen=True)
class Masks:
    """Rectangles as x1, y1, x2, y2: in pixels of the upright frame, or in shares of it if none is over 1."""

    regions: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def parse(cls, given: Region | Sequence[Region]) -> Masks:
        """Return the masks for one region or several, each as four numbers or as text with them."""
        is_single = isinstance(given, str) or (len(given) > 0 and isinstance(given[0], Real))
        return cls(tuple(map(_region, [given] if is_single else given)))  # type: ignore[arg-type]

    def in_pixels(self, height: int, width: int) -> np.ndarray:
        """Return the (regions, 4) rectangles in a frame of this size."""
        xyxy = np.array(self.regions, float).reshape(-1, 4)
        xyxy[xyxy.max(axis=1) <= 1] *= [width, height, width, height]
        return xyxy

    def require_fit(self, height: int, width: int) -> None:
        """Raise `InputError` if a region lies outside a frame of this size, or if together they leave none of it."""
        if not boxes.area(boxes.clip(self.in_pixels(height, width), height, width)).all():
            raise InputError(f"has {width} x {height} pixels, and a mask lies wholly outside them")
        if self.regions and self.applied(np.ones((height, width), np.uint8)).mean() < 1 - _MOST_MASKED:
            raise InputError("is almost wholly masked, so nothing is left to screen")

    def hide(self, xyxy: np.ndarray, height: int, width: int) -> np.ndarray:
        """Return whether the centre of each box is masked."""
        regions, centres = self.in_pixels(height, width), boxes.centres(xyxy)[:, None]
        is_within: np.ndarray = centres.clip(regions[:, :2], regions[:, 2:]) == centres
        return is_within.all(axis=2).any(axis=1)

    def applied(self, pixels: np.ndarray) -> np.ndarray:
        """Return a frame with the masked regions in black."""
        pixels = pixels.copy() if self.regions else pixels
        for left, top, right, bottom in self.in_pixels(*pixels.shape[:2]).round().astype(int).clip(0).tolist():
            pixels[top:bottom, left:right] = 0
        return pixels


def _region(given: Region) -> tuple[float, ...]:
    try:
        corners = tuple(map(float, re.split(r"\s*[,\s]\s*", given.strip("[]() ")) if isinstance(given, str) else given))
        left, top, right, bottom = corners
        if left < right and top < bottom and all(map(math.isfinite, corners)):
            return corners
    except ValueError, TypeError:
        pass
    raise InputError(f"--mask takes a top left and a bottom right corner, such as 0,0,320,90, not {given!r}")
