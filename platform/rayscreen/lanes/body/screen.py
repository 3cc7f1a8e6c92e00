"""Screens scans, and writes the competition submission."""

from collections.abc import Iterator, Sequence

import numpy as np

from rayscreen.engine.screening import Screening
from rayscreen.errors import Problem, require
from rayscreen.io import storage
from rayscreen.io.images import FINDINGS, write_image
from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.labels import ZoneTable, not_clear
from rayscreen.lanes.body.scans.discovery import find_scans, one_for_each_id
from rayscreen.screening.results import Result
from rayscreen.screening.screener import Screener


class ScanScreening(Screening):
    """Screens a batch of scans. If the output is a .csv file, it is written as a competition submission."""

    suffixes = (".jsonl", ".csv", ".json")

    def __init__(
        self,
        screener: Screener,
        inputs: Sequence[str],
        out: str | None,
        overwrite: bool,
        *,
        pictures: str | None = None,
        show_scan: bool = False,
    ) -> None:
        require(bool(pictures) or not show_scan, "--show-scan needs --pictures")
        super().__init__(screener, inputs, out, overwrite)
        self.draw_into(pictures)
        self._show_scan = show_scan

    def items(self, results: Iterator[Result]) -> Iterator[Result]:
        """Yield each scan's result, once its picture is written."""
        for result, picture in zip(results, self.pictures, strict=True):
            if picture:
                write_image(picture, np.asarray(result.plot(self._show_scan)), FINDINGS)
            yield result

    def find(self, inputs: Sequence[str]) -> tuple[list[str], list[Problem]]:
        self.scans, skipped = find_scans(inputs)
        if self.out and storage.suffix(self.out) == ".csv":
            one_for_each_id(self.scans)
        return [scan.given for scan in self.scans], skipped

    def write(self, out: str, results: list[Result]) -> None:
        """Write a competition submission to a .csv file, or lines of JSON to any other."""
        if storage.suffix(out) != ".csv":
            super().write(out, results)
            return
        # A scan in several formats has one set of rows. Each zone gets its highest score, so that no alarm is lost.
        scores: dict[str, np.ndarray] = {}
        doubt = np.full(len(ZONES), not_clear(self.screener.threshold))
        for scan, result in zip(self.scans, results):
            own = doubt if result.decision == "inconclusive" else np.array(result.zones)
            scores[scan.id] = np.maximum(scores.get(scan.id, 0), own)
        ZoneTable(scores).write(out)
        if count := sum(result.decision == "inconclusive" for result in results):
            self.notices.append(
                f"{out}: {count} inconclusive scans have {doubt[0]:g} in every zone, so that they alarm."
            )
