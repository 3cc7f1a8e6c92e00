"""YAML files, read within limits, and configs read from them."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import yaml

from rayscreen.config import override
from rayscreen.errors import InputError, errors_for_path, require
from rayscreen.io import storage

MAX_FILE_BYTES = 2**16
MAX_VALUES = 100_000


def read_yaml(url: str, repeated_keys: bool = False) -> Any:
    """Return what a YAML file holds."""
    with errors_for_path(url):
        return parse_yaml(storage.read_text(url, MAX_FILE_BYTES), repeated_keys)


def parse_yaml(text: str, repeated_keys: bool = False) -> Any:
    """Return what YAML text holds. Two equal keys, of which the later would win in silence, are refused by default."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a page
    try:
        for node in _nodes(yaml.compose(text, yaml.SafeLoader)):
            if isinstance(node, yaml.MappingNode) and not repeated_keys:
                keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
                for key, count in keys.items():
                    require(count == 1, f"has the key {key:.60} twice")
        return yaml.safe_load(text)
    except InputError:
        raise
    except Exception as error:  # beside its own, PyYAML lets through those of a bad date, number or tag
        for mark in (getattr(error, "context_mark", None), getattr(error, "problem_mark", None)):
            if mark and "rtsp" in text.lower():  # The line that PyYAML would quote may hold a camera's password.
                mark.buffer = None
        raise InputError(f"is not valid YAML: {' '.join(str(error).split())}") from None


def _nodes(root: Any) -> Iterator[yaml.Node]:
    """Yield every node with aliases expanded, up to a limit, since a few aliases can stand for billions of values."""
    nodes = [root]
    for node in nodes:
        yield node
        if isinstance(node, yaml.CollectionNode):
            nodes += chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        require(len(nodes) <= MAX_VALUES, f"has over {MAX_VALUES:,} values, counting those that its aliases repeat")


def read_config[T](defaults: T, url: str | None) -> T:
    """Return `defaults` with the changes that a YAML or JSON file makes, if one is named."""
    if url is None:
        return defaults
    with errors_for_path(url):
        changes = read_yaml(url)
        return defaults if changes is None else override(defaults, changes)
