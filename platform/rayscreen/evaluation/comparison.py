"""Models side by side on the same items, at their own thresholds and at one false-alarm rate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rayscreen.evaluation.calibration import threshold_for
from rayscreen.evaluation.intervals import paired_p_value
from rayscreen.evaluation.judged import Judged, rates_with_intervals


def side_by_side(ids: Sequence[str], models: Sequence[Judged]) -> dict[str, Any]:
    """Return each model's rates, and for each later one the p-values that they equal the first model's."""
    rows: list[dict[str, Any]] = []
    for name, judged in zip(ids, models):
        row = {"id": name, "threshold": judged.threshold, "inconclusive": int(judged.inconclusive.sum())}
        row |= rates_with_intervals(pd=judged.pd(), pfa=judged.pfa())
        rows.append(row | (_tests(models[0], judged) if rows else {"p_value": None, "pfa_p_value": None}))
    return {"models": rows, "p_value": rows[1]["p_value"]}


def at_false_alarm_rate(judged: Judged, rate: float) -> Judged:
    """Return the scores at the lowest threshold that gives at most this false-alarm rate on them."""
    scores = judged.scores[judged.clear & judged.reliable]
    return replace(judged, threshold=threshold_for(np.append(scores, 0), rate * len(scores) / (len(scores) + 1)))


def _tests(first: Judged, second: Judged) -> dict[str, float | None]:
    """Test both rates, each on the cases that count in it for both models."""
    theirs = {key: at for at, key in enumerate(second.threats.keys()) if np.isfinite(second.threats.scores[at])}
    shared = [(at, theirs[key]) for at, key in enumerate(first.threats.keys()) if key in theirs]
    own, other = np.array([pair for pair in shared if np.isfinite(first.threats.scores[pair[0]])], int).reshape(-1, 2).T
    clear = first.clear & second.clear & ~first.inconclusive & ~second.inconclusive
    pairs = {
        "p_value": (first.found[own], second.found[other], first.groups[first.threats.items[own]]),
        "pfa_p_value": (first.alarmed[clear], second.alarmed[clear], first.groups[clear]),
    }
    return {name: paired_p_value(*cases) if len(cases[0]) else None for name, cases in pairs.items()}


def differences(models: Sequence[Judged]) -> Iterator[dict[str, Any]]:
    """Yield a row for each item on which the models differ, in their decisions or in the threats that they find."""
    first = models[0]
    decisions = [
        np.select([judged.alarmed, judged.inconclusive], ["alarm", "inconclusive"], "clear") for judged in models
    ]
    found = [np.bincount(judged.threats.items, judged.found, len(first.names)).astype(int) for judged in models]
    threats = np.bincount(first.threats.items, minlength=len(first.names))
    differs = (np.array(decisions) != decisions[0]).any(axis=0) | (np.array(found) != found[0]).any(axis=0)
    for at in np.flatnonzero(differs).tolist():
        row = {"input": first.names[at], "threats": int(threats[at])}
        for number, (decided, counts, judged) in enumerate(zip(decisions, found, models), start=1):
            row |= {f"decision_{number}": str(decided[at]), f"found_{number}": int(counts[at])}
            row[f"score_{number}"] = float(judged.scores[at])
        yield row
