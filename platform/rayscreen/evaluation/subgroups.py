"""The subgroups that a user's own column divides a data set into."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rayscreen.errors import some
from rayscreen.io import tables

MOST_VALUES = 20  # of a column that is not numbers
_MOST_NUMBERS = 8  # that are subgroups as they stand
_NOT_GIVEN = "not given"


def by_columns(
    traits: Sequence[Mapping[str, str]], measure: Callable[[np.ndarray], dict[str, Any]]
) -> tuple[dict[str, dict[str, dict[str, Any]]], list[str]]:
    """Return what `measure` gives for the mask of each value of each column, and a notice of any column left out.

    `traits` has each item's cells by column. A column with one value says nothing, and is left out in silence.
    """
    figures, skipped = {}, []
    for column in dict.fromkeys(name for cells in traits for name in cells):
        values = np.array(levels([cells.get(column, "") for cells in traits]))
        if len(names := sorted(set(values.tolist()))) > MOST_VALUES:
            skipped.append(column)
        elif len(names) > 1:
            figures[column] = {name: measure(values == name) for name in names}
    notice = f"Results are not broken down by {some(skipped)}, with over {MOST_VALUES} values."
    return figures, [notice] if skipped else []


def levels(cells: Sequence[str]) -> list[str]:
    """Return each cell's subgroup. Case is ignored, and a column of many different numbers is binned by quartile."""
    try:
        numbers = {cell: tables.number(cell) for cell in set(cells) - {""}}
    except ValueError:
        numbers = {}
    if len(numbers) > _MOST_NUMBERS and all(map(math.isfinite, numbers.values())):
        ranked = np.sort([numbers[cell] for cell in cells if cell])
        edges = np.quantile(ranked, [0.25, 0.5, 0.75])
        quarter = np.searchsorted(edges, ranked)
        names = {at: f"{ranked[quarter == at][0]:g} to {ranked[quarter == at][-1]:g}" for at in set(quarter)}
        return [names[np.searchsorted(edges, numbers[cell])] if cell else _NOT_GIVEN for cell in cells]
    spelling = {"": _NOT_GIVEN}
    return [spelling.setdefault(cell.casefold(), cell) for cell in cells]
