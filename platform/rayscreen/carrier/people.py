"""Finding people: where they stand, and nothing of who they are."""

from dataclasses import dataclass

import numpy as np

from rayscreen.boxes import Detections
from rayscreen.carrier.firearms.framing import PhotoFraming
from rayscreen.detection.detector import candidates
from rayscreen.detection.views import network_input
from rayscreen.models.runtime import Networks

PART = "people"
DEFAULT = "facebook/detr-resnet-50"


@dataclass(frozen=True)
class People:
    """How a model folder finds people."""

    part: str  # `people`, or `detector` where the firearm detector has a person class
    kind: int  # the person's class in that part
    size: int  # of its view
    least_score: float
    overlap: float  # the IoU above which two boxes are one person

    def find(self, networks: Networks, pixels: np.ndarray) -> Detections:
        view = PhotoFraming(self.size).view(pixels)
        xyxy, scores = networks(self.part)(network_input(view.pixels, view.white, PhotoFraming.void))
        found = candidates(xyxy, scores[:, self.kind, None], *view.pixels.shape[:2])
        found = found[found.scores >= self.least_score].merged(self.overlap)
        return Detections(view.outward(found.xyxy).round(1), found.scores, found.classes)
