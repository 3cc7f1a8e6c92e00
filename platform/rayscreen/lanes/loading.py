"""From a model folder to its lane and its screener."""

from typing import Any

from rayscreen.artifacts.folder import ModelFolder
from rayscreen.engine.lane import Lane
from rayscreen.errors import InputError, accepted_options
from rayscreen.lanes import LANES
from rayscreen.screening.screener import Screener


def lane_of(model: ModelFolder) -> Lane:
    """Return the lane that a model belongs to."""
    if model.card.lane not in LANES:
        raise InputError(f"is a model of the {model.card.lane} lane, which this version does not have", model.url)
    return LANES[model.card.lane].for_method(model.card.method)


def screener_for(model: ModelFolder, *, scanner: Any = None, explain: bool = False, **common: Any) -> Screener:
    """Return a model's screener. `common` are the options that every `Screener` takes."""
    lane = lane_of(model)
    screener = lane.screener.load()
    own = accepted_options(screener, f"a model of the {lane.name} lane", {"scanner": scanner, "explain": explain})
    return screener(model, **common, **own)
