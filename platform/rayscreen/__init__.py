"""Train, evaluate and run security-screening threat detectors on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rayscreen.body.scans.readers import read_scan
    from rayscreen.body.segmentation import segment
    from rayscreen.io.errors import InputError, Outage
    from rayscreen.lanes import load

__all__ = ["InputError", "Outage", "load", "read_scan", "segment"]

_HOMES = {
    "InputError": "io.errors",
    "Outage": "io.errors",
    "load": "lanes",
    "read_scan": "body.scans.readers",
    "segment": "body.segmentation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
