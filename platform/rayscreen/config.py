"""Configs as frozen dataclasses: to and from plain values, and with checked changes."""

import dataclasses
import difflib
import hashlib
import json
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, get_args

import cattrs

from rayscreen.errors import InputError

_converter = cattrs.Converter(detailed_validation=False)


@_converter.register_structure_hook
def _whole_number(value: Any, _: type) -> int:
    if isinstance(value, bool) or float(value) != int(value):
        raise ValueError(f"{value!r} is not a whole number")
    return int(value)


@_converter.register_structure_hook
def _yes_or_no(value: Any, _: type) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{value!r} is not true or false")
    return value


@_converter.register_structure_hook
def _text(value: Any, _: type) -> str:
    if value is None or isinstance(value, list | dict):
        raise ValueError(f"{value!r} is not text")
    return str(value)


def _names(value: Any, _: type) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(map(str, value))  # not one name for each letter


_converter.register_structure_hook_func(lambda kind: kind == tuple[str, ...], _names)


def to_plain(value: object) -> Any:
    """Convert a dataclass, or any value that holds some, to plain values that JSON can store."""
    return _converter.unstructure(value)


def from_plain[T](plain: Any, kind: type[T]) -> T:
    """Build a value of the type `kind` from plain values."""
    return _converter.structure(plain, kind)


def fingerprint(value: object) -> str:
    """Return a hash of a value's plain form, as 16 hexadecimal digits."""
    return hashlib.sha256(json.dumps(to_plain(value), sort_keys=True).encode()).hexdigest()[:16]


def nested(*changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return several sets of changes as one, in which a key such as `a.b` becomes `b` under `a`. The later ones win."""
    merged: dict[str, Any] = {}
    for key, value in chain.from_iterable(change.items() for change in changes):
        outer, dot, inner = str(key).partition(".")
        new = nested({inner: value}) if dot else value
        earlier = merged.get(outer)
        merged[outer] = nested(earlier, new) if isinstance(earlier, Mapping) and isinstance(new, Mapping) else new
    return merged


def flattened(changes: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every value of a nested mapping, each after its dotted key."""
    for key, value in changes.items():
        yield from flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]


def override(config: Any, changes: Any, prefix: str = "") -> Any:
    """Return a copy of a dataclass with the nested `changes` made. Raise `InputError` for a bad key or value."""
    if not isinstance(changes, Mapping):
        raise InputError(f"{prefix.rstrip('.') or 'a config'} must hold `key: value` lines")
    kinds = {field.name: field.type for field in dataclasses.fields(config)}
    values = {}
    for key, value in changes.items():
        if key not in kinds:
            paths = dict(reversed(list(_keys(config, prefix))))
            nearest = difflib.get_close_matches(str(key).lower(), paths, n=1)
            hint = f"did you mean {paths[nearest[0]]}?" if nearest else f"the keys are {', '.join(kinds)}"
            if nearest and paths[nearest[0]] != prefix + nearest[0]:
                hint += f" That is `{nearest[0]}:`, indented under `{paths[nearest[0]].split('.')[-2]}:`."
            raise InputError(f"unknown key {prefix}{key}; {hint}")
        if dataclasses.is_dataclass(kinds[key]):
            values[key] = override(getattr(config, key), value, f"{prefix}{key}.")
            continue
        try:
            values[key] = _converter.structure(value, kinds[key])  # type: ignore[arg-type]
        except Exception:  # cattrs raises the bare class for a wrong literal
            choices = [choice for choice in get_args(kinds[key]) if isinstance(choice, str)]
            hint = f"; it is one of {', '.join(choices)}" if choices else ""
            raise InputError(f"{prefix}{key} cannot be {value!r:.60}{hint}") from None
    return dataclasses.replace(config, **values)


def _keys(config: Any, prefix: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the dotted path of every key in a config. A config's own keys come before nested ones."""
    values = {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
    yield from ((name, prefix + name) for name in values)
    for name, value in values.items():
        if dataclasses.is_dataclass(value):
            yield from _keys(value, f"{prefix}{name}.")
