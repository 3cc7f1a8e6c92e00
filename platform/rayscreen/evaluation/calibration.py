"""Calibration and the alarm threshold, both from predictions on data that the model did not train on."""

import math

import numpy as np
from sklearn.linear_model import LogisticRegression

from rayscreen.models.folder import Calibration

MAX_THRESHOLD = 0.5  # what is more likely a threat than not alarms, whatever that costs
_LEAST_SLOPE = 1e-3


def fit_calibration(truth: np.ndarray, logits: np.ndarray) -> Calibration:
    """Platt scaling, with his smoothed targets, which keep a small or separable sample from giving certainty."""
    positives = int(truth.sum())
    targets = np.where(truth > 0, (positives + 1) / (positives + 2), 1 / (len(truth) - positives + 2))
    model = LogisticRegression(C=1e4, tol=1e-7, max_iter=1000).fit(
        np.tile(logits.astype(float), 2)[:, None],
        np.repeat([1, 0], len(truth)),
        sample_weight=np.concatenate([targets, 1 - targets]),
    )
    if model.coef_[0, 0] < _LEAST_SLOPE:  # no skill; a negative slope would turn the ranking upside down
        return Calibration(
            _LEAST_SLOPE, math.log(targets.mean() / (1 - targets.mean())) - _LEAST_SLOPE * float(logits.mean())
        )
    return Calibration(float(model.coef_[0, 0]), float(model.intercept_[0]))


def threshold_for(clear_scores: np.ndarray, false_alarm_rate: float) -> float:
    """The lowest threshold that at most that share of `clear_scores` reaches, up to `MAX_THRESHOLD`."""
    allowed = math.floor(false_alarm_rate * len(clear_scores) + 1e-9)
    highest_passed = np.sort(clear_scores)[::-1][allowed]
    return min(math.floor(highest_passed * 1e6 + 1) / 1e6, MAX_THRESHOLD)
