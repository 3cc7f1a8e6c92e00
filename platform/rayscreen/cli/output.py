"""Printing. Users' text is never taken for markup, and its control characters are shown, not obeyed."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

if TYPE_CHECKING:
    from rayscreen.results import Result
    from rayscreen.workflows.labelled import Omissions

DONE, NOTHING_DONE, SOME_REJECTED = 0, 2, 3

Json = Annotated[bool, Parameter(name="--json", help="Print JSON, and nothing else, on standard output.")]


def _printable(text: object) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def say(text: str) -> None:
    print(_printable(text), flush=True)


def warn(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box, console, table, text

    grid = table.Table(*header, box=box.SIMPLE_HEAD)
    for row in rows:
        grid.add_row(*(text.Text(_printable(cell)) for cell in row))
    console.Console().print(grid)


def print_metrics(metrics: dict[str, Any], title: str) -> None:
    names = {
        "log_loss": "log-loss",
        "constant_log_loss": "log-loss of a constant",
        "pd": "passengers with threats stopped (pd)",
        "pfa": "threat-free passengers stopped (pfa)",
        "f1": "zone F1",
        "zone_pd": "threat zones found",
        "zone_pfa": "clear zones alarmed",
        "threshold": "threshold",
    }
    rows = [(name, "n/a" if metrics[key] is None else f"{metrics[key]:.4f}") for key, name in names.items()]
    print_table((title, ""), [*rows, ("scans", metrics["scans"]), ("inconclusive", metrics["inconclusive"])])


def print_result(result: "Result") -> None:
    from rayscreen.body.geometry import ZONE_NAMES

    zones = ", ".join(f"zone {it.zone} ({ZONE_NAMES[it.zone - 1]}) {it.score:.2f}" for it in result.findings)
    say(f"{result.decision:<13} {result.input}  {zones or result.reason or ''}".rstrip())


def account_for(omissions: "Omissions") -> int:
    """List what was left out, and give the exit status."""
    for line in omissions.lines():
        warn(line)
    return SOME_REJECTED if omissions.rejected else DONE
