"""`screen`: a result for every input, and the competition submission."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rayscreen.body.geometry import ZONES
from rayscreen.body.labels import ZoneTable, read_labels
from rayscreen.body.scans.discovery import ScanPath, find_scans, one_for_each_id
from rayscreen.body.screener import BodyScreener
from rayscreen.io import storage
from rayscreen.io.errors import InputError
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
        if self.submission:
            scores = dict(zip(self.scans, probabilities(kept, self.screener.prior)))
            ZoneTable({scan.id: scores[scan] for scan in one_for_each_id(self.scans)}).write(self.submission)
        elif self.out:
            storage.write(self.out, *(json.dumps(result.to_json()).encode() + b"\n" for result in kept))

    @property
    def submission(self) -> str | None:
        return self.out if self.out and storage.suffix(self.out) not in _JSON_SUFFIXES else None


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
    if out and (storage.is_folder(out) or storage.suffix(out) not in (".csv", *_JSON_SUFFIXES)):
        raise InputError("--out is a .csv file for a submission, or a .jsonl file for whole results", out)
    if screening.submission:
        one_for_each_id(screening.scans)
        if _holds_labels(screening.submission):
            raise InputError("holds labels, which a submission would replace; write it to another file", out)
    return screening


def _holds_labels(url: str) -> bool:
    try:
        return bool(read_labels(url))
    except InputError:
        return False
