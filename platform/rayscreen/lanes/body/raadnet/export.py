"""Exporting the RaadNet ensemble, in 8-bit integers where that costs next to nothing, and setting its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rayscreen.artifacts.card import OperatingPoint
from rayscreen.artifacts.export import export
from rayscreen.artifacts.folder import Part
from rayscreen.artifacts.quantize import MOST_LOG_LOSS_ADDED, quantized
from rayscreen.artifacts.runtime import Network, with_graph
from rayscreen.engine.executor import Executor
from rayscreen.evaluation.calibration import can_measure, fit_calibration, threshold_for
from rayscreen.evaluation.metrics import calibrated, log_loss
from rayscreen.lanes.body.raadnet.config import Architecture
from rayscreen.lanes.body.raadnet.data import TrainingScan
from rayscreen.lanes.body.raadnet.inputs import slots, zone_inputs
from rayscreen.lanes.body.raadnet.network import Ensemble
from rayscreen.lanes.body.raadnet.stem import Stem
from rayscreen.lanes.body.screener import THREAT

_INT8_HEAD_MODULES = {"fast": ("first", "second"), "paper": ()}
_NUM_CALIBRATION_SCANS = 12  # which set the 8-bit ranges
MAX_THRESHOLD = 0.5  # what is more likely a threat than not alarms, whatever that costs


@dataclass(frozen=True)
class OutOfFold:
    """The training scans with their out-of-fold logits, each from the one network that was not trained on it."""

    scans: Sequence[TrainingScan]
    folds: np.ndarray  # (scans,)
    truth: np.ndarray  # (scans, 17)
    logits: np.ndarray  # likewise


def export_ensemble(ensemble: Ensemble, architecture: Architecture, held_out: OutOfFold) -> Part:
    """Return the ensemble as a part of a model folder, in float32."""
    crops = held_out.scans[int(held_out.truth.sum(axis=1).argmax())].read()  # so that high scores are checked too
    examples = [zone_inputs(crops, which) for which in slots(architecture, crops.views)]
    return export(ensemble, examples, dict.fromkeys(("pixels", "masks", "rcv"), ()), ["logits"])


def quantize_with_fallback(
    part: Part, stem: Stem, architecture: Architecture, held_out: OutOfFold, executor: Executor
) -> tuple[Part, np.ndarray, dict[str, Any]]:
    """Return the ensemble in 8-bit integers, or unchanged if that would add too much log-loss.

    Also return the chosen graph's out-of-fold logits, and a record of the choice for the model's card. Quantisation
    shifts all logits a little, so the calibration and the threshold must come from the graph that will screen.
    """
    scans, truth = held_out.scans, held_out.truth
    zones = slots(architecture, scans[0].entry.views)
    # Threats give the largest activations, and ranges from other zones would clip them.
    strongest = np.argsort(-held_out.logits.max(axis=1))[:_NUM_CALIBRATION_SCANS]
    examples = [zone_inputs(scans[at].read(), zones[held_out.logits[at].argmax()]) for at in strongest]
    int8_graph = quantized(part.graph, examples, stem.int8_modules + _INT8_HEAD_MODULES[architecture])
    items = list(zip(scans, held_out.folds))
    scored = executor.map("Checking 8-bit scores", lambda: partial(_logits, Network(int8_graph), zones), items)
    int8_logits = np.array(list(scored), float)
    before, after = (
        log_loss(truth, calibrated(logits, fit_calibration(truth.ravel(), logits.ravel())))
        for logits in (held_out.logits, int8_logits)
    )
    record = {"int8": after - before < MOST_LOG_LOSS_ADDED, "log_loss_added_by_int8": after - before}
    return (with_graph(part, int8_graph), int8_logits, record) if record["int8"] else (part, held_out.logits, record)


def _logits(network: Network, zones: np.ndarray, item: tuple[TrainingScan, int]) -> np.ndarray:
    crops, fold = item[0].read(), item[1]
    return np.array([network(*zone_inputs(crops, which))[0][fold, 0] for which in zones])


def operating_point(labels: np.ndarray, probabilities: np.ndarray, false_alarm_rate: float) -> OperatingPoint:
    """Return the operating point that meets a false-alarm rate for passengers, with a threshold of at most 0.5.

    `labels` and `probabilities` are (scans, 17). A passenger is stopped when any zone reaches the threshold.
    """
    clear = ~labels.any(axis=1)
    if can_measure(false_alarm_rate, clear.sum()):
        scores, who = probabilities[clear].max(axis=1), f"{clear.sum()} threat-free passengers"
    else:
        scores, who = ((probabilities * (1 - labels)).max(axis=1), f"{len(labels)} passengers, for a threat-free zone")
    threshold = min(threshold_for(scores, false_alarm_rate), MAX_THRESHOLD)
    aim = f"out-of-fold predictions stop at most {100 * false_alarm_rate:g}% of {who}"
    rule = (
        f"the lowest at which {aim}" if threshold < MAX_THRESHOLD else f"the highest allowed; only above it would {aim}"
    )
    return OperatingPoint(threshold, rule, (THREAT,), float(labels.mean()))
