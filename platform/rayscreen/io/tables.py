"""CSV tables as people and spreadsheets save them."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO

from rayscreen.errors import InputError
from rayscreen.io import storage

MAX_FILE_BYTES = 2**30
MAX_LINE = 2**16
_HEADER_WITHIN_LINES = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def read_table(url: str, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and its trimmed cells, keyed by lower-case column name.

    The header is the first line that names every required column. It also determines the delimiter.
    """
    with (
        storage.reading(url, MAX_FILE_BYTES) as (file, _),
        storage.as_utf8(),
        io.TextIOWrapper(file, "utf-8-sig") as text,
    ):
        lines = _lines(text)
        first = list(itertools.islice(lines, _HEADER_WITHIN_LINES))
        try:
            start, delimiter, names = _find_header(first, required, url)
            reader = csv.reader(itertools.chain(first[start + 1 :], lines), delimiter=delimiter, skipinitialspace=True)
            for row in reader:
                line, cells = start + 1 + reader.line_num, [_from_cell(cell.strip()) for cell in row]
                if any(cells[len(names) :]):
                    raise InputError(f"line {line} has more cells than the header; is a decimal comma unquoted?")
                if any(cells) and [cell.lower() for cell in cells[: len(names)]] != names:
                    yield line, dict(itertools.zip_longest(names, cells[: len(names)], fillvalue=""))
        except csv.Error as error:
            raise InputError(f"is not a CSV table: {error}") from None


def _lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise InputError(f"has a line of over {MAX_LINE:,} characters")
        yield line


def has_columns(url: str, names: Sequence[str]) -> bool:
    """Return whether a file starts with a CSV header that has these columns."""
    try:
        return bool(
            _find_header(storage.read_range(url, 0, 2**14).decode("utf-8-sig", "replace").splitlines(), names, url)
        )
    except InputError, csv.Error:
        return False


def _find_header(lines: list[str], required: Sequence[str], url: str) -> tuple[int, str, list[str]]:
    spaced = {name.replace("_", " "): name for name in required if "_" in name}
    for (index, line), delimiter in itertools.product(enumerate(lines[:_HEADER_WITHIN_LINES]), ",;\t|"):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        written = [cell.strip().lower() for cell in cells]
        names = [spaced.get(name, name) for name in written]
        if all(name.lower() in names for name in required):
            for name, count in Counter(names).items():
                if name and count > 1:
                    raise InputError(f"has {count} columns named {name}", url)
            return index, delimiter, names
    raise InputError(f"has no header line with the columns {', '.join(required)}", url)


def number(cell: str) -> float:
    """Parse a number with a decimal point or comma, a percentage, or a spreadsheet's TRUE or FALSE."""
    if cell.lower() in ("true", "false"):
        return float(cell.lower() == "true")
    return float(cell.removesuffix("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)


def write_table(url: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file, escaping any text that a spreadsheet would run as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_to_cell, row) for row in itertools.chain([header], rows))
    storage.write(url, text.getvalue().encode(errors="replace"))


def write_rows(url: str, rows: Sequence[Mapping[str, object]], first: Sequence[str]) -> None:
    """Write rows by column name. The columns start with `first`, and go on with every other key of any row."""
    header = list(dict.fromkeys(itertools.chain(first, *rows)))
    write_table(url, header, ([row.get(name) for name in header] for row in rows))


def _to_cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula. `_from_cell` takes it off."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
