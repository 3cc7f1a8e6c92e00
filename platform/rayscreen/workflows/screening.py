"""One run of `screen`, as each lane fills it in."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator

from rayscreen.io import storage
from rayscreen.results import Result
from rayscreen.screener import Screener


class Screening(ABC):
    def __init__(self, screener: Screener, out: str | None) -> None:
        self.threshold, self.out = screener.threshold, out
        self.notices: list[str] = []  # about `out`, once it is written

    def run(self) -> Iterator[Result]:
        """Results as they come, in the inputs' order. `out` is written after the last."""
        kept = []
        for result in self.results():
            kept += [result] if self.out else []
            yield result
        if self.out:
            self.write(self.out, kept)

    @abstractmethod
    def results(self) -> Iterator[Result]: ...

    def write(self, out: str, results: list[Result]) -> None:
        storage.write(out, *(json.dumps(result.to_json()).encode() + b"\n" for result in results))
