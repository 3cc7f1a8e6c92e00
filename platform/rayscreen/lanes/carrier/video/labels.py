"""Timed labels of clips: a table with a row for each time that a firearm is in view."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.io.tables import has_columns, number, read_table, write_table

EVENTS = "events.csv"
_COLUMNS = ("video", "start_s", "end_s")


class Label(NamedTuple):
    """The time for which one firearm is in view, in seconds from the clip's first frame."""

    start_s: float
    end_s: float
    label: str = "firearm"


def labels_file(data: str) -> str | None:
    """Return the table of timed labels that `data` is or holds, or None if there is none."""
    if storage.is_folder(data):
        return url if storage.exists(url := storage.join(data, EVENTS)) else None
    is_table = storage.suffix(data) in (".csv", ".tsv") and storage.exists(data)
    return data if is_table and (storage.name(data) == EVENTS or has_columns(data, _COLUMNS)) else None


def read_labels(url: str) -> dict[str, list[Label]]:
    """Return the labels of each clip that a table names. A row with no times says that its clip has no firearm."""
    labels: dict[str, list[Label]] = {}
    for line, row in read_table(url, _COLUMNS):
        if not row["video"]:
            raise InputError(f"line {line} names no video", url)
        own = labels.setdefault(row["video"], [])
        if row["start_s"] or row["end_s"]:
            start, end = _seconds(row["start_s"]), _seconds(row["end_s"])
            if not 0 <= start <= end < math.inf:
                raise InputError(f"line {line} needs a start and a later end, as seconds or as 1:05.2", url)
            if (label := Label(start, end, row.get("label") or "firearm")) not in own:
                own.append(label)
    return labels


def _seconds(cell: str) -> float:
    """Return a time that is written as seconds, as minutes:seconds or as hours:minutes:seconds, or else NaN."""
    try:
        parts = [number(part) for part in cell.removesuffix("s").split(":")]
    except ValueError:
        return math.nan
    return sum(part * 60**place for place, part in enumerate(reversed(parts))) if len(parts) <= 3 else math.nan


def write_labels(url: str, labels: Mapping[str, Sequence[Label]]) -> None:
    """Write the labels of each clip, and a row with no times for one that has none."""
    rows = (row for name, own in labels.items() for row in [[name, *label] for label in own] or [[name, "", "", ""]])
    write_table(url, (*_COLUMNS, "label"), rows)
