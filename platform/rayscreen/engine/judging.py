"""`compare` and `accept`: claims about models, from their scores on labelled data."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from rayscreen.artifacts.card import Card
from rayscreen.config import to_plain
from rayscreen.engine.outcomes import Omissions
from rayscreen.engine.recognising import is_comparison
from rayscreen.errors import InputError, require, some
from rayscreen.evaluation import comparison
from rayscreen.evaluation.acceptance import proofs
from rayscreen.evaluation.judged import Judged
from rayscreen.evaluation.summary import Summary, figure, percent
from rayscreen.io import storage
from rayscreen.io.outputs import claim_files
from rayscreen.io.tables import write_rows
from rayscreen.screening.results import table_of
from rayscreen.screening.screener import Screener

if TYPE_CHECKING:
    import pyarrow as pa

_COMPARISON, _DIFFERENCES, _REPORT = "comparison.json", "differences.csv", "comparison.html"
_MOST_SHOWN = 500  # differences in the report


@dataclass(frozen=True)
class Judgement:
    """What a lane's `judge` gives: a model's scores, with masks that say where its items come from."""

    judged: Judged
    seen: np.ndarray  # the model or a parent was trained on it
    repeated: np.ndarray  # it is a copy of an earlier one
    simulated: np.ndarray
    omissions: Omissions
    notices: Sequence[str] = ()

    def caveats(self) -> list[str]:
        """Return what the reader of any claim on these items must know."""
        simulated = f"{self.simulated.sum()} of these inputs are simulated, which shows nothing of real threats."
        return [*([simulated] if self.simulated.any() else []), *self.notices]


@dataclass(frozen=True)
class Claim:
    """What `compare` or `accept` found. `metrics` has the keys of its `--json`."""

    metrics: dict[str, Any] = field(repr=False)
    table: list[Sequence[object]] = field(repr=False)  # the figures as text, with a header row
    notices: list[str]
    omissions: Omissions

    def to_json(self) -> dict[str, Any]:
        """Return the metrics and the omissions."""
        return self.metrics | to_plain(self.omissions)


class Comparison(Claim):
    """Several models on the same data."""

    def to_table(self) -> pa.Table:
        """Return a table with a row for each input on which the models differ."""
        return table_of(self.metrics["differences"])


def compare(
    screeners: Sequence[Screener],
    judge: Callable[[Screener], Judgement],
    pfa: float | None,
    out: str | None,
    overwrite: bool,
) -> Comparison:
    """Compare the screeners' models. `judge` screens the data with one of them."""
    require(pfa is None or 0 <= pfa < 1, "--pfa is a share from 0 to under 1, such as 0.05")
    with claim_files(out, (_COMPARISON, _DIFFERENCES, _REPORT), is_comparison, overwrite):
        compared = _compared([screener.model.card.id for screener in screeners], list(map(judge, screeners)), pfa)
        if out:
            _write(out, compared)
    return compared


def _compared(ids: list[str], judgements: list[Judgement], pfa: float | None) -> Comparison:
    models, notices = [judgement.judged for judgement in judgements], judgements[0].caveats()
    metrics: dict[str, Any] = comparison.side_by_side(ids, models) | {"equal_pfa": None}
    table = [("Model", "Threshold", "Threats found", "False alarms", "Inconclusive", "p"), *_rows(metrics, "own")]
    rate = models[0].pfa().value if pfa is None else pfa
    if rate is not None and all((judged.clear & judged.reliable).any() for judged in models):
        equal = [comparison.at_false_alarm_rate(judged, rate) for judged in models]
        metrics["equal_pfa"] = {"pfa": rate, **comparison.side_by_side(ids, equal)}
        table += _rows(metrics["equal_pfa"], f"for {percent(rate)}")
    else:
        notices.append("An equal false-alarm rate needs threat-free inputs that every model can screen.")
    for name, judgement in zip(ids, judgements):
        if judgement.seen.any():
            notices.append(f"{name} was trained on {judgement.seen.sum()} of these inputs, which flatters it.")
    metrics["differences"] = list(comparison.differences(models))
    notices.append(
        f"The models differ on {len(metrics['differences'])} of {len(models[0].names)} inputs. The ranges are 95% "
        "intervals, and p is the chance of such a gap in threats found between the first model and one as good."
    )
    return Comparison(metrics, table, notices, judgements[0].omissions)


def _rows(metrics: dict[str, Any], threshold: str) -> list[Sequence[object]]:
    return [
        (
            model["id"],
            f"{model['threshold']:.4g} ({threshold})",
            *(figure(model, key) for key in ("pd", "pfa")),
            model["inconclusive"],
            "" if model["p_value"] is None else f"{model['p_value']:.2g}",
        )
        for model in metrics["models"]
    ]


def _write(out: str, compared: Comparison) -> None:
    from rayscreen.evaluation.report import Section, page  # Matplotlib takes a second to import.

    rows = compared.metrics["differences"]
    shown = [list(rows[0]), *(list(row.values()) for row in rows[:_MOST_SHOWN])] if rows else []
    text = f"Models are numbered in the order above. This lists {len(shown[1:])}, and {_DIFFERENCES} has all."
    sections = [Section("Rates", table=compared.table), Section("Inputs on which they differ", text, table=shown)]
    storage.write(storage.join(out, _COMPARISON), json.dumps(compared.to_json(), indent=1).encode())
    write_rows(storage.join(out, _DIFFERENCES), rows, ("input", "threats", "decision_1"))
    html = page("Models compared", Summary({}, compared.notices), sections)
    storage.write(storage.join(out, _REPORT), html.encode(errors="replace"))


@dataclass(frozen=True)
class Requirements:
    """The rates that a model must be shown to meet."""

    pd: float
    pfa: float
    class_pd: Mapping[str, float]

    def __post_init__(self) -> None:
        require(0 < self.pd < 1, "--pd is a share above 0 and below 1, such as 0.9")
        require(0 < self.pfa < 1, "--pfa is a share above 0 and below 1, such as 0.05")
        require(all(0 <= rate < 1 for rate in self.class_pd.values()), "--class-pd takes shares from 0 to under 1")


class Acceptance(Claim):
    """A model's proofs of the required rates."""

    @property
    def passed(self) -> bool:
        """Return whether every rate is shown."""
        return self.metrics["passed"]


def accept(card: Card, judgement: Judgement, required: Requirements, data: str) -> Acceptance:
    """Return whether a model's scores prove the required rates. Raise `InputError` if it was trained on the data."""
    judged, notices = judgement.judged, judgement.caveats()
    if seen := [judged.names[at] for at in np.flatnonzero(judgement.seen).tolist()]:
        cause = f"can prove nothing, since {card.id} or a parent was trained on {len(seen)} of its inputs"
        raise InputError(f"{cause}: {some(seen, 3)}", data)
    pd, pfa, classes = proofs(judged, ~judgement.repeated, required.pd, required.pfa, required.class_pd)
    lines = {"Threats found": pd} | {f"{name} found": proof for name, proof in classes.items() if proof != pd}
    passed = all(proof.passed for proof in (pd, pfa, *classes.values()))
    metrics = {
        "passed": passed,
        "model": {"id": card.id, "simulated": card.simulated},
        "threshold": judged.threshold,
        "pd": pd.bounds,
        "pfa": pfa.bounds,
        "proofs": to_plain({"pd": pd, "pfa": pfa, "classes": classes}),
        "inconclusive": int(judged.inconclusive.sum()),
        "repeated": int(judgement.repeated.sum()),
        "simulated_inputs": int(judgement.simulated.sum()),
    }
    if metrics["inconclusive"]:
        notices.append(
            f"{metrics['inconclusive']} inconclusive inputs count as misses, or as threat-free ones stopped."
        )
    if metrics["repeated"]:
        notices.append(f"{metrics['repeated']} inputs are copies of others, and do not count again.")
    table: list[Sequence[object]] = [("Rate", "Seen", "95% bound", "Required", "Result")]
    for title, proof in (lines | {"Threat-free stopped": pfa}).items():
        low, high = map(percent, proof.bounds)
        bound, things = (f"under {high}", "threat-free inputs") if proof is pfa else (f"over {low}", "threats")
        result = "shown" if proof.passed else "not met" if proof.more_needed is None else "not shown"
        table.append((title, f"{proof.hits} of {proof.trials}", bound, percent(proof.required), result))
        if proof.more_needed:
            notices.append(f"{title}: at this rate, the proof needs {proof.more_needed:,} more {things}.")
        elif not proof.passed:
            notices.append(f"{title}: the rate itself falls short, so more {things} at this rate cannot prove it.")
    return Acceptance(metrics, table, notices, judgement.omissions)
