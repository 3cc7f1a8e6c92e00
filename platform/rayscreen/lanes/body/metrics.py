"""Metrics of zone probabilities, for zones and for whole passengers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from rayscreen.evaluation.class_thresholds import ClassScores
from rayscreen.evaluation.evidence import Scores
from rayscreen.evaluation.judged import Judged, Threats
from rayscreen.evaluation.metrics import f1, log_loss, rate
from rayscreen.evaluation.summary import decimal, figure, percent
from rayscreen.lanes.body.findings import THREAT, zone_levels
from rayscreen.lanes.body.geometry import ZONE_NAMES, ZONES


@dataclass(frozen=True)
class ScoredZones:
    """The zone labels and predicted probabilities of a set of scans, with the alarm threshold."""

    labels: np.ndarray  # (scans, 17) bool
    probabilities: np.ndarray  # (scans, 17); the prior where a scan could not be screened
    screened: np.ndarray  # (scans,) bool: it was cleared, or it alarmed
    threshold: float
    class_thresholds: Mapping[str, float] = field(default_factory=dict)  # by the zones' names

    @cached_property
    def levels(self) -> np.ndarray:
        """Return the probabilities as the threshold sees them."""
        return zone_levels(self.probabilities, self.class_thresholds)

    def judged(self, ids: Sequence[str], people: np.ndarray) -> Judged:
        """Return the scores of whole passengers. `people` holds each scan's person number."""
        highest, carrying = self.levels.max(axis=1) * self.screened, np.flatnonzero(self.labels.any(axis=1))
        threats = Threats(carrying, np.full(len(carrying), THREAT), np.where(self.screened, highest, np.nan)[carrying])
        return Judged(ids, people, highest, self.screened, ~self.labels.any(axis=1), threats, self.threshold)

    def class_scores(self) -> ClassScores:
        """Return the scores that set a threshold for each zone. Every threat weighs the same."""
        labels, scores = self.labels[self.screened], self.probabilities[self.screened]
        threats = scores[labels, None] * np.eye(len(ZONES))[np.nonzero(labels)[1]]
        return ClassScores(ZONE_NAMES, scores[~labels.any(axis=1)], threats, np.ones(len(threats)))

    def scores(self, is_evidence: np.ndarray) -> Scores:
        """Return the passengers' scores that set and validate a threshold. `is_evidence` is a mask over the scans."""
        highest, carrying = self.levels.max(axis=1), self.labels.any(axis=1) & self.screened
        masks = carrying, self.screened & ~carrying, carrying & is_evidence, self.screened
        return Scores(*(highest[mask] for mask in masks))

    def found_threats(self) -> list[tuple[int, int]]:
        """Return the index of each screened scan in which a threat alarms, and the zone of its first such threat."""
        found = self.labels & (self.levels >= self.threshold) & self.screened[:, None]
        return [(at, int(found[at].argmax()) + 1) for at in np.flatnonzero(found.any(axis=1)).tolist()]

    def rows(self, ids: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Yield a row for each zone of the scans with these ids. An inconclusive scan has no score and no alarm."""
        columns = (self.labels, self.probabilities, self.levels >= self.threshold, self.screened)
        for scan, labels, scores, alarms, screened in zip(ids, *(column.tolist() for column in columns)):
            for zone, threat, score, alarm in zip(ZONES, labels, scores, alarms):
                outcome = {"score": score, "alarm": alarm} if screened else {"score": None, "alarm": None}
                yield {"scan": scan, "zone": zone, "threat": threat} | outcome

    def metrics(self) -> dict[str, Any]:
        """Return the log-loss, the F1 score, and the detection and false-alarm rates of passengers and of zones.

        The log-loss covers all scans. The others cover only the screened scans, and inconclusive scans are counted
        separately.
        """
        labels, alarms = self.labels[self.screened], self.levels[self.screened] >= self.threshold
        carrying, stopped = labels.any(axis=1), alarms.any(axis=1)
        return {
            "log_loss": log_loss(self.labels, self.probabilities),
            "constant_log_loss": log_loss(self.labels, np.full(self.labels.shape, self.labels.mean())),
            "f1": f1(labels, alarms),
            "pd": rate(stopped[carrying]),
            "pfa": rate(stopped[~carrying]),
            "zone_pd": rate(alarms[labels]),
            "zone_pfa": rate(alarms[~labels]),
            "threshold": self.threshold,
            "scans": len(self.labels),
            "inconclusive": int((~self.screened).sum()),
            "zones": [
                {
                    "zone": zone,
                    "name": name,
                    "threats": int(truth.sum()),
                    "pd": rate(alarm[truth]),
                    "pfa": rate(alarm[~truth]),
                }
                for zone, name, truth, alarm in zip(ZONES, ZONE_NAMES, labels.T, alarms.T)
            ],
        }


def log_loss_figure(metrics: dict[str, Any]) -> str:
    """Return the log-loss as text, with its confidence interval if it has one."""
    return figure(metrics, "log_loss", partial(decimal, places=4))


def headlines(metrics: dict[str, Any]) -> dict[str, str]:
    """Return the main metrics as text, keyed by the titles that the user sees."""
    return {
        "Log-loss": log_loss_figure(metrics),
        "Log-loss of a constant": decimal(metrics["constant_log_loss"], 4),
        "Passengers with threats stopped": figure(metrics, "pd"),
        "Threat-free passengers stopped": figure(metrics, "pfa"),
        "Zone F1": percent(metrics["f1"]),
        "Threat zones found": figure(metrics, "zone_pd"),
        "Clear zones alarmed": figure(metrics, "zone_pfa"),
        "Inconclusive scans": f"{metrics['inconclusive']} of {metrics['scans']}",
        "Threshold": f"{metrics['threshold']:.4g}",
    }
