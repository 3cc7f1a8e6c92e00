"""One run of `screen` on files and folders. A lane says which files are its inputs, and may add forms of output."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

from rayscreen.engine.executor import Executor
from rayscreen.engine.recognising import is_screening
from rayscreen.errors import InputError, Problem
from rayscreen.io import storage
from rayscreen.io.annotations.pairing import unique_stems
from rayscreen.io.images import FINDINGS, FINDINGS_SUFFIX, has_comment
from rayscreen.io.outputs import claim_file, claim_folder, require_replaceable
from rayscreen.screening.results import Event, Result, table_of
from rayscreen.screening.screener import Screener

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Screened:
    """What `screen` found in a set of files."""

    results: list[Result] = field(repr=False)  # in the inputs' order; empty if each went to `on_result`
    decisions: dict[str, int]  # how many there were of each
    threshold: float
    skipped: list[Problem]  # the files among the inputs that got no result
    notices: list[str]  # about the file that was written

    def to_table(self) -> pa.Table:
        """Return a table with a row for each finding, and one for each input that has none."""
        return table_of(row for result in self.results for row in result.rows())


class Screening(ABC):
    """Screens the inputs among some files and folders. A subclass's further keyword parameters are its options."""

    suffixes: ClassVar[tuple[str, ...]] = (".jsonl",)  # of the files that it can write

    def __init__(self, screener: Screener, inputs: Sequence[str], out: str | None, overwrite: bool) -> None:
        if out and (storage.is_folder(out) or storage.suffix(out) not in self.suffixes):
            raise InputError(f"--out is a {' or '.join(self.suffixes)} file", out)
        self.screener, self.out, self.overwrite = screener, out, overwrite
        self.inputs, self.skipped = self.find(inputs)
        self.notices: list[str] = []
        self.on_alert: Callable[[str, Event], object] | None = None  # for inputs that alarm before they have ended
        self.picture_folder: str | None = None
        self.pictures: list[str | None] = [None] * len(self.inputs)  # the URL of each input's picture

    def draw_into(self, folder: str | None) -> None:
        """Give each input a picture in this folder, if one is named. The subclass writes them."""
        if folder:
            self.picture_folder, stems = folder, unique_stems(self.inputs)
            self.pictures = [storage.join(storage.absolute(folder), stem + FINDINGS_SUFFIX) for stem in stems]

    def _require_room(self, picture: str) -> None:
        require_replaceable(picture, lambda url: has_comment(url, FINDINGS), self.overwrite)

    @abstractmethod
    def find(self, inputs: Sequence[str]) -> tuple[list[str], list[Problem]]:
        """Return all that may be an input, as the user would name it, and the other files."""

    @property
    def work(self) -> int:
        """Return how much there is to do, as a number of images or scans, by which an executor is chosen."""
        return len(self.inputs)

    def run(self, executor: Executor, on_result: Callable[[Result], object] | None = None) -> Screened:
        """Screen every input, and then write `out`. Each result goes to `on_result` as it comes, if that is given."""
        results, decisions = [], Counter[str]()
        with (
            claim_folder(self.picture_folder) if self.picture_folder else nullcontext(),
            claim_file(self.out, is_screening, self.overwrite) if self.out else nullcontext(),
        ):
            if self.picture_folder:
                storage.each(self._require_room, filter(None, self.pictures), self.picture_folder)
            named = (
                self.screener.drawable(replace(result, input=given), storage.absolute(given))
                for result, given in zip(self.results(executor), self.inputs, strict=True)
            )
            for result in self.items(named):
                decisions[result.decision] += 1
                if on_result:
                    on_result(result)
                if self.out or not on_result:
                    results.append(result)
            if self.out:
                self.write(self.out, results)
        kept = [] if on_result else results
        return Screened(kept, dict(decisions), self.screener.threshold, self.skipped, self.notices)

    def results(self, executor: Executor) -> Iterator[Result]:
        """Yield a result for each input, in order."""
        screener, urls = self.screener, [storage.absolute(given) for given in self.inputs]
        reads = [*urls, screener.model.card_url]
        return executor.map("Screening", lambda: screener.run, urls, reads=reads, gpu=screener.gpu, output_type=Result)

    def items(self, results: Iterator[Result]) -> Iterator[Result]:
        """Yield a result for each item, given one for each input. By default they are the same."""
        return results

    def write(self, out: str, results: list[Result]) -> None:
        """Write the results as lines of JSON."""
        storage.write(out, *(json.dumps(result.to_json()).encode() + b"\n" for result in results))
