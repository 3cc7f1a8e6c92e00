"""Drift: how each source's latest inputs compare with those that its lane's model knows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from rayscreen.artifacts.card import Card, Spread
from rayscreen.service.audit import Record
from rayscreen.service.review.store import ReviewStore

WINDOW = 100  # the latest inputs of a source
LEAST_INPUTS = 40  # from which a warning is given
_LEAST_RATE = 0.03  # A lower rate in a card is taken for this, since a few dozen inputs cannot show it.
_TOLERATED = 2  # times the card's rate
_CHANCE = 1e-6  # It is so small because the rates are tested again after every input.


@dataclass(frozen=True)
class Rate:
    """A share of the latest inputs, beside the card's."""

    recent: float
    model: float | None
    drifted: bool


@dataclass(frozen=True)
class Statistic:
    """The median of a statistic over the latest inputs, beside the card's usual range."""

    recent: float
    model: Spread | None
    drifted: bool


@dataclass(frozen=True)
class Drift:
    """The latest inputs of one lane from one source, as the served model screened them."""

    lane: str
    source: str | None
    model: str
    inputs: int
    enough: bool  # whether they are so many that a warning could be given
    rates: dict[str, Rate]  # of alarms that nobody has confirmed, and of inconclusive results
    statistics: dict[str, Statistic]  # the highest score, and the lane's readings
    warning: bool
    warnings: list[str]


def measure_drift(store: ReviewStore, cards: Mapping[str, Card]) -> list[Drift]:
    """Return the drift of each lane and source that has been screened with the served model."""
    drifts = []
    for lane, source in store.streams():
        if (card := cards.get(lane)) is None:
            continue
        results = [
            result | {"confirmed": (case.verdict or {}).get("verdict") == "threat"}
            for case in store.latest(lane, source, WINDOW)
            for result in case.record["results"]
            if result["lane"] == lane and (result["model"] or {}).get("id") == card.id
        ]
        if results:
            drifts.append(drift_of(results[:WINDOW], card, source or None))
    return drifts


def drift_of(results: Sequence[Record], card: Card, source: str | None) -> Drift:
    """Compare logged results with a card.

    A rate has drifted when it is surely over twice the card's. A statistic has drifted when most of the inputs lie on
    one side of its usual range, which a few threats or spoilt inputs among them would not do.
    """
    validation, baseline = card.operating_point and card.operating_point.validation, card.baseline
    alarms = sum(result["decision"] == "alarm" and not result.get("confirmed") for result in results)
    doubts = sum(result["decision"] == "inconclusive" for result in results)
    pfa, pfa_bound = (validation.pfa, validation.pfa_bound) if validation else (None, None)
    inconclusive = baseline.inconclusive if baseline else None
    rates = {
        "alarm": _rate(alarms, len(results), pfa, pfa_bound),
        "inconclusive": _rate(doubts, len(results), inconclusive, inconclusive or _LEAST_RATE),
    }
    statistics = {}
    for name in dict.fromkeys(name for result in results for name in result["statistics"]):
        values = [result["statistics"][name] for result in results if name in result["statistics"]]
        statistics[name] = _statistic(np.array(values), baseline.statistics.get(name) if baseline else None)
    warnings = [
        f"the {name} rate is {rate.recent:.0%}"
        + ("" if rate.model is None else f", and the model's is {rate.model:.0%}")
        for name, rate in rates.items()
        if rate.drifted
    ]
    if moved := [name for name, statistic in statistics.items() if statistic.drifted]:
        warnings.append(f"most inputs are unlike the model's own in: {', '.join(moved)}")
    count = len(results)
    return Drift(card.lane, source, card.id, count, count >= LEAST_INPUTS, rates, statistics, bool(warnings), warnings)


def _rate(count: int, total: int, usual: float | None, bound: float | None) -> Rate:
    limit = 1.0 if bound is None else min(_TOLERATED * max(bound, _LEAST_RATE), (1 + bound) / 2)
    return Rate(count / total, usual, bool(total >= LEAST_INPUTS and bdtrc(count - 1, total, limit) < _CHANCE))


def _statistic(values: np.ndarray, usual: Spread | None) -> Statistic:
    median = round(float(np.median(values)), 4)
    return Statistic(
        median, usual, bool(usual and len(values) >= LEAST_INPUTS and not usual.low <= median <= usual.high)
    )
