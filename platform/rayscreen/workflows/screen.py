"""`screen`: a result for every input, and the competition submission."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rayscreen.body.geometry import ZONES
from rayscreen.body.labels import ZoneTable, read_labels
from rayscreen.body.scans.discovery import ScanPath, find_scans
from rayscreen.body.screener import BodyScreener
from rayscreen.io import storage
from rayscreen.io.errors import InputError, some
from rayscreen.lanes import open_model
from rayscreen.results import Result
from rayscreen.workflows.batches import run_each

_JSON_SUFFIXES = (".json", ".jsonl")


def open_screener(model: str, **options: object) -> BodyScreener:
    return BodyScreener(open_model(model, "body"), **options)  # type: ignore[arg-type]


def screen_each(screener: BodyScreener, scans: Sequence[ScanPath]) -> Iterator[Result]:
    """`screener` has loaded no network yet, so each actor gets a copy that loads its own."""
    results = run_each("Screening", lambda: screener.screen, [scan.url for scan in scans])
    return (replace(result, input=scan.given) for result, scan in zip(results, scans))


def probabilities(results: Sequence[Result], prior: float) -> np.ndarray:
    """(scans, 17), with the prior for the scans that got no scores."""
    return np.array([result.zones or (prior,) * len(ZONES) for result in results])


@dataclass(frozen=True)
class Screening:
    screener: BodyScreener
    scans: list[ScanPath]
    out: str | None

    def run(self) -> Iterator[Result]:
        """Results as they come, in the inputs' order. `out` is written after the last."""
        kept = []
        for result in screen_each(self.screener, self.scans):
            kept += [result] if self.out else []
            yield result
        if self.out and storage.suffix(self.out) in _JSON_SUFFIXES:
            storage.write(self.out, *(json.dumps(result.to_json()).encode() + b"\n" for result in kept))
        elif self.out:
            ZoneTable(dict(zip((scan.id for scan in self.scans), probabilities(kept, self.screener.prior)))).write(
                self.out
            )

    @property
    def writes_submission(self) -> bool:
        return bool(self.out) and storage.suffix(self.out or "") not in _JSON_SUFFIXES


def screen(
    model: str,
    inputs: Sequence[str],
    *,
    out: str | None = None,
    threshold: float | None = None,
    allow_simulated: bool = False,
    scanner: str | None = None,
) -> Screening:
    """Check the request, so that nothing can go wrong with it after the work is done."""
    screener = open_screener(model, threshold=threshold, allow_simulated=allow_simulated, scanner=scanner)
    screening = Screening(screener, find_scans(inputs), out)
    if not screening.scans:
        raise InputError("name at least one scan or folder to screen")
    if out:
        _check_destination(out, screening)
    return screening


def _check_destination(out: str, screening: Screening) -> None:
    if storage.is_folder(out) or storage.suffix(out) not in (".csv", *_JSON_SUFFIXES):
        raise InputError("--out is a .csv file for a submission, or a .jsonl file for whole results", out)
    if screening.writes_submission:
        if twice := [scan for scan, count in Counter(scan.id for scan in screening.scans).items() if count > 1]:
            raise InputError(f"a submission needs one scan for each id, and several are named {some(twice)}")
        if storage.exists(out) and _holds_labels(out):
            raise InputError("holds labels, which a submission would replace; write it to another file", out)


def _holds_labels(url: str) -> bool:
    try:
        return bool(read_labels(url))
    except InputError:
        return False
