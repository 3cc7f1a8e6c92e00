"""Preprocessing of photos for the detectors."""

from dataclasses import dataclass

import numpy as np

from rayscreen.detection.area import AreaPreprocessor
from rayscreen.detection.views import View
from rayscreen.lanes.carrier import measures
from rayscreen.screening.envelope import Readings


@dataclass(frozen=True)
class PhotoPreprocessor(AreaPreprocessor):
    """Scales every photo to the same area, and measures whether it can show a firearm."""

    def measure(self, view: View, pixels: np.ndarray) -> Readings:
        return measures.measure(view, pixels)
