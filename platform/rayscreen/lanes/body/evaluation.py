"""Evaluates a body model, or a table of zone probabilities from any source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rayscreen.artifacts.card import Card
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.engine.calibration import Recalibrated, Target
from rayscreen.engine.executor import Executor
from rayscreen.engine.judging import Judgement
from rayscreen.engine.outcomes import Evaluation, Omissions
from rayscreen.engine.reporting import claim_report, write_report
from rayscreen.engine.trials import under_spoiling
from rayscreen.errors import InputError, some
from rayscreen.evaluation.evidence import counts_as_evidence, first_copies
from rayscreen.evaluation.folds import link
from rayscreen.evaluation.judged import Judged
from rayscreen.evaluation.subgroups import by_columns
from rayscreen.evaluation.summary import Summary, provenance
from rayscreen.io import storage
from rayscreen.io.groups import model_labelled_notices
from rayscreen.lanes.body import measures
from rayscreen.lanes.body.cases import cases, picture_of
from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.labelled import clear_prefix, match_labels, require_labels, threat_free_labels
from rayscreen.lanes.body.labels import ZoneTable, not_clear, person_digest, read_labels, read_probabilities
from rayscreen.lanes.body.metrics import ScoredZones, headlines
from rayscreen.lanes.body.scans.discovery import ScanPath, find_data_set
from rayscreen.lanes.body.screener import BodyScreener, Segmented, ZoneThreat
from rayscreen.lanes.body.subgroups import by_size, of_subgroup, with_intervals
from rayscreen.lanes.body.zones.store import CropStore, Entry, Settings
from rayscreen.screening.envelope import Envelope, Readings
from rayscreen.screening.results import Result

_PREDICTIONS = "predictions.csv"
_TREATMENT = "Inconclusive scans enter no rate. Those with no scores enter the log-loss with the training prior."


@dataclass(frozen=True)
class Measured:
    """A model's scores for a labelled data set."""

    ids: list[str]
    table: ZoneTable
    scored: ScoredZones
    simulated: np.ndarray  # a mask over the scans, like those below
    truths: list[str | None]  # each scan's URL if it may have a simulator's ground-truth file, or else None
    seen: np.ndarray  # The model was trained on it, under any name.
    repeated: np.ndarray
    is_evidence: np.ndarray
    readings: list[tuple[Readings, bool]]  # of each scan that has scores, with whether it holds a threat
    sources: Sequence[CropStore | str]  # where each can be read again
    omissions: Omissions

    @property
    def judged(self) -> Judged:
        """Return the scores of whole passengers."""
        return self.scored.judged(self.ids, _people(self.ids, self.table))

    def people_seen(self, card: Card) -> int:
        """Return how many of the people have the name of someone in a model's training data."""
        people = {person_digest(self.table.people[scan]) for scan in self.ids if scan in self.table.people}
        return len(people.intersection(card.data["person_digests"]))

    def threats(self, scored: ScoredZones) -> list[ZoneThreat]:
        """Return the threats that were found, to be spoilt."""
        return [ZoneThreat(self.sources[at], self.ids[at], zone) for at, zone in scored.found_threats()]


class _Screened(NamedTuple):
    """One labelled scan, with what came of it."""

    id: str
    result: Result
    readings: Readings | None
    digest: str
    source: CropStore | str
    url: str  # where a simulator's ground truth may lie, or empty


def _screen_folder(
    screener: BodyScreener, data: str, table: ZoneTable | None, executor: Executor
) -> tuple[list[_Screened], ZoneTable, Omissions]:
    """Screen the scans or the crop store that a table labels, or with no table all of them as threat-free."""

    def matched[Item: (Entry, ScanPath)](items: Sequence[Item]) -> tuple[list[Item], ZoneTable, Omissions]:
        return match_labels(items, table or threat_free_labels(data, [item.id for item in items]), data)

    if CropStore.is_at(data):
        store = _matching_store(data, screener)
        entries, labels, omissions = matched(store.whole_entries())
        # Remote sources are left out, because the user did not name their hosts.
        done = [
            _Screened(entry.id, *outcome, entry.digest, store, entry.source if storage.is_local(entry.source) else "")
            for outcome, entry in zip(_classify_each(screener, store, entries, executor), entries, strict=True)
        ]
        return done, labels, omissions
    scans, skipped = find_data_set(data)
    scans, labels, omissions = matched(sorted(scans, key=lambda scan: scan.id))
    work, reads = partial(_screen_one, screener), [screener.model.card_url, *(scan.url for scan in scans)]
    done = list(executor.map("Screening", lambda: work, scans, reads=reads, gpu=screener.gpu))
    return done, labels, replace(omissions, skipped=skipped)


def measure(
    screener: BodyScreener, data: str, labels: str | None, executor: Executor, clear: Sequence[str] = ()
) -> Measured:
    """Screen labelled scans or a crop store, and any threat-free ones, and return the scores beside the labels."""
    model, (done, table, omissions) = (
        screener.model,
        _screen_folder(screener, data, require_labels(data, labels), executor),
    )
    for number, folder in enumerate(clear, start=1):
        (more, own, left_out), prefix = _screen_folder(screener, folder, None, executor), clear_prefix(number)
        done, omissions = done + [scan._replace(id=prefix + scan.id) for scan in more], omissions + left_out
        for joined, added in zip(vars(table).values(), vars(own).values()):
            joined.update({prefix + scan: value for scan, value in added.items()})
    ids, results, readings, digests, sources, urls = (list(column) for column in zip(*done))
    omissions = omissions.with_failures(
        (result.input, result.reason, result.rejected) for result in results if result.decision == "inconclusive"
    )
    scored = ScoredZones(
        np.array([table.values[scan] for scan in ids]) > 0,
        np.array([result.zones or (screener.point.prior,) * len(ZONES) for result in results]),
        np.array([result.decision != "inconclusive" for result in results]),
        screener.threshold,
        screener.point.class_thresholds,
    )
    trained = {*model.card.data["folds"], *model.card.data["digests"]}
    seen = np.array([not trained.isdisjoint(names) for names in zip(ids, digests)])
    truths = [url if url and result.simulated_input else None for url, result in zip(urls, results)]
    simulated = [result.simulated_input for result in results]
    good = [
        (found, bool(labels.any()))
        for found, labels, result in zip(readings, scored.labels, results)
        if found and result.zones
    ]
    real = counts_as_evidence(simulated, digests, trained)
    repeated = ~first_copies(digests)
    return Measured(ids, table, scored, np.array(simulated), truths, seen, repeated, real, good, sources, omissions)


def _screen_one(screener: BodyScreener, scan: ScanPath) -> _Screened:
    (item,) = screener.segment([scan.url])
    readings, digest = (None, "") if isinstance(item, Result) else (item.readings, item.crops.digest())
    return _Screened(
        scan.id, replace(screener.classify([item])[0], input=scan.given), readings, digest, scan.url, scan.url
    )


def _people(ids: list[str], table: ZoneTable) -> np.ndarray:
    return link([table.people.get(scan, at) for at, scan in enumerate(ids)])


def _by_person(scored: ScoredZones, ids: list[str], table: ZoneTable) -> tuple[dict[str, Any], list[str]]:
    """Return the metrics with confidence intervals over people and subgroup breakdowns, and notices about them."""
    people = _people(ids, table)
    traits = [table.traits.get(scan, {}) for scan in ids]
    groups, skipped = by_columns(traits, partial(of_subgroup, scored, people))
    notices = [f"The ranges are 95% intervals over {people.max() + 1} people."]
    if not all(scan in table.people for scan in ids):
        notices = ["The ranges are 95% intervals. They are too narrow if scans that name no Person share people."]
    return with_intervals(scored, people) | {"groups": groups}, notices + skipped + model_labelled_notices(
        traits, "scans"
    )


def evaluate(
    model: ModelFolder,
    data: str,
    executor: Executor,
    *,
    out: str | None = None,
    overwrite: bool = False,
    threshold: float | None = None,
    labels: str | None = None,
    clear: Sequence[str] = (),
    scanner: str | None = None,
) -> Evaluation:
    """Measure a body model on labelled scans or a crop store."""
    if scanner and CropStore.is_at(data):
        raise InputError("is already preprocessed, so --scanner cannot apply", data)
    screener = BodyScreener(model, threshold=threshold, allow_unproven=True, scanner=scanner)
    with claim_report(out, [_PREDICTIONS], overwrite):
        measured = measure(screener, data, labels, executor, clear)
        evaluation = _evaluation(model.card, measured)
        if out:
            evaluation.metrics["spoiling"] = under_spoiling(screener, measured.threats(measured.scored), executor)
            from rayscreen.lanes.body.report import sections  # Matplotlib takes a second to import.

            shown = sections(model.card, measured.scored, evaluation.metrics)
            write_report(
                out, evaluation, f"Body screening with {model.card.id}", shown, _TREATMENT, measured.judged, picture_of
            )
            scored = measured.scored
            rows = np.where(scored.screened[:, None], scored.probabilities, not_clear(scored.threshold))
            ZoneTable(dict(zip(measured.ids, rows))).write(storage.join(out, _PREDICTIONS))
    return evaluation


def _evaluation(card: Card, measured: Measured) -> Evaluation:
    metrics, notices = _by_person(measured.scored, measured.ids, measured.table)
    metrics |= {
        "model": {"id": card.id, "simulated": card.simulated},
        "sizes": by_size(measured.scored, measured.truths, measured.judged.groups),
        "simulated_scans": int(measured.simulated.sum()),
        "seen_in_training": int(measured.seen.sum()),
        "people_seen_in_training": measured.people_seen(card),
    }
    notices = provenance(card, metrics, "scans") + notices + _shared_people(metrics["people_seen_in_training"])
    scored, ids = measured.scored, measured.ids
    tables = partial(scored.rows, ids), partial(cases, scored, ids, measured.table)
    return Evaluation(metrics, Summary(headlines(metrics), notices), measured.omissions, *tables)


def _shared_people(count: int) -> list[str]:
    notice = f"{count} of these people have the name of someone in the training data, which flatters the model."
    return [notice] if count else []


def judge(
    screener: BodyScreener, data: str, executor: Executor, *, labels: str | None = None, clear: Sequence[str] = ()
) -> Judgement:
    """Return a body model's scores on labelled scans or a crop store, for comparing or accepting it."""
    measured = measure(screener, data, labels, executor, clear)
    notices = _shared_people(measured.people_seen(screener.model.card))
    notices += model_labelled_notices((measured.table.traits.get(scan, {}) for scan in measured.ids), "scans")
    return Judgement(measured.judged, measured.seen, measured.repeated, measured.simulated, measured.omissions, notices)


def calibrate(
    screener: BodyScreener,
    data: str,
    target: Target,
    executor: Executor,
    *,
    labels: str | None = None,
    clear: Sequence[str] = (),
) -> Recalibrated:
    """Return the threshold that meets a target for whole passengers."""
    earlier = screener.envelope
    screener.envelope = Envelope({}, {})  # It is set anew, so every scan with scores counts.
    measured = measure(screener, data, labels, executor, clear)
    scored, good = measured.scored, measured.readings
    scores = scored.scores(measured.is_evidence)
    chosen = target.choose(scores, scored.class_scores, "passengers with threats", "threat-free passengers")
    scored = replace(scored, threshold=chosen.threshold, class_thresholds=chosen.class_thresholds)
    return Recalibrated(
        chosen,
        scored.scores(measured.is_evidence),
        metrics := scored.metrics(),
        headlines(metrics),
        int(measured.seen.sum()),
        measured.omissions,
        good,
        measured.threats(scored),
        outside=float(np.mean([earlier.reason(readings) is not None for readings, _ in good])),
    )


def _matching_store(data: str, screener: BodyScreener) -> CropStore:
    store, trained = CropStore.open(data), screener.model.preprocessing(Settings)
    if not store.settings.cut_like(trained):
        raise InputError(
            "was cut with another pose model or refinement than this model uses; evaluate on the scans, "
            f"or preprocess them with --pose MODEL --refine {trained.refine}",
            data,
        )
    return store


def _classify_each(
    screener: BodyScreener, store: CropStore, entries: list[Entry], executor: Executor
) -> Iterator[tuple[Result, Readings | None]]:
    def classify(entry: Entry) -> tuple[Result, Readings | None]:
        if entry.reason:
            rejected = entry.status == "rejected"
            return screener.result(
                entry.source, inconclusive_reason=entry.reason, rejected=rejected, simulated_input=entry.simulated
            ), None
        readings = measures.measure(crops := store.read(entry.id), entry.from_volume)
        return screener.classify([Segmented(entry.source, crops, entry.simulated, readings)])[0], readings

    return executor.map(
        "Screening",
        lambda: classify,
        entries,
        reads=[screener.model.card_url, store.file(entries[0].id)],
        gpu=screener.gpu,
    )


def score_zones(truth: str, predictions: str, threshold: float) -> Evaluation:
    """Measure a table of zone probabilities against a label file."""
    labels = read_labels(truth)
    predicted = read_probabilities(predictions).named_as(labels.values).values
    if missing := sorted(labels.values.keys() - predicted.keys()):
        raise InputError(f"has no predictions for {len(missing)} labelled scans: {some(missing)}", predictions)
    ids = sorted(labels.values)
    scored = ScoredZones(
        np.array([labels.values[scan] for scan in ids]) > 0,
        np.array([predicted[scan] for scan in ids]),
        np.ones(len(ids), bool),
        threshold,
    )
    metrics, notices = _by_person(scored, ids, labels)
    unlabelled = sorted(predicted.keys() - labels.values.keys())
    summary, rows = Summary(headlines(metrics), notices), partial(scored.rows, ids)
    return Evaluation(metrics, summary, Omissions(unlabelled=unlabelled), rows, partial(cases, scored, ids, labels))
