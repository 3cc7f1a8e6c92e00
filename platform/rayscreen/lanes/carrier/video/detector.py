"""The firearm detector on a video's frames.

A large frame gets finer views, for small firearms, and those cost several times all the rest. A stream that is short of
cores therefore gets them only now and then, and for as long as a small firearm is being tracked.
"""

import copy
import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rayscreen.boxes import Detections
from rayscreen.lanes.carrier.video.masks import Masks
from rayscreen.lanes.carrier.video.tracking import length
from rayscreen.screening.envelope import Envelope

if TYPE_CHECKING:
    from rayscreen.lanes.carrier.screener import CarrierScreener

_SWEEP_EVERY_S = 4.0
_SHORT_FOR_S = 10.0  # after a frame was screened late
_MOST_FIREARMS = 10  # in a frame
_SMALL = 22  # pixels in the first view, under which a firearm needs the finer ones


class FrameDetector:
    """Finds the firearms in one video's frames, and any fault of their picture."""

    def __init__(self, screener: CarrierScreener, masks: Masks) -> None:
        self._whole, self._quick, self._masks = screener, copy.copy(screener), masks
        self._quick.preprocessor = replace(screener.preprocessor, largest=math.inf)
        # An encoder makes a plain wall's rows flat, and the decoder itself knows which rows were lost.
        measures = {name: measure for name, measure in screener.measures.items() if name != "lost"}
        self._envelope = Envelope(measures, screener.envelope.limits)
        self._swept_s = self.late_s = -math.inf  # The caller sets the second.

    def __call__(self, pixels: np.ndarray, time: float, tracked: np.ndarray) -> tuple[Detections, str | None]:
        """Return a frame's alarms outside the masks, and its fault. `tracked` are the boxes of the current tracks."""
        zoom = self._whole.preprocessor.zoom_of(pixels)
        is_due = time - self.late_s > _SHORT_FOR_S or time - self._swept_s >= _SWEEP_EVERY_S
        screener = self._quick
        if is_due or (zoom * length(tracked) < _SMALL).any():
            screener, self._swept_s = self._whole, time
        # It sees the masked regions too, since black ones would look like a covered lens.
        (prediction,) = screener.detect([pixels])
        firearms, readings = screener.alarms(prediction.found), prediction.readings
        fault = self._envelope.reason(readings) if readings else prediction.inconclusive_reason
        return firearms[~self._masks.hide(firearms.xyxy, *pixels.shape[:2])][:_MOST_FIREARMS], fault
