"""Whether a model is shown to meet required rates, by exact one-sided 95% bounds."""

import bisect
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rayscreen.errors import require, some
from rayscreen.evaluation.evidence import lower_bound, trials_needed, upper_bound
from rayscreen.evaluation.intervals import effective_size
from rayscreen.evaluation.judged import Judged, Rate

_MOST_TRIALS = 10**12


@dataclass(frozen=True)
class Proof:
    """What some trials show of one rate, beside what is required of it."""

    required: float
    hits: int
    trials: int
    bounds: list[float]  # the lower and the upper one, each one-sided
    passed: bool
    more_needed: int | None  # trials, at the rate seen so far; None if that rate itself falls short


def prove(rate: Rate, required: float, is_ceiling: bool, grouped: bool) -> Proof:
    """Return whether a rate is shown to reach a floor, or to stay under a ceiling.

    Trials that are `grouped` count at their effective sample size, as Korn and Graubard propose.
    """
    hits, trials = int(rate.hits.sum()), len(rate.hits)
    worth = effective_size(rate.hits, np.ones(trials), rate.groups) / trials if grouped and trials else 1.0
    bounds = [bound(hits * worth, trials * worth) for bound in (lower_bound, upper_bound)]
    passed = bounds[1] <= required if is_ceiling else bounds[0] >= required
    successes, floor = (trials - hits, 1 - required) if is_ceiling else (hits, required)
    more = 0 if passed else _more_needed(successes, trials, worth, floor)
    return Proof(required, hits, trials, bounds, passed, more)


def _more_needed(successes: int, trials: int, worth: float, floor: float) -> int | None:
    if not trials:
        return trials_needed(floor)
    if successes / trials <= floor:
        return None

    def suffices(more: int) -> bool:
        return lower_bound(successes / trials * (trials + more) * worth, (trials + more) * worth) >= floor

    return bisect.bisect_left(range(_MOST_TRIALS), True, key=suffices)


def proofs(
    judged: Judged, counted: np.ndarray, pd: float, pfa: float, class_pd: Mapping[str, float]
) -> tuple[Proof, Proof, dict[str, Proof]]:
    """Return the proofs of the detection rate, of the false-alarm rate, and of each class's detection rate.

    Only the `counted` items count. An inconclusive one counts against the model, as a miss or as a false alarm.
    """
    threats, floors = judged.threats, {name.casefold(): floor for name, floor in class_pd.items()}
    names = {label.casefold(): label for label in threats.labels.tolist()}
    for name in class_pd:
        require(name.casefold() in names, f"--class-pd names {name}, and the threats are {some([*names.values()], 20)}")
    grouped = bool(np.bincount(judged.groups[counted]).max(initial=0) > 1)

    def found(among: np.ndarray, floor: float) -> Proof:
        return prove(Rate(judged.found[among], judged.groups[threats.items[among]]), floor, False, grouped)

    among, folded = counted[threats.items], np.array([label.casefold() for label in threats.labels], str)
    classes = {names[key]: found(among & (folded == key), floors.get(key, pd)) for key in sorted(names)}
    return found(among, pd), prove(judged.stopped(counted), pfa, True, grouped), classes
