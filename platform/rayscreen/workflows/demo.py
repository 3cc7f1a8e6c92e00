"""`demo`: the whole body lane on simulated scans."""

import tempfile
from dataclasses import dataclass

from rayscreen.body.scans.discovery import find_data_set
from rayscreen.body.simulator.scans import Simulation
from rayscreen.config import require
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.lanes import load
from rayscreen.models.folder import CARD, ModelFolder
from rayscreen.results import Result
from rayscreen.workflows.body.preprocess import preprocess
from rayscreen.workflows.body.simulate import simulate_body
from rayscreen.workflows.body.train_raadnet import train_raadnet
from rayscreen.workflows.evaluate import evaluate
from rayscreen.workflows.outcomes import REPORT, Evaluation
from rayscreen.workflows.runs import Run

_TRAINING_SEED, _TEST_SEED, _SAMPLE_SEED = 7001, 7002, 7003  # each has people of its own
_SAMPLES = 4


@dataclass(frozen=True)
class Demo:
    model: str
    report: str
    evaluation: Evaluation
    results: list[Result]


def _is_the_demos(model: ModelFolder) -> bool:
    return model.card.simulated and Simulation(_TRAINING_SEED).scan_id(0) in model.card.data.get("folds", ())


def demo(out: str, scans: int, epochs: int) -> Demo:
    """Leaves the model, the report and a few sample scans in `out`; all else is temporary."""
    require(scans >= 12, "--scans must be 12 or more")
    model, samples = storage.join(out, "model"), storage.join(out, "scans")
    if storage.exists(storage.join(model, CARD)) and not _is_the_demos(ModelFolder.open(model)):
        raise InputError("holds a model that the demo did not train; give it another --out", model)
    with tempfile.TemporaryDirectory(prefix="rayscreen-") as scratch:
        raw, crops = storage.join(scratch, "scans"), storage.join(scratch, "crops")
        simulate_body(raw, scans, _TRAINING_SEED)
        preprocess(raw, crops)
        storage.remove(raw)
        train_raadnet(crops, Run(model, epochs=epochs, overwrite=True))
        simulate_body(raw, scans // 3, _TEST_SEED)
        evaluation = evaluate(model, raw, out=out)
    simulate_body(samples, _SAMPLES, _SAMPLE_SEED)
    screener = load(model)
    return Demo(
        model, storage.join(out, REPORT), evaluation, [screener.screen(s.given) for s in find_data_set(samples)]
    )
