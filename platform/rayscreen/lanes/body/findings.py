"""What the body lane finds: zones that alarm, and on request the evidence for each."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rayscreen.evaluation.class_thresholds import levels
from rayscreen.lanes.body.geometry import ZONE_NAMES
from rayscreen.screening.results import BoxFinding, Finding

THREAT = "threat"  # the label of every finding in a scan


def zone_levels(probabilities: np.ndarray, thresholds: Mapping[str, float]) -> np.ndarray:
    """Return (..., 17) probabilities as the threshold sees them, where zones have `thresholds` of their own."""
    return levels(probabilities, np.arange(len(ZONE_NAMES)), ZONE_NAMES, thresholds)


@dataclass(frozen=True)
class ZoneFinding(Finding):
    """A body zone whose probability has reached the threshold."""

    zone: int

    def __str__(self) -> str:
        return f"zone {self.zone} ({ZONE_NAMES[self.zone - 1]}) {self.score:.2f}"


@dataclass(frozen=True)
class ConcealedFinding(BoxFinding):
    """An object in a single body image, with the zone that it is nearest to if the person faces the scanner."""

    zone: int

    def __str__(self) -> str:
        return f"{super().__str__()} near zone {self.zone} ({ZONE_NAMES[self.zone - 1]})"


@dataclass(frozen=True)
class Evidence:
    """A view that supports a zone's alarm, and the box in it that scores highest."""

    view: int
    score: float  # of the zone, from this view alone
    box: tuple[float, ...]  # the place that scores highest: x1, y1, x2, y2 in pixels of the upright frame


@dataclass(frozen=True)
class ExplainedFinding(ZoneFinding):
    """An alarmed zone with the views that caused the alarm."""

    evidence: tuple[Evidence, ...]  # the strongest first
    side: str  # of the person, which faces the strongest view: front, left, back or right
    place: tuple[float, float]  # of the strongest evidence, in pixels of the neutral figure

    def __str__(self) -> str:
        places = (f" [view {evidence.view} at {list(map(round, evidence.box))}]" for evidence in self.evidence)
        return super().__str__() + "".join(places)
