"""Screening X-ray images with a model folder."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rayscreen.artifacts.folder import ModelFolder
from rayscreen.boxes import Detections
from rayscreen.detection.config import DetectorPreprocessing
from rayscreen.detection.inference import PART, detect
from rayscreen.detection.screener import DetectionScreener
from rayscreen.lanes.baggage.measures import MEASURES
from rayscreen.lanes.baggage.ood import UNLIKE, ImageStats, OODDetector
from rayscreen.lanes.baggage.preprocessor import XrayPreprocessor
from rayscreen.lanes.baggage.spoiling import SPOILINGS
from rayscreen.screening.envelope import Readings
from rayscreen.screening.results import Result


@dataclass(frozen=True)
class BaggagePreprocessing(DetectorPreprocessing):
    """What a baggage model's card has under `preprocessing`."""

    framing: XrayPreprocessor
    familiarity: OODDetector


class BaggageScreener(DetectionScreener):
    """Screens X-ray images of bags. It checks that each is in distribution, and detects threats at two scales."""

    preprocessor: XrayPreprocessor
    measures, spoilings, has_views = MEASURES, SPOILINGS, True

    def __init__(self, model: ModelFolder, **options: Any) -> None:
        super().__init__(model, **options)
        trained = model.preprocessing(BaggagePreprocessing)
        self.preprocessor, self._ood_detector = trained.framing, trained.familiarity

    @staticmethod
    def may_show(pixels: np.ndarray, result: Result) -> bool:
        """Return whether an image may be shown. One like the model's own may, since a grey bag resembles a body."""
        return UNLIKE not in (result.reason or "") or DetectionScreener.may_show(pixels, result)

    def examine(self, pixels: np.ndarray) -> tuple[Detections, Readings, str | None]:
        view = self.preprocessor.view(pixels)
        stats, readings, ood = ImageStats.of(view, pixels), self.preprocessor.measure(view, pixels), self._ood_detector
        reason = ood.inconclusive_reason(stats) or self.envelope.reason(readings) or ood.scale_reason(stats)
        found = detect(
            self.networks(PART), [view, *map(view.shrunk, self.preprocessor.coarser_zooms)], self.preprocessor.pad_value
        )
        return found, readings, reason
