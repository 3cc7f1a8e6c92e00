"""What validation shows of a threshold: its rates, their exact bounds, and whether it may clear real input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rayscreen.artifacts.card import Evidence, OperatingPoint, Validation
from rayscreen.evaluation.class_thresholds import spare_alarms
from rayscreen.evaluation.metrics import rate

MIN_PD = 0.5  # the default floor for the lower bound of the detection rate on real threats
_RISK = 0.05  # of each one-sided bound
_MOST_SCORES = 1000  # that a card keeps


def lower_bound(hits: float, trials: float) -> float:
    """Return the one-sided 95% Clopper-Pearson lower bound of a rate."""
    if not hits:
        return 0.0
    from scipy.special import betaincinv  # Screening seldom needs this, and it is slow to import.

    return float(betaincinv(hits, trials - hits + 1, _RISK))


def upper_bound(hits: float, trials: float) -> float:
    """Return the one-sided 95% Clopper-Pearson upper bound of a rate."""
    return 1 - lower_bound(trials - hits, trials)


def trials_needed(success_rate: float) -> int:
    """Return the fewest trials, all successes, whose lower bound reaches a rate between 0 and 1."""
    return math.ceil(math.log(_RISK) / math.log(success_rate))


@dataclass(frozen=True)
class Scores:
    """The scores that a model gave to labelled inputs, from which its threshold is set and validated."""

    threats: np.ndarray
    clear: np.ndarray  # of threat-free inputs
    real: np.ndarray  # of the threats that count as evidence: real, not repeated, and not trained on
    highest: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of each input, whatever it lies on

    def validated(self, point: OperatingPoint, otherwise: Evidence = Evidence()) -> OperatingPoint:  # noqa: B008
        """Return the operating point with what these scores show of it. With no real threat, `otherwise` is kept."""
        kept = np.sort(self.real)[:: max(math.ceil(len(self.real) / _MOST_SCORES), 1)]
        evidence = Evidence(len(self.real), tuple(kept.astype(float).tolist())) if len(kept) else otherwise
        alarms = self.clear >= point.threshold
        hits = min(int(alarms.sum()) + spare_alarms(len(point.class_thresholds)), len(alarms))
        bound = upper_bound(hits, len(alarms)) if len(alarms) else None
        pd, real_bound = rate(self.threats >= point.threshold), real_pd_bound(evidence, point.threshold)
        stated = "" if bound is None else f"; with 95% confidence, its false-alarm rate is under {bound:.1%}"
        return replace(
            point, rule=point.rule + stated, validation=Validation(pd, rate(alarms), bound, real_bound, evidence)
        )


def counts_as_evidence(simulated: Sequence[bool], digests: Sequence[str], trained_on: set[str]) -> np.ndarray:
    """Return a mask of the inputs that are real, are the first of their copies, and were not trained on.

    One that could not be screened has no digest, and does not count: it was not cleared either.
    """
    is_new = np.array([bool(digest) and digest not in trained_on for digest in digests], bool)
    return first_copies(digests) & ~np.array(simulated, bool) & is_new


def first_copies(digests: Sequence[str]) -> np.ndarray:
    """Return a mask of the inputs that repeat no earlier one. One with no digest repeats none."""
    first = np.array([not digest for digest in digests], bool)
    first[np.unique(digests, return_index=True)[1]] = True
    return first


def real_pd_bound(evidence: Evidence, threshold: float) -> float:
    """Return the lower bound of the detection rate on real threats, at any threshold."""
    found = sum(score >= threshold for score in evidence.scores) * evidence.threats // max(len(evidence.scores), 1)
    return lower_bound(found, evidence.threats)


def why_unproven(point: OperatingPoint, threshold: float, min_pd: float = MIN_PD) -> str | None:
    """Return why a model may not clear real input at this threshold, or None if it may."""
    if not point.validation or not (evidence := point.validation.evidence).threats:
        return "the model was not validated on real threats"
    bound = point.validation.real_pd_bound if threshold == point.threshold else real_pd_bound(evidence, threshold)
    if bound >= min_pd:
        return None
    return (
        f"{evidence.threats} real threats show only that the model finds {math.floor(100 * bound)}% or more, "
        f"and it must be shown to find {min_pd:.0%}"
    )


def notices(point: OperatingPoint, simulated: bool) -> list[str]:
    """Return what a user must know of a new threshold: that the model is unproven, or that its bound is wide."""
    said = []
    if (why := why_unproven(point, point.threshold)) and not simulated:
        said.append(f"It will not clear real input, since {why}. `calibrate` on more real threats can prove it.")
    if (shown := point.validation) and shown.pfa_bound and shown.pfa_bound > max(2 * (shown.pfa or 0), 0.1):
        said.append(f"So few threat-free inputs show only that its false-alarm rate is under {shown.pfa_bound:.0%}.")
    return said
