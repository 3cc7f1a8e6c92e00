"""Screening files of bags, with a DICOS Threat Detection Report on each if one is asked for."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext

from rayscreen.detection.screen import ImageScreening
from rayscreen.engine.executor import Executor
from rayscreen.engine.screening import Screened
from rayscreen.io import storage
from rayscreen.io import tdr as reports
from rayscreen.io.annotations.pairing import unique_stems
from rayscreen.io.outputs import claim_folder, require_replaceable
from rayscreen.screening.results import BoxFinding, Result, ViewFinding
from rayscreen.screening.screener import Screener


class BagScreening(ImageScreening):
    """Screens X-ray images. The views of one bag share a report."""

    def __init__(
        self,
        screener: Screener,
        inputs: Sequence[str],
        out: str | None,
        overwrite: bool,
        *,
        pictures: str | None = None,
        tdr: str | None = None,
    ) -> None:
        super().__init__(screener, inputs, out, overwrite, pictures=pictures)
        self._folder, self._views = tdr, defaultdict[str, list[str]](list)
        for image in self.inputs if tdr else ():
            self._views[self.bags.get(image, image)].append(image)
        # A bag's own name gets an extension, so that a dot in it is not taken for the start of one.
        stems = unique_stems([bag if bag in views else f"{bag}.dcs" for bag, views in self._views.items()])
        self._stems = dict(zip(self._views, stems))

    def run(self, executor: Executor, on_result: Callable[[Result], object] | None = None) -> Screened:
        folder = self._folder or ""
        with claim_folder(folder) if folder else nullcontext():
            urls = map(self._report_url, self._stems)
            storage.each(lambda url: require_replaceable(url, reports.is_report, self.overwrite), urls, folder)
            return super().run(executor, on_result)

    def items(self, results: Iterator[Result]) -> Iterator[Result]:
        """Yield each bag's result once its report is written. Its processing time is how long it was waited for."""
        started = time.perf_counter()
        for result in super().items(results):
            if self._folder:
                self._report(result, 1000 * (time.perf_counter() - started))
            yield result
            started = time.perf_counter()

    def _report_url(self, bag: str) -> str:
        return storage.join(self._folder or "", self._stems[bag] + reports.SUFFIX)

    def _report(self, result: Result, milliseconds: float) -> None:
        bag, threats = result.input, []
        for finding in result.findings:
            assert isinstance(finding, BoxFinding)
            view = finding.view if isinstance(finding, ViewFinding) else bag
            threats.append(reports.Threat(finding.label, finding.score, finding.box, storage.absolute(view)))
        views = list(map(storage.absolute, self._views[bag]))
        inspected = reports.Inspected(self._stems[bag], views, result.decision, result.reason, threats, milliseconds)
        reports.write_report(self._report_url(bag), inspected, self.screener.model.card.id)
