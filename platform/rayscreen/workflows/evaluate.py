"""`evaluate` and `score`: how good a model's or anyone's predictions are."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rayscreen import config
from rayscreen.body.labels import ZoneTable, read_labels, read_probabilities
from rayscreen.body.metrics import Scored
from rayscreen.body.scans.discovery import find_data_set
from rayscreen.body.screener import BodyScreener, Segmented
from rayscreen.body.zones.store import CropStore, Entry
from rayscreen.io import storage
from rayscreen.io.errors import InputError, some
from rayscreen.results import Result
from rayscreen.workflows.batches import run_each
from rayscreen.workflows.labelled import Omissions, Problem, match_labels, require_labels
from rayscreen.workflows.screen import open_screener, probabilities, screen_each

REPORT = "report.html"


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]
    omissions: Omissions

    def to_json(self) -> dict[str, Any]:
        return self.metrics | config.to_plain(self.omissions)


def evaluate(
    model: str,
    data: str,
    *,
    labels: str | None = None,
    out: str | None = None,
    threshold: float | None = None,
    scanner: str | None = None,
) -> Evaluation:
    """`data` is scans or a crop store. `out` gets the report, the metrics and the predictions."""
    screener = open_screener(model, threshold=threshold, allow_simulated=True, scanner=scanner)
    table = require_labels(data, labels)
    if out and storage.exists(out) and not storage.is_folder(out):
        raise InputError("--out is a folder for the report, but this is a file", out)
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
        probabilities(results, screener.prior),
        np.array([result.zones is not None for result in results]),
        screener.threshold,
    )
    card = screener.model.card
    context = {
        "model": {"id": card.id, "simulated": card.simulated},
        "simulated_scans": sum(result.simulated_input for result in results),
        "seen_in_training": len(card.data["folds"].keys() & ids),
    }
    evaluation = Evaluation(scored.metrics() | context, omissions)
    if out:
        from rayscreen.body.report import render  # Matplotlib takes a second to import

        storage.write(
            storage.join(out, REPORT),
            render(card, scored, evaluation.metrics, omissions.lines()).encode(errors="replace"),
        )
        storage.write(storage.join(out, "metrics.json"), json.dumps(evaluation.to_json(), indent=1).encode())
        ZoneTable(dict(zip(ids, scored.probabilities))).write(storage.join(out, "predictions.csv"))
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
            return screener.inconclusive(entry.source, entry.reason, entry.status == "rejected", entry.simulated)
        return screener.classify([Segmented(entry.source, store.read(entry.id), entry.simulated)])[0]

    return run_each("Screening", lambda: classify, entries)


def score(truth: str, predictions: str, threshold: float = 0.5) -> Evaluation:
    config.require(0 < threshold < 1, "--threshold must lie between 0 and 1")
    labels = read_labels(truth)
    predicted = read_probabilities(predictions).named_as(labels.values).values
    if missing := sorted(labels.values.keys() - predicted.keys()):
        raise InputError(f"has no predictions for {len(missing)} labelled scans: {some(missing)}", predictions)
    ids = sorted(labels.values)
    scored = Scored(
        np.array([labels.values[scan] for scan in ids]) > 0,
        np.array([predicted[scan] for scan in ids]),
        np.ones(len(ids), bool),
        threshold,
    )
    return Evaluation(scored.metrics(), Omissions(unlabelled=sorted(predicted.keys() - labels.values.keys())))
