"""What the screeners of all lanes share: a model, its operating point, and the one runner of their stages."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from PIL import Image

from rayscreen import cores
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.artifacts.runtime import Networks
from rayscreen.errors import Failure, InputError, Outage, install_advice, require
from rayscreen.evaluation.evidence import MIN_PD, why_unproven
from rayscreen.io import progress, rtsp
from rayscreen.io.images import MAX_PIXELS
from rayscreen.screening.envelope import Envelope, Measure
from rayscreen.screening.results import Finding, ModelRef, Result, decision_for
from rayscreen.screening.spoiling import Spoiler, Spoiling

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stage:
    """One step of screening. It maps a list to an equally long list, and passes on an item that is a Result."""

    run: Callable[[Sequence[Any]], Sequence[Any]]
    parts: tuple[str, ...]  # the only ones that it loads
    gpu: bool = True  # whether they can run on one
    feeds: bool = False  # It mostly decodes and cuts, so a service keeps it on CPUs, where it feeds the next.


@dataclass(frozen=True)
class Provisional:
    """An alarm that a later stage will add to. It stands if that stage fails."""

    result: Result
    work: Any


@dataclass(frozen=True)
class Failed:
    """What a stage gives for an item that it could not process."""

    cause: str
    failure: Failure | None = None  # if the model or its storage is at fault, so that other items would fail too


class Screener(ABC):
    """Decides on inputs with one model. `rayscreen.load` makes one."""

    max_pixels = MAX_PIXELS  # of an image
    measures: ClassVar[Mapping[str, Measure]] = {}  # that the lane takes of its input, by name
    spoilings: ClassVar[Mapping[str, Spoiling]] = {}  # that `spoiler` can apply, by name

    def __init__(
        self,
        model: ModelFolder,
        *,
        threshold: float | None = None,
        allow_unproven: bool = False,
        min_pd: float = MIN_PD,
        gpu: bool = False,
    ) -> None:
        card = model.card
        if card.calibration is None or card.operating_point is None:
            raise InputError(f"is a {card.method} model with no detector of threats, so it cannot screen", model.url)
        require(threshold is None or 0 < threshold < 1, "--threshold must lie between 0 and 1")
        require(0 < min_pd < 1, "--min-pd must lie between 0 and 1")
        self.model, self.calibration, self.point = model, card.calibration, card.operating_point
        self.classes = self.point.alarm_classes  # all that it can find, which a subclass may know more of
        self.envelope = Envelope(self.measures, card.envelope)
        self.runtime = "int8" if card.is_int8 else "float"
        self._networks, self.gpu = Networks(model), gpu and self._switch_to_gpu()
        self._threshold, self._min_pd = threshold, None if allow_unproven else min_pd
        self.map: Callable[..., Iterable[Any]] = cores.spread  # over the pieces of one item's work

    @property
    def threshold(self) -> float:
        """Return the score from which it alarms: the user's, or else the model's own for this runtime."""
        return self.point.threshold if self._threshold is None else self._threshold

    def _switch_to_gpu(self) -> bool:
        """Take the calibration and the threshold of the float32 weights, and return whether the model has them."""
        card = self.model.card
        if card.exported:
            progress.note(f"{card.id} was exported without its weights, so it runs on the CPU.")
            return False
        if card.gpu:
            self.calibration, self.point = card.gpu.calibration, card.gpu.operating_point
        elif card.is_int8:
            progress.note(f"{card.id} has no threshold for a GPU, so it runs on the CPU. `calibrate --gpu` sets one.")
            return False
        self.runtime = "gpu"
        return True

    @property
    @abstractmethod
    def stages(self) -> dict[str, Stage]:
        """Return the stages in order. The first takes sources, and the last gives Results."""

    @abstractmethod
    def rebuild(self, part: str, weights: Collection[str]) -> Any:
        """Return the torch module that a part's weights, of these names, belong to; or None if it has only a graph."""

    @staticmethod
    @abstractmethod
    def plot(source: Any, result: Result) -> Image.Image:
        """Return a picture of the result that `source` gave."""

    def scan_plotter(self, source: Any) -> Callable[[Result], Image.Image] | None:
        """Return a function that draws a result on a body image, which `plot` keeps private. Other lanes have none."""
        return None

    def descriptions(self) -> list[tuple[str, str]]:
        """Return the package and the name of each text that tells another runtime how to use the model's graphs."""
        return []

    def constants(self) -> dict[str, Any]:
        """Return the values that those texts name."""
        thresholds = {name: self.point.class_thresholds.get(name, self.threshold) for name in self.point.alarm_classes}
        return vars(self.calibration) | {"thresholds": thresholds}

    def spoiler(self, threat: Any) -> Spoiler:
        """Return a function that tries spoilt copies of a threat. A lane that has `spoilings` says what a threat is."""
        raise NotImplementedError

    def screen(self, source: Any) -> Result:
        """Return the result for a path, a URL, a file's bytes, an array or a PIL image. Bad input is inconclusive."""
        try:
            result = self.run(source)
        except Outage as error:
            result = self.result(name_of(source), inconclusive_reason=error.cause, rejected=True)
        return self.drawable(result, source)

    def screen_many(self, sources: Iterable[Any]) -> Iterator[Result]:
        """Yield the result of each source in order, working on several at once."""
        require(
            not isinstance(sources, str | bytes | os.PathLike), "screen_many takes a list; `screen` takes one input"
        )
        return cores.map_on_threads(lambda: self.screen, list(sources), 1 if self.gpu else cores.MOST_THREADS)

    def run(self, source: Any, name: str | None = None) -> Result:
        """Take one source through all stages. A fault of the model or of its storage is raised, to end a batch."""
        item = source
        for stage in self.stages:
            (output,) = self.run_stage(stage, [item])
            if isinstance(output, Failed):
                if output.failure and not isinstance(item, Provisional):
                    raise output.failure
                result = self.after_failure(name or name_of(source), stage, item, output)
                return result if result.findings else replace(result, rejected=True)
            item = output
        return item

    def run_stage(self, stage: str, items: Sequence[Any]) -> Sequence[Any]:
        """Return a stage's output for each item. An error makes only its own item `Failed`, not the whole batch."""
        try:
            return self.stages[stage].run(items)
        except Exception as error:
            if len(items) > 1:
                return [output for item in items for output in self.run_stage(stage, [item])]
            if isinstance(error, Failure):
                return [Failed(error.with_flags, error)]
            if advice := install_advice(error):
                return [Failed(advice)]
            _log.exception("The %s stage failed.", stage)
            return [Failed(type(error).__name__)]

    def after_failure(self, name: str, stage: str, item: Any, failed: Failed) -> Result:
        """Return the result for an item that a stage failed on: the alarm that it already has, or else inconclusive."""
        reason = f"the {stage} stage failed: {failed.cause}"
        if isinstance(item, Provisional):
            return replace(item.result, reason=reason)
        return self.result(name, inconclusive_reason=reason)

    def drawable(self, result: Result, source: Any) -> Result:
        """Return a copy of the result whose `plot` method draws it on `source`."""
        return replace(result, plotter=partial(self.plot, source), scan_plotter=self.scan_plotter(source))

    @property
    def networks(self) -> Networks:
        """Return the model's networks. A copy sent to another process finds that process's GPU."""
        if self.gpu and not self._networks.moved:
            from rayscreen.artifacts.device import best_device

            require((device := best_device()) is not None, "--gpu: PyTorch finds no GPU on this machine")
            for stage in self.stages:
                self.prepare(stage, device)
        return self._networks

    def prepare(self, stage: str, device: str | None = None) -> None:
        """Load a stage's parts now, and onto a torch device if one is named and they can run there."""
        chosen = self.stages[stage]
        moves = device and chosen.gpu and self._switch_to_gpu()
        for part in chosen.parts:
            if device and moves:
                self._networks.move(part, self.rebuild, device)
            self._networks(part)

    def result(
        self, name: str, findings: tuple[Finding, ...] = (), inconclusive_reason: str | None = None, **fields: Any
    ) -> Result:
        """Return the result for an input. One that is not simulated is clear only if the model is proven."""
        card, reason = self.model.card, inconclusive_reason
        if not (findings or reason or fields.get("simulated_input")):
            reason = self._why_unproven()
        shown = self.point.validation if self.threshold == self.point.threshold else None
        model = ModelRef(card.id, card.simulated, *((shown.pd, shown.pfa) if shown else (None, None)), self.runtime)
        decision = decision_for(findings, reason)
        return Result(name, card.lane, decision, reason, self.threshold, model, findings=findings, **fields)

    def _why_unproven(self) -> str | None:
        if self._min_pd is None or not (why := why_unproven(self.point, self.threshold, self._min_pd)):
            return None
        if self.model.card.simulated:
            return f"{why}: it was trained on simulated data only and cannot clear other input (--allow-simulated)"
        return f"{why}; `calibrate` it on more of them, or give --allow-unproven"


def name_of(source: object) -> str:
    """Return the name that a result gives to its source: its path, or else its type. A stream's has no password."""
    if not isinstance(source, str | os.PathLike):
        return f"<{type(source).__name__}>"
    return rtsp.public_name(url) if rtsp.is_stream(url := os.fspath(source)) else url
