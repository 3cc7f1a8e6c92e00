"""`train raadnet`: folds, their fits, calibration, the threshold and the exported ensemble."""

from functools import partial

import numpy as np

from rayscreen import config
from rayscreen.body.labels import ZoneTable
from rayscreen.body.metrics import Scored, headlines
from rayscreen.body.pose import estimator
from rayscreen.body.raadnet.config import PRESETS, RaadNetConfig
from rayscreen.body.raadnet.features import FeatureWriter
from rayscreen.body.raadnet.inputs import PART, slots, zone_inputs
from rayscreen.body.raadnet.network import Ensemble
from rayscreen.body.raadnet.operating import operating_point
from rayscreen.body.raadnet.stem import Stem
from rayscreen.body.raadnet.task import FastTask, PaperTask, ZoneTask
from rayscreen.body.scans.discovery import find_data_set
from rayscreen.body.zones.store import CropStore, Entry
from rayscreen.evaluation.calibration import fit_calibration
from rayscreen.evaluation.folds import assign_folds, link
from rayscreen.evaluation.metrics import calibrated
from rayscreen.evaluation.summary import Summary
from rayscreen.io import storage
from rayscreen.io.errors import InputError, some
from rayscreen.models.export import export
from rayscreen.models.folder import Card
from rayscreen.training.loop import Fit
from rayscreen.workflows.batches import run_each
from rayscreen.workflows.body.labelled import match_labels, require_labels, with_failures
from rayscreen.workflows.body.preprocess import Preparation, update_store
from rayscreen.workflows.outcomes import Trained
from rayscreen.workflows.runs import Run

_OUT_OF_FOLD = "out_of_fold.csv"


def train_raadnet(data: str, run: Run, *, labels: str | None = None, preparation: Preparation | None = None) -> Trained:
    """`data` is a crop store, or a folder of scans that is first preprocessed as `preparation` says."""
    settings = run.configure(PRESETS)
    run.check_folder()
    table = require_labels(data, labels)
    stem = Stem.pretrained(settings.backbone)
    store, found = _crops(data, run, preparation)
    entries, table, omissions = match_labels(found, table, data)
    omissions = with_failures(omissions, found)
    entries = [entry for entry in entries if entry.status == "usable"]
    if not entries:
        raise InputError(f"has no usable scan: {some(omissions.lines(), 3)}", data)

    truth = np.array([table.values[entry.id] for entry in entries])
    people = [table.people.get(entry.id, entry) for entry in entries]
    groups = link(people, [entry.digest for entry in entries])
    fold_of = _folds(truth, groups, settings)
    fingerprint = config.fingerprint([[entry.digest for entry in entries], truth.tolist(), groups.tolist()])
    run.claim(settings, fingerprint)

    tasks = _tasks(settings, truth, fold_of, store, entries, stem, run)
    outcomes = run.fit([Fit(task, settings.schedule, run.checkpoints(f"fold{n}")) for n, task in enumerate(tasks)])

    logits = np.empty_like(truth)
    for task, outcome in zip(tasks, outcomes):
        logits[task.held_out] = outcome.predictions.reshape(-1, truth.shape[1])
    calibration = fit_calibration(truth.ravel(), logits.ravel())
    probabilities = calibrated(logits, calibration)
    point = operating_point(truth, probabilities, settings.false_alarm_rate)
    ids = [entry.id for entry in entries]
    ZoneTable(dict(zip(ids, probabilities))).write(storage.join(run.out, _OUT_OF_FOLD))

    ensemble = Ensemble(tasks[0].members(stem, [outcome.weights for outcome in outcomes]))
    crops = store.read(ids[int(truth.sum(axis=1).argmax())])  # one with threats, so that high scores are checked too
    examples = [zone_inputs(crops, which) for which in slots(settings.architecture)]
    card = Card(
        lane="body",
        method="raadnet",
        simulated=all(entry.simulated for entry in entries),
        config=config.to_plain(settings),
        data={
            "scans": len(ids),
            "people": int(groups.max()) + 1 if all(scan in table.people for scan in ids) else None,
            "fingerprint": fingerprint,
            "folds": dict(zip(ids, fold_of.tolist())),
        },
        metrics=Scored(truth > 0, probabilities, np.ones(len(ids), bool), point.threshold).metrics(),
        history=[outcome.history for outcome in outcomes],
        preprocessing=config.to_plain(store.settings),
        calibration=calibration,
        operating_point=point,
    )
    parts = {estimator.PART: store.pose_model().part(estimator.PART), PART: export(ensemble, examples)}
    notices = [f"These figures are out of fold{', on simulated scans' * card.simulated}."]
    if card.data["people"] is None:
        notices.append("Some labels name no Person, so one person may be in several folds and flatter these figures.")
    return Trained(run.finish(card, parts), Summary(headlines(card.metrics), notices), omissions)


def _crops(data: str, run: Run, preparation: Preparation | None) -> tuple[CropStore, list[Entry]]:
    if not CropStore.is_at(data):
        done = update_store(find_data_set(data), None, run.work("crops"), preparation, overwrite=True)
        return done.store, sorted(done.entries, key=lambda entry: entry.id)
    if preparation not in (None, Preparation()):
        raise InputError("is already preprocessed, so --pose, --refine and --scanner cannot apply", data)
    store = CropStore.open(data)
    return store, store.whole_entries()


def _folds(truth: np.ndarray, groups: np.ndarray, settings: RaadNetConfig) -> np.ndarray:
    people = groups.max() + 1
    config.require(
        people >= settings.folds, f"{settings.folds} folds need usable scans of as many people, not {people}"
    )
    config.require(0 < truth.sum() < truth.size, "the labels must have zones with threats and zones without")
    return assign_folds(truth, groups, settings.folds, settings.schedule.seed)


def _tasks(
    settings: RaadNetConfig,
    truth: np.ndarray,
    fold_of: np.ndarray,
    store: CropStore,
    entries: list[Entry],
    stem: Stem,
    run: Run,
) -> list[ZoneTask]:
    held_out, ids = [fold_of == fold for fold in range(settings.folds)], [entry.id for entry in entries]
    if settings.architecture == "paper":
        return [PaperTask(settings, truth, held, store, ids, stem.state_dict()) for held in held_out]
    graph = export(stem, [zone_inputs(store.read(ids[0]), slots("fast")[0])[:1]]).graph
    folder = run.work("features", config.fingerprint([settings.backbone, store.settings]))
    wanted = [(entry.id, storage.join(folder, entry.digest)) for entry in entries]
    files = list(run_each("Extracting features", partial(FeatureWriter, graph, store), wanted))
    return [FastTask(settings, truth, held, files) for held in held_out]
