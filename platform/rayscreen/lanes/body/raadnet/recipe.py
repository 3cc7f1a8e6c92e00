"""`train raadnet`: folds, their fits, calibration, the threshold and the exported ensemble."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rayscreen import config
from rayscreen.artifacts.card import Card, Runtime, TrainingData
from rayscreen.artifacts.device import tensors_of
from rayscreen.artifacts.export import export
from rayscreen.artifacts.folder import ModelFolder, Part
from rayscreen.engine.recipe import Recipe
from rayscreen.engine.recognising import is_zone_scores
from rayscreen.engine.trials import fit_envelope
from rayscreen.errors import InputError, Problem, require, some
from rayscreen.evaluation.calibration import fit_calibration
from rayscreen.evaluation.evidence import counts_as_evidence
from rayscreen.evaluation.folds import assign_folds, drawn, link
from rayscreen.evaluation.metrics import calibrated
from rayscreen.evaluation.summary import Summary
from rayscreen.io import storage
from rayscreen.lanes.body import builds
from rayscreen.lanes.body.labelled import match_labels, require_labels, with_entries
from rayscreen.lanes.body.labels import ZoneTable, person_digest
from rayscreen.lanes.body.measures import measure
from rayscreen.lanes.body.metrics import ScoredZones, headlines
from rayscreen.lanes.body.pose import coco, estimator
from rayscreen.lanes.body.pose.estimator import Refine
from rayscreen.lanes.body.preprocess import Preparation, update_store
from rayscreen.lanes.body.raadnet.config import NETWORK_KEYS, PRESETS, RaadNetConfig
from rayscreen.lanes.body.raadnet.export import OutOfFold, export_ensemble, operating_point, quantize_with_fallback
from rayscreen.lanes.body.raadnet.features import FeatureWriter
from rayscreen.lanes.body.raadnet.inputs import PART, slots, zone_inputs
from rayscreen.lanes.body.raadnet.network import Ensemble
from rayscreen.lanes.body.raadnet.stem import Stem
from rayscreen.lanes.body.raadnet.task import FastTask, PaperTask, ZoneTask
from rayscreen.lanes.body.screener import BodyScreener, ZoneThreat
from rayscreen.lanes.body.vpose.inputs import PART as REFINER
from rayscreen.lanes.body.zones.store import CropStore, Entry
from rayscreen.screening.baseline import fit_baseline
from rayscreen.screening.envelope import Envelope, Readings
from rayscreen.training.checkpoints import Checkpoint
from rayscreen.training.trainer import Fit

_OUT_OF_FOLD = "out_of_fold.csv"
_NUM_ENVELOPE_SCANS = 2000


@dataclass(kw_only=True)
class RaadNetRecipe(Recipe[RaadNetConfig]):
    """Trains one network for each fold, on a crop store or on scans that it first preprocesses."""

    labels: str | None = None
    refine: Refine | None = None
    pose: str | None = None
    vpose: str | None = None
    scanner: str | None = None
    from_: str | None = None

    lane, method, presets, parts = "body", "raadnet", PRESETS, (estimator.PART, coco.PART, REFINER, PART)

    def configure(self) -> RaadNetConfig:
        settings, self.parent = super().configure(), self.run.starting_point(self.from_)
        self.require_same_network(settings, NETWORK_KEYS)
        return settings

    def read_data(self) -> str:
        if storage.exists(url := storage.join(self.run.out, _OUT_OF_FOLD)) and not is_zone_scores(url):
            raise InputError("is not a model's scores, and would be lost; move it, or use another folder", url)
        table = require_labels(self.data, self.labels)
        self._stem = Stem.pretrained(self.config.backbone)
        self._store, found, skipped = self._crops()
        entries, self._table, omissions = match_labels(found, table, self.data)
        self.omissions = with_entries(replace(omissions, skipped=skipped), found)
        self._entries = entries = [entry for entry in entries if entry.status == "usable"]
        if not entries:
            raise InputError(f"has no usable scan: {some(self.omissions.lines(), 3)}", self.data)
        self._ids, self.reads = [entry.id for entry in entries], [self._store.file(entries[0].id)]
        self._truth = np.array([self._table.values[scan] for scan in self._ids])
        self._groups, self._grouped_by_build = _groups(entries, self._table, self.config)
        self._fold_of = _folds(self._truth, self._groups, self.config, self.run.exhaustive_split)
        digests, parent = [entry.digest for entry in entries], [self.parent.card.id] if self.parent else []
        return config.fingerprint([digests, self._truth.tolist(), self._groups.tolist(), *parent])

    def _crops(self) -> tuple[CropStore, list[Entry], list[Problem]]:
        preparation = Preparation(self.refine, self.pose, self.vpose, self.scanner)
        if not CropStore.is_at(self.data):
            done = update_store(self.data, None, self.run.work("crops"), preparation, True, self.run.executor)
            return done.store, sorted(done.entries, key=lambda entry: entry.id), done.skipped
        if preparation not in (Preparation(), Preparation("ransac")):
            raise InputError(
                "is already preprocessed, so --pose, --vpose, --refine and --scanner cannot apply", self.data
            )
        store = CropStore.open(self.data)
        return store, store.whole_entries(), []

    def fits(self) -> list[Fit]:
        settings, held_out = self.config, [self._fold_of == fold for fold in range(self.config.folds)]
        tasks: list[ZoneTask]
        if settings.architecture == "paper":
            stem = self._stem.state_dict()
            tasks = [PaperTask(settings, self._truth, held, self._store, self._ids, stem) for held in held_out]
        else:
            files = self._cache_features()
            tasks = [FastTask(settings, self._truth, held, files) for held in held_out]
        if self.parent:
            weights = tensors_of(self.parent.part(PART))
            for fold, task in enumerate(tasks):
                task.start = task.member(weights, fold % self.parent.config(RaadNetConfig).folds)
        self._tasks = tasks
        return [Fit(task, settings.schedule, self.run.checkpoints(f"fold{fold}")) for fold, task in enumerate(tasks)]

    def _cache_features(self) -> list[str]:
        """Run the frozen stem over every scan's crops, and return the file of each scan's features."""
        example = zone_inputs(self._store.read(self._ids[0]), slots("fast")[0])[:1]
        graph = export(self._stem, [example], {"pixels": (1,)}, ["features"]).graph
        folder = self.run.work("features", config.fingerprint([self.config.backbone, self._store.settings]))
        wanted = [(entry.id, storage.join(folder, entry.digest)) for entry in self._entries]
        start = partial(FeatureWriter, graph, self._store)
        return list(self.run.executor.map("Extracting features", start, wanted, reads=self.reads))

    def export(self, outcomes: list[Checkpoint]) -> tuple[Card, dict[str, Part]]:
        settings, truth, logits = self.config, self._truth, np.empty_like(self._truth)
        for task, outcome in zip(self._tasks, outcomes):
            logits[task.held_out] = outcome.predictions.reshape(-1, truth.shape[1])
        ensemble = Ensemble(self._tasks[0].members(self._stem, [outcome.weights for outcome in outcomes]))
        scans = OutOfFold(self._store, self._ids, self._fold_of, truth, logits)
        part, precision = export_ensemble(ensemble, settings.architecture, scans), dict[str, Any]()
        exact = logits
        if settings.int8:
            part, logits, precision = quantize_with_fallback(part, settings.architecture, scans, self.run.executor)
        runtime, scored = self._calibrated(logits)
        ZoneTable(dict(zip(self._ids, scored.probabilities))).write(storage.join(self.run.out, _OUT_OF_FOLD))
        card = self.card(
            outcomes,
            all(entry.simulated for entry in self._entries),
            self._description_of_data(),
            metrics=scored.metrics(),
            preprocessing=config.to_plain(self._store.settings) | precision,
            calibration=runtime.calibration,
            operating_point=runtime.operating_point,
            gpu=None if logits is exact else self._calibrated(exact)[0],
        )
        parts = self._store.pose_model().parts() | {PART: part}
        return self._with_envelope(card, parts, scored), parts

    def _calibrated(self, logits: np.ndarray) -> tuple[Runtime, ScoredZones]:
        """Return the calibration and the operating point for one runtime's out-of-fold logits, and its results."""
        truth, entries = self._truth, self._entries
        calibration = fit_calibration(truth.ravel(), logits.ravel())
        probabilities = calibrated(logits, calibration)
        point = operating_point(truth, probabilities, self.config.false_alarm_rate)
        scored = ScoredZones(truth > 0, probabilities, np.ones(len(truth), bool), point.threshold)
        trained = self.inherited_digests()
        real = counts_as_evidence([entry.simulated for entry in entries], [entry.digest for entry in entries], trained)
        return Runtime(calibration, scored.scores(real).validated(point)), scored

    def _with_envelope(self, card: Card, parts: dict[str, Part], scored: ScoredZones) -> Card:
        """Return the card with the training scans' limits and baseline. A spoilt threat goes to its held-out fold."""
        store, executor = self._store, self.run.executor
        sample = drawn([self._entries], _NUM_ENVELOPE_SCANS)
        readings = executor.map("Measuring scans", lambda: partial(_readings, store), sample, reads=self.reads)
        good = [
            (found, bool(self._table.values[entry.id].any())) for found, entry in zip(readings, sample, strict=True)
        ]
        threats = [
            ZoneThreat(store, self._ids[at], zone, slice(self._fold_of[at], self._fold_of[at] + 1))
            for at, zone in scored.found_threats()
        ]
        screener = BodyScreener(ModelFolder.write(self.run.work("draft"), card, parts), allow_unproven=True)
        envelope, scores = fit_envelope(screener, good, threats, executor), scored.scores(np.ones(len(self._ids), bool))
        baseline = fit_baseline(Envelope(screener.measures, envelope), good, scores)
        return replace(card, envelope=envelope, baseline=baseline)

    def _description_of_data(self) -> TrainingData:
        people = [self._table.people.get(scan) for scan in self._ids]
        return {
            "scans": len(self._ids),
            "people": None if None in people else int(self._groups.max()) + 1,
            "grouped_by_build": self._grouped_by_build,
            "digests": sorted({entry.digest for entry in self._entries}),
            "person_digests": sorted({person_digest(person) for person in people if person is not None}),
            "folds": dict(zip(self._ids, self._fold_of.tolist())),
        }

    def summarise(self, card: Card) -> Summary:
        notices = [f"These figures are out of fold{', on simulated scans' if card.simulated else ''}."]
        if card.data["people"] is None:
            how = "one person may be in several folds"
            if self._grouped_by_build:
                how = "those scans were grouped by body measurements"
            notices.append(f"Some labels name no Person, so {how}. People on both sides would flatter these figures.")
        earlier = self.parent.card.data if self.parent else TrainingData()
        seen = {*earlier.get("person_digests", ()), *earlier.get("digests", ())}
        if seen.intersection([*card.data["person_digests"], *card.data["digests"]]):
            notices.append(
                "The model that this began from had seen some of these people, which flatters these figures."
            )
        if self._store.settings.keypoints:
            notices.append("These crops were cut by a table of keypoints. New scans will be cut by the pose network.")
        return Summary(headlines(card.metrics), notices)


def _readings(store: CropStore, entry: Entry) -> Readings:
    return measure(store.read(entry.id), entry.from_volume)


def _groups(entries: list[Entry], table: ZoneTable, settings: RaadNetConfig) -> tuple[np.ndarray, bool]:
    """Return each scan's group, whose scans must share a fold, and whether the grouping used body measurements."""
    people: list[Hashable] = [table.people.get(entry.id, entry) for entry in entries]
    unnamed = [at for at, entry in enumerate(entries) if entry.id not in table.people]
    if settings.group_by_build and unnamed:
        largest = len(entries) / len(unnamed) / (2 * settings.folds)
        for at, group in zip(unnamed, builds.group(np.array([entries[at].build_mm for at in unnamed]), largest)):
            people[at] = group
    return link(people, [entry.digest for entry in entries]), bool(settings.group_by_build and unnamed)


def _folds(truth: np.ndarray, groups: np.ndarray, settings: RaadNetConfig, exhaustive: bool) -> np.ndarray:
    people = groups.max() + 1
    require(people >= settings.folds, f"{settings.folds} folds need usable scans of as many people, not {people}")
    require(0 < truth.sum() < truth.size, "the labels must have zones with threats and zones without")
    return assign_folds(truth, groups, settings.folds, settings.schedule.seed, exhaustive)
