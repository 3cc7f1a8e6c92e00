"""A model's scores on labelled items, in the one form that every lane's rates, comparisons and proofs start from.

An item is what gets one decision: a passenger, a photo, or a bag with all its views.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rayscreen.evaluation.intervals import rate_interval
from rayscreen.evaluation.metrics import rate


class Threats(NamedTuple):
    """The threats that the detection rate counts."""

    items: np.ndarray  # the index of each one's item
    labels: np.ndarray
    scores: np.ndarray  # at which each is found, or 0; NaN where the lane leaves it out of its rate

    def keys(self) -> list[tuple[int, str, int]]:
        """Return a key for each threat, which is the same whatever model gave the scores."""
        counts, keys = Counter[tuple[int, str]](), []
        for kind in zip(self.items.tolist(), map(str.casefold, self.labels)):
            counts[kind] += 1
            keys.append((*kind, counts[kind]))
        return keys


class Rate(NamedTuple):
    """The trials that a rate counts."""

    hits: np.ndarray  # a mask
    groups: np.ndarray  # the number of each trial's person, bag or set of near-duplicates

    @property
    def value(self) -> float | None:
        """Return the share of the trials that are hits, or None if there are none."""
        return rate(self.hits)

    @property
    def interval(self) -> list[float] | None:
        """Return the rate's 95% confidence interval, or None with under two groups."""
        return rate_interval(self.hits, np.ones(len(self.hits)), self.groups)


def rates_with_intervals(**rates: Rate) -> dict[str, Any]:
    """Return each rate under its name, with their intervals under `intervals` and their trials under `counts`."""
    return {name: trials.value for name, trials in rates.items()} | {
        "intervals": {name: trials.interval for name, trials in rates.items()},
        "counts": {name: len(trials.hits) for name, trials in rates.items()},
    }


@dataclass(frozen=True)
class Judged:
    """The score of each item and of each threat, with the threshold to measure them at."""

    names: Sequence[str]
    groups: np.ndarray  # Items with one number are not independent.
    scores: np.ndarray  # the highest in each item, or 0
    reliable: np.ndarray  # it would be clear if nothing were found
    clear: np.ndarray  # it is known to hold no threat
    threats: Threats
    threshold: float

    @property
    def alarmed(self) -> np.ndarray:
        """Return a mask of the items that alarm."""
        return self.scores >= self.threshold

    @property
    def inconclusive(self) -> np.ndarray:
        """Return a mask of the items that neither alarm nor can be called clear."""
        return ~self.reliable & ~self.alarmed

    @property
    def found(self) -> np.ndarray:
        """Return a mask of the threats that are found."""
        return self.threats.scores >= self.threshold

    def pd(self, among: np.ndarray | bool = True) -> Rate:
        """Return the detection rate, of all threats or of the masked ones."""
        counted = np.isfinite(self.threats.scores) & among
        return Rate(self.found[counted], self.groups[self.threats.items[counted]])

    def pfa(self, among: np.ndarray | bool = True) -> Rate:
        """Return the false-alarm rate, of the threat-free items that are not inconclusive."""
        return self.share(self.alarmed, self.clear & ~self.inconclusive & among)

    def stopped(self, among: np.ndarray | bool = True) -> Rate:
        """Return the share of the threat-free items that alarm or are inconclusive."""
        return self.share(self.alarmed | self.inconclusive, self.clear & among)

    def share(self, hits: np.ndarray, among: np.ndarray) -> Rate:
        """Return the rate of one mask over the items, among those of another."""
        return Rate(hits[among], self.groups[among])


def found_by_size(found: Rate, sizes: np.ndarray, ranges: Mapping[str, tuple[float, float]]) -> dict[str, Any]:
    """Return the number of threats and their detection rate in each named range of sizes."""
    within = {name: (sizes >= least) & (sizes < most) for name, (least, most) in ranges.items()}
    return {
        name: {"threats": int(mine.sum()), **rates_with_intervals(pd=Rate(found.hits[mine], found.groups[mine]))}
        for name, mine in within.items()
    }
