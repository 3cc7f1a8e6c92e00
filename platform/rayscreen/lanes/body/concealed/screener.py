"""Screens single body images. Findings are shown on the neutral figure, and never on the image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import cv2
import numpy as np
from PIL import Image

from rayscreen import boxes
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.boxes import Detections
from rayscreen.detection.config import DetectorPreprocessing
from rayscreen.detection.inference import PART, detect
from rayscreen.detection.screener import DetectionScreener, ImagePrediction
from rayscreen.io.annotations.sets import person_class
from rayscreen.lanes.body import avatar
from rayscreen.lanes.body.concealed.preprocessor import MEASURES, SPOILINGS, BodyImagePreprocessor
from rayscreen.lanes.body.findings import ConcealedFinding
from rayscreen.screening.envelope import Readings
from rayscreen.screening.results import BoxFinding, Finding, Result

_LEAST_PERSON_SCORE = 0.2  # before calibration, which is fitted to threats
_BACK = 17
_HANGING_ARMS = {
    (1, 3): [(17, 146), (27, 146), (29, 112), (18, 112)],
    (2, 4): [(18, 112), (29, 112), (32, 78), (23, 78)],
}
# The figure's own arms are raised, and a person's may hang.
_OUTLINES = [own for own in (*avatar.OUTLINES.items(), *avatar.mirrored(_HANGING_ARMS).items()) if own[0] != _BACK]


@dataclass(frozen=True)
class ConcealedPreprocessing(DetectorPreprocessing):
    """What the card of a model from `train concealed` has under `preprocessing`."""

    framing: BodyImagePreprocessor


class ConcealedScreener(DetectionScreener):
    """Finds objects in one image of a body. If it knows people, an image in which it finds none is not clear."""

    preprocessor: BodyImagePreprocessor
    measures, spoilings = MEASURES, SPOILINGS
    same_object, is_private = 0.45, True

    def __init__(self, model: ModelFolder, **options: Any) -> None:
        super().__init__(model, **options)
        self.preprocessor = model.preprocessing(ConcealedPreprocessing).framing
        self._person = person_class(self.classes)

    def examine(self, pixels: np.ndarray) -> tuple[Detections, Readings, str | None]:
        views = self.preprocessor.views(pixels)
        readings = self.preprocessor.measure(views[0], pixels)
        found, reason = detect(self.networks(PART), views, self.preprocessor.pad_value), self.envelope.reason(readings)
        if (
            self._person is not None
            and found.scores[found.classes == self._person].max(initial=0) < _LEAST_PERSON_SCORE
        ):
            reason = reason or "shows no person that the model can find; is it an image from this kind of scanner?"
        return found, readings, reason

    def findings(self, prediction: ImagePrediction) -> tuple[Finding, ...]:
        """Return the alarms, each with its zone: within the person, or else within the image."""
        if not (alarms := [own for own in super().findings(prediction) if isinstance(own, BoxFinding)]):
            return ()
        assert prediction.picture
        people = prediction.found[prediction.found.classes == self._person]
        # A person is longer than a training crop, and is often found as an upper and a lower half.
        pieces = people.xyxy[people.scores >= people.scores.max(initial=0) / 2]
        body = reduce(boxes.hull, pieces) if len(pieces) else np.array([0, 0, *prediction.picture.pixels.shape[1::-1]])
        return tuple(ConcealedFinding(**vars(own), zone=zone_at(np.array(own.box), body)) for own in alarms)

    @staticmethod
    def plot(source: Any, result: Result) -> Image.Image:
        """Draw the findings' zones on a neutral figure. The image itself is never looked at."""
        return avatar.draw(result)

    def drawn(self, pixels: np.ndarray, result: Result) -> np.ndarray:
        return np.asarray(avatar.draw(result))

    def scan_plotter(self, source: Any) -> Callable[[Result], Image.Image]:
        return partial(DetectionScreener.plot, source)


def zone_at(box: np.ndarray, body: np.ndarray) -> int:
    """Return the zone nearest to a box, for a person who faces the scanner and fills `body` from head to foot."""
    (_, head), radius = avatar.HEAD
    scale = (head + radius) / max(body[3] - body[1], 1)
    (x, y), middle = boxes.centres(box), boxes.centres(body)[0]
    point = float((x - middle) * scale), float((body[3] - y) * scale)
    return max(_OUTLINES, key=lambda own: cv2.pointPolygonTest(own[1].astype(np.float32), point, True))[0]
