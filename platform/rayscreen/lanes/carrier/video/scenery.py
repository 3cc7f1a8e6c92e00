"""Detections on things that have always been there. Nearly all of a fixed camera's false alarms are on its furniture.

Such a detection raises no alert, since nobody is carrying it. It could still be a firearm that lies there, so one that
the detector is sure of keeps the video from being clear.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from rayscreen import boxes
from rayscreen.evaluation.metrics import logit
from rayscreen.lanes.carrier.video.coverage import CELL
from rayscreen.lanes.carrier.video.incident import Sighting

_ALIKE = 0.85  # the correlation from which a box shows what was there before, whatever the light
_RENEWAL_S, _BACKGROUNDS = 60.0, 5
_SAME_PLACE = 0.5  # IoU
# A fixture is suspected at four times the threshold's odds, on average over at least three frames.
_SURE, _LEAST_LOOKS = np.log(4), 3
_MOST_FIXTURES = 20


@dataclass(eq=False)
class Fixture:
    """A detected thing that does not move."""

    best: Sighting
    first_s: float
    last_s: float
    looks: int = 0
    total_score: float = 0.0
    is_suspected: bool = False

    @property
    def reason(self) -> str:
        """Return why it keeps a video from being clear."""
        place = ",".join(str(round(corner)) for corner in self.best.box)
        return f"shows a possible firearm that does not move, at {place}; look at it, and mask it if it is harmless"


class Scenery:
    """Remembers what a video showed at its start, and then once a minute for the last five minutes."""

    def __init__(self, threshold: float) -> None:
        self._backgrounds, self._renewed_s = deque[np.ndarray](maxlen=_BACKGROUNDS), -np.inf
        self._sure = float(logit(np.array(threshold)) + _SURE)
        self.fixtures, self._frames = list[Fixture](), 0

    def holds(self, xyxy: np.ndarray, thumbnail: np.ndarray, time: float) -> np.ndarray:
        """Take the next sampled frame, and return whether each box in it shows what an earlier background did."""
        self._frames += 1
        if not self._backgrounds or self._backgrounds[-1].shape != thumbnail.shape:
            self._backgrounds.clear()
            self._backgrounds.append(thumbnail)
            self._renewed_s = time
        windows = [np.s_[top : bottom + 1, left : right + 1] for left, top, right, bottom in (xyxy // CELL).astype(int)]
        is_old = [any(_are_alike(thumbnail[at], old[at]) for old in self._backgrounds) for at in windows]
        if time - self._renewed_s >= _RENEWAL_S:
            self._backgrounds.append(thumbnail)
            self._renewed_s = time
        return np.array(is_old, bool)

    def constant(self) -> list[Fixture]:
        """Return the fixtures that were detected in most of the frames."""
        return [fixture for fixture in self.fixtures if fixture.looks > self._frames / 2]

    def add(self, sighting: Sighting) -> Fixture | None:
        """Take a detection on the scenery, and return its fixture if that has only now become suspected."""
        fixture = next((own for own in self.fixtures if boxes.iou(own.best.box, sighting.box) > _SAME_PLACE), None)
        if fixture is None:
            if len(self.fixtures) == _MOST_FIXTURES:
                self.fixtures.remove(min(self.fixtures, key=lambda own: (own.is_suspected, own.last_s)))
            self.fixtures.append(fixture := Fixture(sighting, sighting.time, sighting.time))
        fixture.last_s, fixture.looks = sighting.time, fixture.looks + 1
        fixture.total_score += sighting.score
        fixture.best = max(fixture.best, sighting, key=lambda own: own.score)
        is_sure = fixture.looks >= _LEAST_LOOKS and logit(np.array(fixture.total_score / fixture.looks)) >= self._sure
        if fixture.is_suspected or not is_sure:
            return None
        fixture.is_suspected = True
        return fixture


def _are_alike(patch: np.ndarray, other: np.ndarray) -> bool:
    if np.array_equal(patch, other):
        return True
    return bool(patch.std() > 0 and other.std() > 0 and np.corrcoef(patch.ravel(), other.ravel())[0, 1] >= _ALIKE)
