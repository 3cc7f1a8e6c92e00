"""Screening photos and video with a model folder: find firearms, then people and who carries each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from PIL import Image

from rayscreen.artifacts.folder import ModelFolder
from rayscreen.boxes import Detections
from rayscreen.detection.config import DetectorPreprocessing
from rayscreen.detection.inference import PART, detect
from rayscreen.detection.screener import DetectionScreener, ImagePrediction
from rayscreen.errors import Outage, refuse_options
from rayscreen.io.rtsp import is_stream
from rayscreen.io.storage import Location
from rayscreen.io.video import is_video, read_frames
from rayscreen.lanes.carrier.association.scorer import Scorer
from rayscreen.lanes.carrier.firearms.preprocessor import PhotoPreprocessor
from rayscreen.lanes.carrier.measures import MEASURES
from rayscreen.lanes.carrier.metrics import CARRIED
from rayscreen.lanes.carrier.people import People
from rayscreen.lanes.carrier.spoiling import SPOILINGS
from rayscreen.lanes.carrier.video.masks import Masks, Region
from rayscreen.screening.envelope import Readings
from rayscreen.screening.results import BoxFinding, CarrierFinding, Event, Result, VideoResult
from rayscreen.screening.screener import Provisional, Stage, name_of


@dataclass(frozen=True)
class CarrierPreprocessing(DetectorPreprocessing):
    """What the card of a model with a firearm detector has under `preprocessing`."""

    framing: PhotoPreprocessor
    people: People | None = None  # in a model from `train carrier`


class CarrierScreener(DetectionScreener):
    """Screens photos in two stages: it finds firearms, and then who carries each.

    A model from `train firearm` runs only the first, so its findings name no carrier.
    """

    preprocessor: PhotoPreprocessor
    measures, spoilings = MEASURES, SPOILINGS
    same_object = 0.45  # Unlike the things in a bag, firearms do not show through each other.
    drops_parts = True  # A finer view takes the grip or the barrel of a large firearm for a small one.

    def __init__(self, model: ModelFolder, **options: Any) -> None:
        super().__init__(model, **options)
        trained = model.preprocessing(CarrierPreprocessing)
        self.preprocessor, self._people = trained.framing, trained.people
        self.finds_carriers = trained.people is not None

    @property
    def stages(self) -> dict[str, Stage]:
        pairing = (self._people.part, *self._scorer.parts) if self._people else ()
        return {
            "firearms": Stage(
                lambda sources: [self._provisional(prediction) for prediction in self.detect(sources)], (PART,)
            ),
            "pairs": Stage(self._complete, pairing, gpu=False),
        }

    def screen(self, source: Any) -> Result:
        """Return the result for a photo, or a `VideoResult` for a video file or a stream."""
        try:
            if is_video(source):
                return self.screen_video(source)
        except Outage as error:
            return self.result(name_of(source), inconclusive_reason=error.cause, rejected=True)
        return super().screen(source)

    def screen_video(
        self,
        source: Location | bytes,
        *,
        mask: Region | Sequence[Region] = (),
        duration: float | None = None,
        on_alert: Callable[[str, Event], object] | None = None,
    ) -> VideoResult:
        """Return the events in a video file or an RTSP stream. The options are those of `rayscreen.screen`.

        A stream is watched for `duration` seconds, until Ctrl-C, or until it has been gone for half a minute.
        """
        from rayscreen.lanes.carrier.video.clip import Watch, screen_clip

        masks, name = Masks.parse(mask), name_of(source)
        if is_stream(source):
            with Watch(self, str(source), masks, duration, None, on_alert) as watch:
                result = watch.result()
        else:
            refuse_options("a file", duration=duration)
            result = screen_clip(self, name, read_frames(source), masks, on_alert=on_alert)
        return cast(VideoResult, self.drawable(result, None if is_stream(source) else source))

    @staticmethod
    def plot(source: Any, result: Result) -> Image.Image:
        """Draw a photo's findings on it, or a video's strongest event on its best frame."""
        if isinstance(result, VideoResult):
            from rayscreen.lanes.carrier.video.clip import best_frame

            source, result = best_frame(source, result)
        return DetectionScreener.plot(source, result)

    def descriptions(self) -> list[tuple[str, str]]:
        return super().descriptions() + ([(__package__, "graphs.md")] if self._people else [])

    def constants(self) -> dict[str, Any]:
        pairing = {"people": vars(self._people), "association": vars(self._scorer.association)} if self._people else {}
        return super().constants() | pairing

    def examine(self, pixels: np.ndarray) -> tuple[Detections, Readings, str | None]:
        views = self.preprocessor.views(pixels)
        readings = self.preprocessor.measure(views[0], pixels)
        found = detect(self.networks(PART), views, self.preprocessor.pad_value)
        return found, readings, self.envelope.reason(readings)

    def associate(self, pixels: np.ndarray, firearms: Detections) -> tuple[Detections, np.ndarray]:
        """Return the people, and (firearms, people) scores that are 0 for all but each firearm's likeliest carrier."""
        assert self._people
        people = self._people.find(self.networks(self._people.part), pixels)
        names = [self.classes[kind] for kind in firearms.classes]
        return people, self._scorer(pixels, people.xyxy, firearms.xyxy, names)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._networks)

    def _provisional(self, prediction: ImagePrediction) -> Result | Provisional:
        """Return the result, as provisional if it has firearms whose carriers the model can look for.

        Every firearm alarms, whether or not anyone holds it. People are detected only in photos with a firearm.
        """
        (result,) = self.decide([prediction])
        return Provisional(result, prediction) if result.findings and self._people else result

    def _complete(self, items: Sequence[Result | Provisional]) -> list[Result]:
        return [item if isinstance(item, Result) else self._with_carriers(item.result, item.work) for item in items]

    def _with_carriers(self, result: Result, prediction: ImagePrediction) -> Result:
        assert prediction.picture
        people, scores = self.associate(prediction.picture.pixels, self.alarms(prediction.found, result.threshold))
        findings = []
        for finding, row in zip(result.findings, scores):
            assert isinstance(finding, BoxFinding)
            best = round(float(row.max(initial=0)), 4)
            carrier = tuple(people.xyxy[row.argmax()].tolist()) if best >= CARRIED else None
            findings.append(CarrierFinding(finding.label, finding.score, finding.box, carrier, best))
        return replace(result, findings=tuple(findings))
