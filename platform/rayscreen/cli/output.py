"""Printing. Users' text is never taken for markup, and its control characters are shown, not obeyed."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rayscreen.errors import printable

if TYPE_CHECKING:
    from rayscreen.engine.outcomes import Evaluation, Omissions, Trained
    from rayscreen.evaluation.summary import Summary
    from rayscreen.screening.results import Result

DONE, FAILED, NOTHING_DONE, SOME_REJECTED, NOT_ACCEPTED = 0, 1, 2, 3, 4


def say(text: str) -> None:
    """Print a line on standard output."""
    print(printable(text), flush=True)


def warn(text: str) -> None:
    """Print a line on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """Print a value as one line of JSON on standard output."""
    print(json.dumps(value), flush=True)


def report(json: bool, value: object, *lines: str) -> None:
    """Print the value if `json` is set, and else the lines."""
    if json:
        print_json(value)
    else:
        for line in lines:
            say(line)


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a table on standard output."""
    from rich import box, console, table, text

    grid = table.Table(
        *(table.Column(text.Text(printable(name)), overflow="fold") for name in header), box=box.SIMPLE_HEAD
    )
    for row in rows:
        grid.add_row(*(text.Text(printable(cell)) for cell in row))
    console.Console().print(grid)


def print_summary(summary: Summary, json: bool) -> None:
    """Print a summary's figures as a table unless `json` is set, and its notices on standard error."""
    if not json:
        print_table(("Figure", ""), summary.headlines.items())
    for notice in summary.notices:
        warn(notice)


def print_evaluation(evaluation: Evaluation, json: bool) -> int:
    """Print an evaluation and what it left out, and return the exit status."""
    if json:
        print_json(evaluation.to_json())
    print_summary(evaluation.summary, json)
    return account_for(evaluation.omissions)


def print_trained(trained: Trained, out: str, json: bool) -> int:
    """Print a trained model's figures and what was left out of its data, and return the exit status."""
    card, status = trained.model.card, account_for(trained.omissions)
    print_summary(trained.summary, json)
    record = {"out": out, "model": {"id": card.id, "simulated": card.simulated}, **trained.metrics}
    report(json, record, f"Wrote {card.id} to {out}.")
    return status


def result_line(result: Result) -> str:
    """Return one line with a result's decision, input, findings and reason."""
    found = ", ".join(map(str, result.findings))
    return f"{result.decision:<13} {result.input}  {'; '.join(filter(None, [found, result.reason]))}".rstrip()


def account_for(omissions: Omissions) -> int:
    """List what was left out on standard error, and return the exit status."""
    for line in omissions.lines():
        warn(line)
    return SOME_REJECTED if omissions.rejected else DONE
