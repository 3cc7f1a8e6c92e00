"""Frozen dataclasses from a preset, then a YAML or JSON file, then flags."""

import dataclasses
import difflib
import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypeVar, get_args

import cattrs
import yaml

from rayscreen.io import storage
from rayscreen.io.errors import InputError, blaming

T = TypeVar("T")

MAX_FILE_BYTES = 2**16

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


def _names(value: Any, _: type) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(map(str, value))  # not one name for each letter


_converter.register_structure_hook_func(lambda kind: kind == tuple[str, ...], _names)


def to_plain(value: object) -> Any:
    return _converter.unstructure(value)


def from_plain(plain: Any, kind: type[T]) -> T:
    return _converter.structure(plain, kind)


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(to_plain(value), sort_keys=True).encode()).hexdigest()[:16]


def override(config: Any, changes: Any, prefix: str = "") -> Any:
    """A copy of a dataclass with the nested `changes` made. A bad key or value is named."""
    if not isinstance(changes, Mapping):
        raise InputError(f"{prefix.rstrip('.') or 'a config'} must hold `key: value` lines")
    kinds = {field.name: field.type for field in dataclasses.fields(config)}
    values = {}
    for key, value in changes.items():
        if key not in kinds:
            nearest = difflib.get_close_matches(str(key), kinds, n=1)
            hint = f"did you mean {prefix}{nearest[0]}?" if nearest else f"the keys are {', '.join(kinds)}"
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


def read_yaml(url: str) -> Any:
    try:
        return yaml.safe_load(storage.read_text(url, MAX_FILE_BYTES))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"is not valid YAML: {' '.join(str(error).split())}", url) from None


def from_file(defaults: T, url: str | None) -> T:
    if url is None:
        return defaults
    with blaming(url):
        return override(defaults, read_yaml(url))


def require(holds: bool, message: str) -> None:
    if not holds:
        raise InputError(message)
