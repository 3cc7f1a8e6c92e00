"""From a lane's name to its Screener, imported only when it is needed; and any lane's finding in words."""

from importlib import import_module
from typing import Any

from rayscreen.body.geometry import ZONE_NAMES
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.models.folder import ModelFolder
from rayscreen.results import BoxFinding, CarrierFinding, Finding, ZoneFinding
from rayscreen.screener import Screener

_SCREENERS = {"body": "BodyScreener", "baggage": "BaggageScreener", "carrier": "CarrierScreener"}
LANES = tuple(_SCREENERS)


def load(model: storage.Location, *, scanner: Any = None, **options: Any) -> Screener:
    """Open a model folder. The options are `threshold`, `allow_simulated` and, for body scans, `scanner`."""
    return screener_for(ModelFolder.open(model), scanner, **options)


def screener_for(folder: ModelFolder, scanner: Any = None, **options: Any) -> Screener:
    lane = folder.card.lane
    if lane not in _SCREENERS:
        raise InputError(f"is a model of the {lane} lane, which this version does not have", folder.url)
    if scanner:
        options["scanner"] = scanner
        folder.require_lane("body", "--scanner")
    return getattr(import_module(f"rayscreen.{lane}.screener"), _SCREENERS[lane])(folder, **options)


def describe(finding: Finding) -> str:
    if isinstance(finding, ZoneFinding):
        return f"zone {finding.zone} ({ZONE_NAMES[finding.zone - 1]}) {finding.score:.2f}"
    assert isinstance(finding, BoxFinding)
    text = f"{finding.label} {finding.score:.2f} at {list(map(round, finding.box))}"
    if not isinstance(finding, CarrierFinding):
        return text
    if finding.person_box:
        return f"{text} carried by the person at {list(map(round, finding.person_box))}"
    return f"{text} with no carrier"
