"""Metrics of yes-or-no predictions. A rate with nothing to count is None."""

import numpy as np

from rayscreen.artifacts.card import Calibration

EPSILON = 1e-7  # probabilities are kept this far from 0 and 1


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Return the logistic function of the logits in float64, without overflow."""
    return np.exp(-np.logaddexp(0, -logits.astype(float)))


def logit(probabilities: np.ndarray) -> np.ndarray:
    """Return the log-odds of probabilities, which are first clipped to `EPSILON` from 0 and 1."""
    clipped = probabilities.clip(EPSILON, 1 - EPSILON)
    return np.log(clipped) - np.log1p(-clipped)


def calibrated(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    """Return the calibrated probabilities for these logits."""
    return sigmoid(calibration.slope * logits + calibration.intercept)


def log_losses(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return each prediction's log loss, with probabilities clipped at 1e-15 as in the TSA competition."""
    return -np.log(np.where(truth > 0, probabilities, 1 - probabilities).clip(1e-15, 1 - 1e-15))


def log_loss(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the mean log loss."""
    return float(log_losses(truth, probabilities).mean())


def rate(hits: np.ndarray) -> float | None:
    """Return the share of `hits` that are true, or None if the array is empty."""
    return float(hits.mean()) if hits.size else None


def f1(truth: np.ndarray, alarms: np.ndarray) -> float | None:
    """Return the F1 score, or None if there are neither positives nor alarms."""
    marked = truth.sum() + alarms.sum()
    return float(2 * (truth & alarms).sum() / marked) if marked else None
