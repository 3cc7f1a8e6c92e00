"""Screening scans, and the competition submission."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rayscreen.body.geometry import ZONES
from rayscreen.body.labels import ZoneTable, read_labels
from rayscreen.body.scans.discovery import find_scans, one_for_each_id
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.results import Result
from rayscreen.screener import Screener
from rayscreen.workflows.batches import run_each
from rayscreen.workflows.screening import Screening


def probabilities(results: Sequence[Result], prior: float) -> np.ndarray:
    """(scans, 17), with the prior for the scans that got no scores."""
    return np.array([result.zones or (prior,) * len(ZONES) for result in results])


class ScanScreening(Screening):
    def __init__(self, screener: Screener, inputs: Sequence[str], out: str | None) -> None:
        super().__init__(screener, out)
        self.screener, self.scans = screener, find_scans(inputs)
        if out and storage.suffix(out) == ".csv":
            one_for_each_id(self.scans)
            if _holds_labels(out):
                raise InputError("holds labels, which a submission would replace; write it to another file", out)

    def results(self) -> Iterator[Result]:
        screener = self.screener
        urls = [scan.url for scan in self.scans]
        results = run_each(
            "Screening", lambda: screener.run, urls, reads=[*urls, screener.model.card_url], gpu=screener.gpu
        )
        return (replace(result, input=scan.given) for result, scan in zip(results, self.scans))

    def write(self, out: str, results: list[Result]) -> None:
        if storage.suffix(out) != ".csv":
            super().write(out, results)
            return
        prior = self.screener.point.prior
        scores = dict(zip(self.scans, probabilities(results, prior)))
        ZoneTable({scan.id: scores[scan] for scan in one_for_each_id(self.scans)}).write(out)
        if unscored := sum(result.zones is None for result in results):
            self.notices.append(f"{out}: the rows of {unscored} inconclusive scans hold the prior, {prior:.4f}.")


def _holds_labels(url: str) -> bool:
    try:
        return bool(read_labels(url))
    except InputError:
        return False
