"""The values that `tune` tries for each config key."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np

from rayscreen.errors import InputError, require

_RANGES = ("uniform", "loguniform", "randint")
_KINDS = ("choice", *_RANGES)
_DEFAULT_TRIALS, _MOST_TRIALS = 8, 10_000


class SearchSpace:
    """For each config key, a list of values or a range such as `{loguniform: [0.0001, 0.01]}`."""

    def __init__(self, described: Any) -> None:
        require(isinstance(described, Mapping) and bool(described), "a search space holds `key: [values]` lines")
        self._keys = {key: (kind, values) for key, kind, values in _entries(described, "")}

    def extremes(self) -> Iterator[dict[str, Any]]:
        """Yield changes that each set one key to a listed value or to an end of its range, to check them early."""
        return ({key: value} for key, (_, values) in self._keys.items() for value in values)

    def trials(self, count: int | None) -> list[dict[str, Any]]:
        """Return each trial's changes: every combination of a space of lists, or a sample with a fixed seed."""
        require(count is None or 1 <= count <= _MOST_TRIALS, f"--trials must be 1 to {_MOST_TRIALS:,}")
        rng, lists = np.random.default_rng(0), [values for kind, values in self._keys.values() if kind == "choice"]
        if len(lists) == len(self._keys) and math.prod(map(len, lists)) <= _MOST_TRIALS:
            grid = [dict(zip(self._keys, values)) for values in product(*lists)]
            return [grid[at] for at in sorted(rng.permutation(len(grid))[:count])]
        return [{key: _draw(*entry, rng) for key, entry in self._keys.items()} for _ in range(count or _DEFAULT_TRIALS)]


def _entries(described: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str, list[Any]]]:
    for name, value in described.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and not (len(value) == 1 and next(iter(value)) in _KINDS):
            yield from _entries(value, f"{key}.")
            continue
        kind, values = next(iter(value.items())) if isinstance(value, Mapping) else ("choice", value)
        values = values if isinstance(values, list) else [values]
        require(bool(values), f"{key} has no value to try")
        yield key, kind, values if kind == "choice" else _ends(key, kind, values)


def _ends(key: str, kind: str, values: list[Any]) -> list[Any]:
    try:
        low, high = map(float, values)  # YAML takes 1e-4 for text.
    except TypeError, ValueError:
        raise InputError(f"{key}: {kind} takes two numbers, the lowest and the highest") from None
    require((0 if kind == "loguniform" else -math.inf) < low <= high < math.inf, f"{key}: {kind} cannot be {values}")
    return [round(low), round(high)] if kind == "randint" else [low, high]


def _draw(kind: str, values: list[Any], rng: np.random.Generator) -> Any:
    if kind == "choice":
        return values[rng.integers(len(values))]
    if kind == "randint":
        return int(rng.integers(values[0], values[1], endpoint=True))
    drawn = np.exp(rng.uniform(*np.log(values))) if kind == "loguniform" else rng.uniform(*values)
    return min(max(float(f"{drawn:.4g}"), values[0]), values[1])
