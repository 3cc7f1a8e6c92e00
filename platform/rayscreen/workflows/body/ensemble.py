"""Exporting the RaadNet ensemble, in 8-bit integers where that costs next to nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rayscreen.body.raadnet.config import Architecture
from rayscreen.body.raadnet.inputs import slots, zone_inputs
from rayscreen.body.raadnet.network import Ensemble
from rayscreen.body.zones.store import CropStore
from rayscreen.evaluation.metrics import calibrated, log_loss
from rayscreen.models.export import export
from rayscreen.models.folder import Calibration, Part
from rayscreen.models.quantize import MOST_LOG_LOSS_ADDED, quantized
from rayscreen.models.runtime import Network
from rayscreen.workflows.batches import run_each

# The stem's first block stays exact: it is no faster in 8 bits, and what is rounded there shifts every score.
_ROUNDED = ("blocks.1", "blocks.2", "first", "second")
_RANGED, _COMPARED = 12, 300  # scans that set the 8-bit ranges, and scans that test them


@dataclass(frozen=True)
class OutOfFold:
    """The training scans, each as the one network that never saw it scores it."""

    store: CropStore
    ids: Sequence[str]
    folds: np.ndarray  # (scans,)
    truth: np.ndarray  # (scans, 17)
    logits: np.ndarray  # likewise


def exported(ensemble: Ensemble, architecture: Architecture, scans: OutOfFold) -> Part:
    crops = scans.store.read(scans.ids[int(scans.truth.sum(axis=1).argmax())])  # so that high scores are checked too
    return export(ensemble, [zone_inputs(crops, which) for which in slots(architecture)])


def cheaper(exact: Part, architecture: Architecture, scans: OutOfFold, calibration: Calibration) -> tuple[Part, dict]:
    """The part to keep, and what its card says of that."""
    zones, store = slots(architecture), scans.store
    spread = [np.unique(np.linspace(0, len(scans.ids) - 1, count).astype(int)) for count in (_RANGED, _COMPARED)]
    examples = [
        zone_inputs(crops, zones[zone])
        for at in spread[0]
        for crops in [store.read(scans.ids[at])]
        for zone in (scans.truth[at].argmax(), at % len(zones))  # with a threat, where the scan has one
    ]
    graph, compared = quantized(exact.graph, examples, _ROUNDED), spread[1]

    def start() -> partial:
        return partial(_logits, Network(graph), store, zones)

    rounded = list(run_each("Checking 8-bit scores", start, [(scans.ids[at], scans.folds[at]) for at in compared], 200))
    before, after = (
        log_loss(scans.truth[compared], calibrated(logits, calibration))
        for logits in (scans.logits[compared], np.array(rounded))
    )
    kept = after - before < MOST_LOG_LOSS_ADDED
    return replace(exact, graph=graph) if kept else exact, {"int8": kept, "log_loss_added_by_int8": after - before}


def _logits(network: Network, store: CropStore, zones: np.ndarray, scan: tuple[str, int]) -> np.ndarray:
    crops, fold = store.read(scan[0]), scan[1]
    return np.array([network(*zone_inputs(crops, which))[0][fold, 0] for which in zones])
