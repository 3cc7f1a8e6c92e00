"""The statistics of an input that show drift, and their baseline over a model's own inputs."""

import math
from collections.abc import Sequence

import numpy as np

from rayscreen.artifacts.card import Baseline, Spread
from rayscreen.evaluation.evidence import Scores
from rayscreen.screening.envelope import Envelope, Readings

SCORE = "score"  # the statistic that is an input's highest score
_TAIL = 0.05  # the share of good inputs on each side of the usual range
_LEAST_THREAT_FREE = 30


def statistics_of(readings: Readings | None, highest_score: float) -> dict[str, float]:
    """Return an input's statistics by name. One that could not be measured has none."""
    if readings is None:
        return {}
    values = {SCORE: highest_score} | {name: reading.value for name, reading in readings.items()}
    return {name: round(float(value), 4) for name, value in values.items() if math.isfinite(value)}


def fit_baseline(envelope: Envelope, good: Sequence[tuple[Readings, bool]], scores: Scores) -> Baseline | None:
    """Return the baseline of good inputs, each of which comes with whether it holds a threat.

    Traffic is like the threat-free ones, whereas staged threats may come from another scanner. So those alone give a
    reading's range if there are enough, unless threats themselves raise that reading.
    """
    if not good:
        return None
    has_threat = np.array([has_threat for _, has_threat in good])
    traffic = ~has_threat if (~has_threat).sum() >= _LEAST_THREAT_FREE else np.ones(len(good), bool)
    samples = {SCORE: (scores.highest, scores.clear)}
    for name in good[0][0]:
        values = np.array([readings[name].value for readings, _ in good])
        is_shield = name in envelope.measures and envelope.measures[name].is_shield
        samples[name] = values if is_shield else values[traffic], values[traffic]
    spreads = {name: _spread(*sample) for name, sample in samples.items() if np.isfinite(sample[0]).any()}
    return Baseline(float(np.mean([envelope.reason(readings) is not None for readings, _ in good])), spreads)


def _spread(values: np.ndarray, typical: np.ndarray) -> Spread:
    low, high = np.quantile(values[np.isfinite(values)], [_TAIL, 1 - _TAIL]).round(4).tolist()
    return Spread(low, round(float(np.nanmedian(typical if len(typical) else values)), 4), high)
