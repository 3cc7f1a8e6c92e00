"""From a lane's name to its Screener, imported only when it is needed."""

from importlib import import_module
from typing import Any, Protocol

from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.models.folder import ModelFolder
from rayscreen.results import Result

_SCREENERS = {"body": ("rayscreen.body.screener", "BodyScreener")}


class Screener(Protocol):
    model: ModelFolder
    threshold: float

    def screen(self, source: Any) -> Result: ...


def open_model(url: storage.Location, lane: str) -> ModelFolder:
    model = ModelFolder.open(url)
    if model.card.lane != lane:
        raise InputError(f"is a model of the {model.card.lane} lane, not of the {lane} lane", model.url)
    return model


def load(model: storage.Location, **options: Any) -> Screener:
    """Open a model folder. The options are `threshold`, `allow_simulated` and, for body scans, `scanner`."""
    folder = ModelFolder.open(model)
    if folder.card.lane not in _SCREENERS:
        raise InputError(f"is a model of the {folder.card.lane} lane, which this version does not have", folder.url)
    module, name = _SCREENERS[folder.card.lane]
    return getattr(import_module(module), name)(folder, **options)
