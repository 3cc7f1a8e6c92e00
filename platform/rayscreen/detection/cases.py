"""A detector's threats and false detections as cases, each with how strongly the model doubts the labels there."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from rayscreen import boxes
from rayscreen.detection.pictures import preview
from rayscreen.detection.scoring import ScoredDetections
from rayscreen.errors import InputError
from rayscreen.evaluation.cases import Case
from rayscreen.io.images import read_picture

_NEAR = 0.3  # the IoU from which a detection says anything of a label
_BELOW_THRESHOLD = 3  # false detections kept for each image, for a reader who lowers the threshold
_PICTURE_SIDE = 560


def cases(scored: ScoredDetections) -> Iterator[Case]:
    """Yield a case for each threat in its best view, and for each false detection that alarms or nearly does."""
    best, inconclusive = set(scored.sightings), scored.inconclusive
    for at, (image, found, match) in enumerate(zip(scored.images, scored.found, scored.matched)):
        case = partial(Case, image.url, place=image.bag, inconclusive=bool(inconclusive[at]), traits=image.traits)
        alarms, kinds = found[scored.alarming[found.classes]], image.classes(scored.names)  # at their own scores
        threats = zip(match.threats.tolist(), match.found_at.tolist(), match.found_by.tolist())
        for box, level, alarm in (own for threat, own in enumerate(threats) if (at, threat) in best):
            near = alarms[boxes.iou(alarms.xyxy, image.xyxy[box]) >= _NEAR]
            own, other = near.scores[near.classes == kinds[box]].max(initial=0), near[near.classes != kinds[box]]
            suspicion = "there may be no such object, or the box may be off"
            if other.scores.max(initial=0) > max(own, scored.threshold):
                suspicion = f"the class may be {scored.names[other.classes[other.scores.argmax()]]}"
            yield case(
                "threat",
                image.labels[box],
                scored.names[alarms.classes[alarm]] if alarm >= 0 else None,
                float(alarms.scores[alarm]) if alarm >= 0 else 0.0,
                level,
                level >= scored.threshold,
                tuple(image.xyxy[box].tolist()),
                tuple(alarms.xyxy[alarm].tolist()) if alarm >= 0 else None,
                doubt=float(1 - own) if image.height else 0.0,
                suspicion=suspicion if own < 0.5 else "",
            )
        false = np.flatnonzero(match.false)[np.argsort(-match.alarms.scores[match.false], kind="stable")]
        for alarm in false[: (match.alarms.scores[false] >= scored.threshold).sum() + _BELOW_THRESHOLD].tolist():
            name, score = scored.names[alarms.classes[alarm]], float(alarms.scores[alarm])
            yield case(
                "false alarm",
                None,
                name,
                score,
                level := float(match.alarms.scores[alarm]),
                level >= scored.threshold,
                predicted_box=tuple(alarms.xyxy[alarm].tolist()),
                doubt=score,
                suspicion="a box may be missing" if score >= 0.5 else "",
            )


def picture_of(url: str) -> dict[str, Any] | None:
    """Return a small copy of an image for a report, or None if it cannot be read."""
    try:
        return preview(read_picture(url).pixels, _PICTURE_SIDE, quality=70)
    except InputError:
        return None
