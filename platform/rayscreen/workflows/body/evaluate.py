"""Measuring a body model, or anyone's zone probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rayscreen.body.labels import ZoneTable, read_labels, read_probabilities
from rayscreen.body.metrics import Scored, headlines
from rayscreen.body.scans.discovery import find_data_set
from rayscreen.body.screener import BodyScreener, Segmented
from rayscreen.body.zones.store import CropStore, Entry
from rayscreen.evaluation.summary import Summary, provenance
from rayscreen.io import storage
from rayscreen.io.errors import InputError, Problem, some
from rayscreen.models.folder import ModelFolder
from rayscreen.results import Result
from rayscreen.workflows.batches import run_each
from rayscreen.workflows.body.labelled import match_labels, require_labels
from rayscreen.workflows.body.screen import probabilities, screen_each
from rayscreen.workflows.outcomes import Evaluation, Omissions

_TREATMENT = "Inconclusive scans enter the log-loss with the training prior for every zone, and enter no rate."


@dataclass(frozen=True)
class Measured:
    ids: list[str]
    scored: Scored
    simulated: int
    omissions: Omissions


def measure(
    model: ModelFolder, data: str, labels: str | None, threshold: float | None, scanner: str | None
) -> Measured:
    """`data` is scans or a crop store."""
    screener = BodyScreener(model, threshold=threshold, allow_simulated=True, scanner=scanner)
    table = require_labels(data, labels)
    if CropStore.is_at(data):
        store = _matching_store(data, screener, scanner)
        entries, table, omissions = match_labels(store.whole_entries(), table, data)
        ids, results = [entry.id for entry in entries], list(_classify_each(screener, store, entries))
    else:
        scans, table, omissions = match_labels(sorted(find_data_set(data), key=lambda scan: scan.id), table, data)
        ids, results = [scan.id for scan in scans], list(screen_each(screener, scans))

    failed = [(result.rejected, Problem(result.input, result.reason or "")) for result in results if not result.zones]
    omissions = replace(
        omissions,
        rejected=[problem for rejected, problem in failed if rejected],
        unusable=[problem for rejected, problem in failed if not rejected],
    )
    scored = Scored(
        np.array([table.values[scan] for scan in ids]) > 0,
        probabilities(results, screener.point.prior),
        np.array([result.zones is not None for result in results]),
        screener.threshold,
    )
    return Measured(ids, scored, sum(result.simulated_input for result in results), omissions)


def evaluate_scans(
    model: str,
    data: str,
    *,
    labels: str | None = None,
    out: str | None = None,
    threshold: float | None = None,
    scanner: str | None = None,
) -> Evaluation:
    folder = ModelFolder.open(model)
    card, measured = folder.card, measure(folder, data, labels, threshold, scanner)
    metrics = measured.scored.metrics() | {
        "model": {"id": card.id, "simulated": card.simulated},
        "simulated_scans": measured.simulated,
        "seen_in_training": len(card.data["folds"].keys() & measured.ids),
    }
    evaluation = Evaluation(
        metrics, Summary(headlines(metrics), provenance(card, metrics, "scans")), measured.omissions
    )
    if out:
        from rayscreen.body.report import sections  # Matplotlib takes a second to import

        evaluation.write(out, f"Body screening with {card.id}", sections(card, measured.scored, metrics), _TREATMENT)
        ZoneTable(dict(zip(measured.ids, measured.scored.probabilities))).write(storage.join(out, "predictions.csv"))
    return evaluation


def _matching_store(data: str, screener: BodyScreener, scanner: str | None) -> CropStore:
    store, trained = CropStore.open(data), screener.model.card.preprocessing
    if scanner:
        raise InputError("is already preprocessed, so --scanner cannot apply", data)
    if (store.settings.pose, store.settings.refine) != (trained["pose"], trained["refine"]):
        raise InputError(
            "was cut with another pose model or refinement than this model uses; evaluate on the scans, "
            f"or preprocess them with --pose MODEL --refine {trained['refine']}",
            data,
        )
    return store


def _classify_each(screener: BodyScreener, store: CropStore, entries: list[Entry]) -> Iterator[Result]:
    def classify(entry: Entry) -> Result:
        if entry.reason:
            rejected = entry.status == "rejected"
            return screener.result(entry.source, doubt=entry.reason, rejected=rejected, simulated_input=entry.simulated)
        return screener.classify([Segmented(entry.source, store.read(entry.id), entry.simulated)])[0]

    return run_each("Screening", lambda: classify, entries)


def score_zones(truth: str, predictions: str, threshold: float) -> Evaluation:
    labels = read_labels(truth)
    predicted = read_probabilities(predictions).named_as(labels.values).values
    if missing := sorted(labels.values.keys() - predicted.keys()):
        raise InputError(f"has no predictions for {len(missing)} labelled scans: {some(missing)}", predictions)
    ids = sorted(labels.values)
    metrics = Scored(
        np.array([labels.values[scan] for scan in ids]) > 0,
        np.array([predicted[scan] for scan in ids]),
        np.ones(len(ids), bool),
        threshold,
    ).metrics()
    unlabelled = sorted(predicted.keys() - labels.values.keys())
    return Evaluation(metrics, Summary(headlines(metrics)), Omissions(unlabelled=unlabelled))
