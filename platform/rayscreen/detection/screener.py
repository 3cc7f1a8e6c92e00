"""Screening images with a detector."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from rayscreen.artifacts.card import Calibration
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.boxes import Detections
from rayscreen.detection.bags import joined
from rayscreen.detection.config import DetectorConfig, DetectorPreprocessing
from rayscreen.detection.inference import PART
from rayscreen.detection.pictures import draw, resembles_body_frame
from rayscreen.detection.views import Preprocessor
from rayscreen.errors import InputError, require
from rayscreen.evaluation.class_thresholds import levels
from rayscreen.evaluation.metrics import EPSILON, calibrated, logit
from rayscreen.io.images import Picture, Source, read_picture
from rayscreen.screening.baseline import statistics_of
from rayscreen.screening.envelope import Readings
from rayscreen.screening.results import BoxFinding, Finding, Result, decision_for
from rayscreen.screening.screener import Screener, Stage, name_of
from rayscreen.screening.spoiling import Spoiler, Spoiling, Trial


@dataclass(frozen=True)
class ImagePrediction:
    """The detector's output for one image, before any threshold."""

    input: str
    found: Detections = field(default_factory=Detections.none)
    inconclusive_reason: str | None = None  # why the image cannot be called clear
    rejected: bool = False
    simulated: bool = False
    picture: Picture | None = None  # for later stages
    readings: Readings | None = None


class DetectionScreener(Screener):
    """The base of the screeners that find threats in images with a detector."""

    preprocessor: Preprocessor
    same_object = 0.8  # the IoU above which boxes of two classes are one object
    drops_parts = False  # whether a threat's box that lies inside another's is taken for a part of that one
    has_views = False  # whether several images may show one item
    is_private = False  # whether its images show a body, so that no report may have them
    finds_carriers = False  # whether its findings say who carries each threat

    def __init__(self, model: ModelFolder, **options: Any) -> None:
        super().__init__(model, **options)
        trained = model.preprocessing(DetectorPreprocessing)
        self.classes, self.image_types = trained.classes, trained.image_types

    @abstractmethod
    def examine(self, pixels: np.ndarray) -> tuple[Detections, Readings, str | None]:
        """Return the raw detections, the lane's measures, and any reason why the image cannot be clear."""

    def descriptions(self) -> list[tuple[str, str]]:
        return [(__package__, "graphs.md"), self.preprocessor.described_in]

    def constants(self) -> dict[str, Any]:
        own = self.preprocessor
        framing = vars(own) | {"coarser_zooms": own.coarser_zooms, "pad_value": own.pad_value}
        framing["are_coarse"] = own.are_coarse
        merging = {"classes": self.classes, "same_object": self.same_object, "drops_parts": self.drops_parts}
        return super().constants() | framing | merging

    def spoiler(self, threat: tuple[str, np.ndarray]) -> Spoiler:
        """Return a function that tries spoilt copies of the image at a URL, whose one threat has this box."""
        picture, box = read_picture(threat[0]), threat[1]
        pixels, white = picture.pixels, float(picture.pixels.max())
        plain = self.preprocessor.as_light(pixels / np.float32(white or 1))

        def trial(spoiling: Spoiling, degree: float, rng: np.random.Generator) -> Trial:
            spoilt = self.preprocessor.as_light(spoiling.apply(plain, box, degree, rng))
            prediction = self._detect_one(
                replace(picture, pixels=(spoilt.clip(0, 1) * white + 0.5).astype(pixels.dtype))
            )
            decision = decision_for(self.findings(prediction), prediction.inconclusive_reason)
            return Trial(decision, prediction.readings)

        return trial

    @property
    def stages(self) -> dict[str, Stage]:
        return {"detect": Stage(lambda sources: self.decide(self.detect(sources)), (PART,))}

    def rebuild(self, part: str, weights: Collection[str]) -> Any:
        from rayscreen.detection.models.detector import Blueprint

        config = replace(DetectorConfig.of(self.model.card), weights=None)
        oriented = any(name.startswith("aligner.") for name in weights)
        layout = self.model.preprocessing(DetectorPreprocessing).layout
        return Blueprint(config, len(self.classes), self.preprocessor.pad_value, oriented, layout=layout).build()

    @staticmethod
    def plot(source: Source, result: Result) -> Image.Image:
        """Read the image again, and draw the findings on it."""
        return Image.fromarray(draw(read_picture(source).pixels, result))

    def drawn(self, pixels: np.ndarray, result: Result) -> np.ndarray:
        """Return the picture that `--pictures` writes for an image and its result."""
        return draw(pixels, result)

    def screen_views(self, sources: Sequence[Source], name: str = "<views>") -> Result:
        """Return one result for several views of a bag. Its picture shows the views side by side."""
        require(bool(sources) and not isinstance(sources, str | bytes), "screen_views takes a list of views")
        return joined(name, [self.screen(source) for source in sources])

    def detect(self, sources: Sequence[Source | ImagePrediction]) -> list[ImagePrediction]:
        """Return the detector's prediction for each source. A prediction that was made earlier is passed on."""
        return [source if isinstance(source, ImagePrediction) else self._detect_one(source) for source in sources]

    def decide(self, predictions: Sequence[ImagePrediction]) -> list[Result]:
        """Apply the threshold to each prediction, and return the results."""
        return [
            self.result(
                prediction.input,
                self.findings(prediction),
                prediction.inconclusive_reason,
                rejected=prediction.rejected,
                simulated_input=prediction.simulated,
                statistics=statistics_of(prediction.readings, self._highest_level(prediction.found)),
            )
            for prediction in predictions
        ]

    def findings(self, prediction: ImagePrediction) -> tuple[Finding, ...]:
        """Return a finding for each of the prediction's alarms."""
        alarms = self.alarms(prediction.found)
        return tuple(
            BoxFinding(self.classes[kind], score, tuple(box))
            for box, score, kind in zip(alarms.xyxy.tolist(), alarms.scores.tolist(), alarms.classes)
        )

    def alarms(self, found: Detections, threshold: float | None = None) -> Detections:
        """Return the detections that alarm at the threshold: one for each object, under its likeliest class."""
        least = self.threshold if threshold is None else threshold
        return found[self._levels(found) >= least].distinct(self.same_object)

    @staticmethod
    def may_show(pixels: np.ndarray, result: Result) -> bool:
        """Return whether an image that gave this result is surely no frame of a body scan, sent to the wrong lane."""
        return not resembles_body_frame(pixels)

    def _levels(self, found: Detections) -> np.ndarray:
        """Return each detection's score as the threshold sees it, which is below any threshold if it cannot alarm."""
        own = levels(found.scores, found.classes, self.classes, self.point.class_thresholds)
        return np.where(np.isin(self.classes, self.point.alarm_classes)[found.classes], own, -1)

    def _highest_level(self, found: Detections) -> float:
        return float(self._levels(found).max(initial=0))

    def _detect_one(self, source: Source | Picture) -> ImagePrediction:
        name = name_of(source)
        try:
            picture = read_picture(source, self.max_pixels)
        except InputError as error:
            return ImagePrediction(name, inconclusive_reason=error.within(name), rejected=True)
        try:
            found, readings, reason = self.examine(picture.pixels)
        except FloatingPointError as error:
            return ImagePrediction(name, inconclusive_reason=str(error), simulated=picture.simulated, picture=picture)
        if picture.image_type not in self.image_types:
            known = " and ".join(self.image_types)
            reason = f"its image type is {picture.image_type}, and the model knows only {known} images"
        if self.drops_parts:
            found = found.without_parts(np.isin(self.classes, self.point.alarm_classes)[found.classes])
        found = calibrated_detections(replace(found, xyxy=found.xyxy.round(1)), self.calibration)
        return ImagePrediction(name, found, reason, simulated=picture.simulated, picture=picture, readings=readings)


def calibrated_detections(found: Detections, calibration: Calibration) -> Detections:
    """Return the detections with calibrated scores, which lie strictly between 0 and 1."""
    return replace(found, scores=calibrated(logit(found.scores), calibration).clip(EPSILON, 1 - EPSILON).round(7))
