"""From a lane's name to its Screener, imported only when it is needed."""

from importlib import import_module
from typing import Any

from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.models.folder import ModelFolder
from rayscreen.screener import Screener

_SCREENERS = {"body": "BodyScreener", "baggage": "BaggageScreener", "carrier": "CarrierScreener"}


def load(model: storage.Location, *, scanner: Any = None, **options: Any) -> Screener:
    """Open a model folder. The options are `threshold`, `allow_simulated` and, for body scans, `scanner`."""
    folder = ModelFolder.open(model)
    lane = folder.card.lane
    if lane not in _SCREENERS:
        raise InputError(f"is a model of the {lane} lane, which this version does not have", folder.url)
    if scanner:
        options["scanner"] = scanner
        folder.require_lane("body", "--scanner")
    return getattr(import_module(f"rayscreen.{lane}.screener"), _SCREENERS[lane])(folder, **options)
