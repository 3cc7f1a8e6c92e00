"""A second look at each person in full resolution, for firearms that are too small to see in the whole photo."""

from collections.abc import Sequence

import numpy as np

from rayscreen import boxes
from rayscreen.artifacts.runtime import Function
from rayscreen.boxes import Detections
from rayscreen.detection.inference import detect
from rayscreen.detection.views import View
from rayscreen.lanes.carrier.firearms.preprocessor import PhotoPreprocessor

_LEAST_PERSON_SCORE = 0.3
_LEAST_GAIN = 1.5  # in resolution over the photo's finest view, for a close-up to be worth its time
_REACH = 0.25  # of an outstretched arm beyond a person's box, as a share of its longer side
_EDGE = 2  # pixels from a close-up's edge, within which a box is taken to be cut


def with_close_ups(
    network: Function, pixels: np.ndarray, views: Sequence[View], preprocessor: PhotoPreprocessor, person: int | None
) -> Detections:
    """Return the detections in a photo's views, with the firearms that close-ups of its likeliest people add.

    The views still cover the whole photo, so a firearm with nobody near it is found as well. `person` is the
    class of people, if the detector has one.
    """
    found = detect(network, views, preprocessor.pad_value)
    people = found[(found.classes == person) & (found.scores >= _LEAST_PERSON_SCORE)]
    finest, (height, width, _) = max(view.scale[0] for view in views), pixels.shape
    added: list[Detections] = []
    for box in people.xyxy:
        side = float(boxes.sides(box).max())
        zoom = min(preprocessor.size / side, 1)
        if zoom < _LEAST_GAIN * finest or len(added) == preprocessor.close_ups:
            continue
        window = boxes.clip(box + _REACH * side * np.array([-1, -0.5, 1, 0.5]), height, width).round()
        left, top, right, bottom = window.astype(int).tolist()
        view = View.of(pixels[top:bottom, left:right], views[0].white_level, zoom, (left, top))
        seen = detect(network, [view], preprocessor.pad_value)
        is_cut = (np.abs(seen.xyxy - window) < _EDGE) & (window != (0, 0, width, height))
        added.append(seen[(seen.classes != person) & ~is_cut.any(axis=1)])
    return Detections.join([found, *added]).merged() if added else found
