"""`train raadnet`: folds, their fits, calibration, the threshold and the exported ensemble."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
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
from rayscreen.errors import InputError, require
from rayscreen.evaluation.calibration import fit_calibration
from rayscreen.evaluation.evidence import counts_as_evidence
from rayscreen.evaluation.folds import assign_folds, drawn
from rayscreen.evaluation.metrics import calibrated
from rayscreen.evaluation.summary import Summary
from rayscreen.io import storage
from rayscreen.lanes.body.labelled import clear_prefix, require_labels
from rayscreen.lanes.body.labels import ZoneTable, person_digest
from rayscreen.lanes.body.measures import measure
from rayscreen.lanes.body.metrics import ScoredZones, headlines
from rayscreen.lanes.body.pose import coco, estimator
from rayscreen.lanes.body.pose.estimator import Refine
from rayscreen.lanes.body.preprocess import Preparation, update_store
from rayscreen.lanes.body.raadnet.config import NETWORK_KEYS, PRESETS, RaadNetConfig
from rayscreen.lanes.body.raadnet.data import Stored, TrainingScan, groups_of, require_same_views, with_threats
from rayscreen.lanes.body.raadnet.export import OutOfFold, export_ensemble, operating_point, quantize_with_fallback
from rayscreen.lanes.body.raadnet.features import FeatureWriter, record
from rayscreen.lanes.body.raadnet.inputs import PART, slots, zone_inputs
from rayscreen.lanes.body.raadnet.network import Ensemble
from rayscreen.lanes.body.raadnet.novelty import Novelty, fit_for_folds, stored_descriptors
from rayscreen.lanes.body.raadnet.stem import Stem
from rayscreen.lanes.body.raadnet.task import FastTask, PaperTask, ZoneTask
from rayscreen.lanes.body.screener import BodyScreener, ZoneThreat
from rayscreen.lanes.body.vpose.inputs import PART as REFINER
from rayscreen.lanes.body.zones.store import CropStore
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
    clear: Sequence[str] = ()
    refine: Refine | None = None
    pose: str | None = None
    vpose: str | None = None
    scanner: str | None = None
    from_: str | None = None

    lane, method, presets, parts = (
        "body",
        "raadnet",
        PRESETS,
        (estimator.PART, estimator.LOWERED, coco.PART, REFINER, PART),
    )

    def configure(self) -> RaadNetConfig:
        """Return the config. Fine-tuning keeps the parent's stem and width, unless the settings name others."""
        self.parent, inherited = self.run.starting_point(self.from_), {}
        if self.parent and self.parent.card.method == self.method:
            inherited = {key: getattr(self.parent.config(RaadNetConfig), key) for key in ("backbone", "width")}
        settings = self.run.configure({name: replace(preset, **inherited) for name, preset in self.presets.items()})
        self.require_same_network(settings, NETWORK_KEYS)
        return settings

    def read_data(self) -> str:
        if storage.exists(url := storage.join(self.run.out, _OUT_OF_FOLD)) and not is_zone_scores(url):
            raise InputError("is not a model's scores, and would be lost; move it, or use another folder", url)
        table = require_labels(self.data, self.labels)
        self._stem = Stem.pretrained(self.config.backbone)
        stored = self._labelled_crops()
        (labelled, self.omissions), self._store = stored.labelled(table), stored.store
        self._clear, self.reads = list[TrainingScan](), [self._store.file(labelled[0].entry.id)]
        for number, folder in enumerate(self.clear, start=1):
            scans, omissions = self._clear_crops(folder, f"clear{number}").threat_free(clear_prefix(number))
            self._clear, self.omissions = self._clear + scans, self.omissions + omissions
            self.reads.append(scans[0].store.file(scans[0].entry.id))
        self._scans = scans = labelled + self._clear
        require_same_views(scans)
        self._views, self._truth = scans[0].entry.views, np.array([scan.labels for scan in scans])
        self._groups, self._grouped_by_build = groups_of(scans, self.config)
        self._fold_of = _folds(self._truth, self._groups, self.config, self.run.exhaustive_split)
        digests, parent = [scan.entry.digest for scan in scans], [self.parent.card.id] if self.parent else []
        return config.fingerprint([digests, self._truth.tolist(), self._groups.tolist(), *parent])

    def _labelled_crops(self) -> Stored:
        preparation = Preparation(self.refine, self.pose, self.vpose, self.scanner)
        if not CropStore.is_at(self.data):
            return self._preprocessed(self.data, self.run.work("crops"), preparation)
        if preparation not in (Preparation(), Preparation("ransac")):
            raise InputError(
                "is already preprocessed, so --pose, --vpose, --refine and --scanner cannot apply", self.data
            )
        return Stored.open(self.data)

    def _clear_crops(self, folder: str, name: str) -> Stored:
        """Return a folder of threat-free scans, cut as the labelled ones are."""
        settings = self._store.settings
        if not CropStore.is_at(folder):
            alike = Preparation(settings.refine, self._store.pose_model().url, scanner=settings.scanner)
            return self._preprocessed(folder, self.run.work(name), alike)
        if not (stored := Stored.open(folder)).store.settings.cut_like(settings):
            raise InputError(f"was cut with another pose model or refinement than {self.data}", folder)
        return stored

    def _preprocessed(self, folder: str, work: str, preparation: Preparation) -> Stored:
        done = update_store(folder, None, work, preparation, True, self.run.executor)
        return Stored(folder, done.store, sorted(done.entries, key=lambda entry: entry.id), done.skipped)

    def fits(self) -> list[Fit]:
        settings, (scans, fold_of) = self.config, self._with_projected()
        truth, held_out = np.array([scan.labels for scan in scans]), [fold_of == at for at in range(settings.folds)]
        tasks: list[ZoneTask]
        if settings.architecture == "paper":
            tasks = [PaperTask(settings, truth, held, scans, self._stem.state_dict()) for held in held_out]
        else:
            self._feature_files = self._cache_features(scans)
            tasks = [FastTask(settings, truth, held, self._feature_files, self._views) for held in held_out]
        weights = tensors_of(self.parent.part(PART)) if self.parent else {}
        for fold, task in enumerate(tasks):
            task.projected = len(scans) - len(self._scans)
            if self.parent:
                task.start = task.member(weights, fold % self.parent.config(RaadNetConfig).folds)
        self._tasks = tasks
        return [Fit(task, settings.schedule, self.run.checkpoints(f"fold{fold}")) for fold, task in enumerate(tasks)]

    def _with_projected(self) -> tuple[list[TrainingScan], np.ndarray]:
        """Return the scans and then their projected copies, and the fold of each. A copy is in its original's."""
        if not (self._clear and (settings := self.config.projection).copies):
            return self._scans, self._fold_of
        copies = with_threats(self._clear, settings, self.run.work("projected"), self.run.executor)
        folds = np.repeat(self._fold_of[-len(self._clear) :], settings.copies)
        return [*self._scans, *chain.from_iterable(copies)], np.concatenate([self._fold_of, folds])

    def _cache_features(self, scans: Sequence[TrainingScan]) -> list[str]:
        """Run the frozen stem over every scan's crops, and return the file of each scan's features."""
        example = zone_inputs(scans[0].read(), slots("fast", self._views)[0])[:1]
        graph = export(self._stem, [example], {"pixels": (1,)}, ["features"]).graph
        folder = self.run.work("features", config.fingerprint([self.config.backbone, self._store.settings]))
        wanted = [(scan, storage.join(folder, scan.entry.digest)) for scan in scans]
        start = partial(FeatureWriter, graph)
        return list(self.run.executor.map("Extracting features", start, wanted, reads=self.reads))

    def export(self, outcomes: list[Checkpoint]) -> tuple[Card, dict[str, Part]]:
        settings, truth, logits = self.config, self._truth, np.empty_like(self._truth)
        for task, outcome in zip(self._tasks, outcomes):
            logits[task.validated] = outcome.predictions.reshape(-1, truth.shape[1])
        members = self._tasks[0].members(self._stem, [outcome.weights for outcome in outcomes])
        if self._clear and settings.novelty and settings.architecture == "fast":
            novelties, unusual = self._novelties()
            members[0].novelties.extend(novelties)
            logits = np.maximum(logits, unusual)
        held_out, exact = OutOfFold(self._scans, self._fold_of, truth, logits), logits
        part, precision = export_ensemble(Ensemble(members), settings.architecture, held_out), dict[str, Any]()
        if settings.int8:
            part, logits, precision = quantize_with_fallback(
                part, self._stem, settings.architecture, held_out, self.run.executor
            )
        runtime, scored = self._calibrated(logits)
        names = [scan.name for scan in self._scans]
        ZoneTable(dict(zip(names, scored.probabilities))).write(storage.join(self.run.out, _OUT_OF_FOLD))
        card = self.card(
            outcomes,
            all(scan.entry.simulated for scan in self._scans),
            self._description_of_data(),
            metrics=scored.metrics(),
            preprocessing=config.to_plain(self._store.settings) | {"views": self._views} | precision,
            calibration=runtime.calibration,
            operating_point=runtime.operating_point,
            gpu=None if logits is exact else self._calibrated(exact)[0],
        )
        parts = self._store.pose_model().parts() | {PART: part}
        if self._views.posture == "up":
            parts.pop(estimator.LOWERED, None)
        return self._with_envelope(card, parts, scored), parts

    def _novelties(self) -> tuple[list[Novelty], np.ndarray]:
        """Return each fold's anomaly score, and their out-of-fold logits."""
        files, read = self._feature_files[: len(self._scans)], partial(stored_descriptors, record("fast", self._views))
        descriptors = np.stack(list(self.run.executor.map("Describing zones", lambda: read, files)))
        return fit_for_folds(descriptors, ~self._truth.any(axis=1), self._fold_of, self.config.novelty)

    def _calibrated(self, logits: np.ndarray) -> tuple[Runtime, ScoredZones]:
        """Return the calibration and the operating point for one runtime's out-of-fold logits, and its results.

        The probabilities are those for the labelled scans' share of threats, however many threat-free ones are added.
        """
        truth, entries = self._truth, [scan.entry for scan in self._scans]
        calibration, labelled = fit_calibration(truth.ravel(), logits.ravel()), truth[: len(truth) - len(self._clear)]
        diluted = math.log(np.sum(truth == 0) / max(np.sum(labelled == 0), 1))
        calibration = replace(calibration, intercept=calibration.intercept + diluted)
        probabilities = calibrated(logits, calibration)
        point = operating_point(truth, probabilities, self.config.false_alarm_rate)
        scored = ScoredZones(truth > 0, probabilities, np.ones(len(truth), bool), point.threshold)
        trained = self.inherited_digests()
        real = counts_as_evidence([entry.simulated for entry in entries], [entry.digest for entry in entries], trained)
        return Runtime(calibration, scored.scores(real).validated(point)), scored

    def _with_envelope(self, card: Card, parts: dict[str, Part], scored: ScoredZones) -> Card:
        """Return the card with the training scans' limits and baseline. A spoilt threat goes to its held-out fold."""
        scans, folds, executor = self._scans, self._fold_of, self.run.executor
        sample = drawn([scans], _NUM_ENVELOPE_SCANS)
        readings = executor.map("Measuring scans", lambda: _readings, sample, reads=self.reads)
        good = [(found, bool(scan.labels.any())) for found, scan in zip(readings, sample, strict=True)]
        threats = [
            ZoneThreat(scans[at].store, scans[at].entry.id, zone, slice(folds[at], folds[at] + 1))
            for at, zone in scored.found_threats()
        ]
        screener = BodyScreener(ModelFolder.write(self.run.work("draft"), card, parts), allow_unproven=True)
        envelope, scores = fit_envelope(screener, good, threats, executor), scored.scores(np.ones(len(scans), bool))
        baseline = fit_baseline(Envelope(screener.measures, envelope), good, scores)
        return replace(card, envelope=envelope, baseline=baseline)

    def _description_of_data(self) -> TrainingData:
        people = [scan.person for scan in self._scans]
        return {
            "scans": len(self._scans),
            "people": None if None in people else int(self._groups.max()) + 1,
            "grouped_by_build": self._grouped_by_build,
            "digests": sorted({scan.entry.digest for scan in self._scans}),
            "person_digests": sorted({person_digest(person) for person in people if person is not None}),
            "folds": dict(zip((scan.name for scan in self._scans), self._fold_of.tolist())),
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
        if self._clear:
            notices.append("They count the threat-free scans, which lowers the log-loss, and no projected threat.")
        if self._store.settings.keypoints:
            notices.append("These crops were cut by a table of keypoints. New scans will be cut by the pose network.")
        return Summary(headlines(card.metrics), notices)


def _readings(scan: TrainingScan) -> Readings:
    return measure(scan.read(), scan.entry.from_volume)


def _folds(truth: np.ndarray, groups: np.ndarray, settings: RaadNetConfig, exhaustive: bool) -> np.ndarray:
    people = groups.max() + 1
    require(people >= settings.folds, f"{settings.folds} folds need usable scans of as many people, not {people}")
    require(0 < truth.sum() < truth.size, "the labels must have zones with threats and zones without")
    return assign_folds(truth, groups, settings.folds, settings.schedule.seed, exhaustive)
