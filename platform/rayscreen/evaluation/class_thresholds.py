"""Thresholds by class, under one budget of false alarms.

The operating point's own threshold is then the highest of them. Every score is shifted in log-odds to a level, at which
its class's threshold meets that one, so that all rates, bounds and curves still have a single threshold.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rayscreen.errors import require
from rayscreen.evaluation.calibration import threshold_for
from rayscreen.evaluation.metrics import logit, sigmoid

_MOST_STEPS = 200  # into which the budget is divided


class ClassScores(NamedTuple):
    """The scores that set thresholds by class."""

    names: Sequence[str]
    clear: np.ndarray  # (threat-free items, classes): the highest score in each
    threats: np.ndarray  # (threats, classes): the score at which each class finds each threat, or 0
    weights: np.ndarray  # of each threat


def levels(
    scores: np.ndarray, classes: np.ndarray, names: Sequence[str], thresholds: Mapping[str, float]
) -> np.ndarray:
    """Return the levels of scores, whose `classes` are indices in `names`. With no `thresholds` they are the scores."""
    if not thresholds:
        return scores
    highest = max(thresholds.values())
    shifts = logit(np.array(highest)) - logit(np.array([thresholds.get(name, highest) for name in names]))
    return np.where(shifts[classes] > 0, sigmoid(logit(scores) + shifts[classes]), scores)


def spare_alarms(classes: int) -> int:
    """Return the false alarms to set aside, since each further threshold that is fitted lets about one more pass."""
    return max(classes - 1, 0)


def share_budget(scores: ClassScores, false_alarm_rate: float) -> dict[str, float]:
    """Return the thresholds that find the greatest weight of threats, and together stay within the rate.

    It divides the allowed false alarms among the classes by dynamic programming.
    """
    count, classes = scores.clear.shape
    budget = math.floor(false_alarm_rate * count + 1e-9) - spare_alarms(classes)
    needed = math.ceil(spare_alarms(classes) / false_alarm_rate)
    require(budget >= 0, f"--by-class needs {needed:,} threat-free inputs for {classes} classes, and has {count}")
    shares = np.arange(0, budget + 1, budget // _MOST_STEPS + 1)
    best, plans = np.zeros(len(shares)), [list[float]() for _ in shares]
    for kind in range(classes):
        choices = [threshold_for(scores.clear[:, kind], share / count) for share in shares]
        own = np.where(scores.threats.argmax(axis=1) == kind, scores.threats[:, kind], 0)
        # Of equal gains, the evenest division wins.
        gains = np.array([scores.weights[own >= choice].sum() for choice in choices]) + 1e-9 * np.sqrt(shares)
        taken = [int((best[total::-1] + gains[: total + 1]).argmax()) for total in range(len(shares))]
        best = np.array([best[total - step] + gains[step] for total, step in enumerate(taken)])
        plans = [[*plans[total - step], choices[step]] for total, step in enumerate(taken)]
    return dict(zip(scores.names, plans[-1]))
