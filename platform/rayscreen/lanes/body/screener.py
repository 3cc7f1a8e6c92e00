"""Screens body scans with a model folder, in two stages: segmentation, then classification."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, starmap
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from rayscreen.artifacts.folder import ModelFolder
from rayscreen.artifacts.runtime import Function
from rayscreen.errors import InputError
from rayscreen.evaluation.metrics import EPSILON, calibrated
from rayscreen.io import storage
from rayscreen.lanes.body import avatar
from rayscreen.lanes.body.explanation import Layout, explained, on_scan
from rayscreen.lanes.body.findings import THREAT, ZoneFinding, zone_levels
from rayscreen.lanes.body.geometry import LANDMARKS, ZONE_NAMES, ZONES
from rayscreen.lanes.body.measures import MEASURES, measure
from rayscreen.lanes.body.pose import estimator
from rayscreen.lanes.body.raadnet.config import RaadNetConfig
from rayscreen.lanes.body.raadnet.inputs import PART, slots, zone_inputs
from rayscreen.lanes.body.scans.readers import Source, read_scan, read_scanner
from rayscreen.lanes.body.scans.scan import Scan, Scanner
from rayscreen.lanes.body.segmentation import segment_with
from rayscreen.lanes.body.spoiling import SPOILINGS
from rayscreen.lanes.body.zones.crops import Crops
from rayscreen.lanes.body.zones.views import TSA, ViewSet, why_unseen
from rayscreen.screening.baseline import statistics_of
from rayscreen.screening.envelope import Readings
from rayscreen.screening.results import Result, decision_for
from rayscreen.screening.screener import Screener, Stage, name_of
from rayscreen.screening.spoiling import Spoiler, Spoiling, Trial

if TYPE_CHECKING:
    from rayscreen.lanes.body.zones.store import CropStore


@dataclass(frozen=True)
class Segmented:
    """A segmented scan, which the first stage passes to the second."""

    input: str
    crops: Crops
    simulated: bool
    readings: Readings
    layout: Layout | None = None  # if alarms are to be explained


@dataclass(frozen=True)
class ZoneThreat:
    """A threat to spoil: its scan, in a crop store or at a URL, and its zone."""

    source: CropStore | str
    id: str
    zone: int
    folds: slice = slice(None)  # the ensemble's members that were not trained on it


@dataclass(frozen=True)
class _Preprocessing:
    scanner: Scanner
    refine: estimator.Refine
    views: ViewSet = TSA


def _with_views(scanner: Scanner, views: ViewSet) -> Scanner:
    """Return a model's profile with what its training scans said of themselves, for the formats that say nothing."""
    if scanner.angles is None and views.angles != TSA.angles:
        scanner = replace(scanner, turn="clockwise", angles=views.angles)
    return replace(scanner, posture=views.posture)


class BodyScreener(Screener):
    """Screens body scans: it cuts each into the crops of 17 zones, and gives each zone a probability."""

    measures, spoilings = MEASURES, SPOILINGS

    def __init__(
        self,
        model: ModelFolder,
        *,
        scanner: Scanner | storage.Location | None = None,
        explain: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(model, **options)
        trained = model.preprocessing(_Preprocessing)
        self.views, self.scanner = trained.views, read_scanner(scanner or _with_views(trained.scanner, trained.views))
        self._estimate = estimator.PoseEstimator(self._network, model.part_names, trained.refine)
        self._config, self._explain = model.config(RaadNetConfig), explain
        self._slots = slots(self._config.architecture, self.views)

    @property
    def stages(self) -> dict[str, Stage]:
        return {
            "segment": Stage(self.segment, self._estimate.parts, feeds=True),
            "classify": Stage(self.classify, (PART,)),
        }

    def rebuild(self, part: str, weights: Collection[str]) -> Any:
        from rayscreen.lanes.body.pose.network import PoseGraph, PoseNet
        from rayscreen.lanes.body.raadnet.network import Ensemble

        if part in (estimator.PART, estimator.LOWERED):
            return PoseGraph(PoseNet())
        return (
            Ensemble.untrained(self._config, any(".novelties." in name for name in weights)) if part == PART else None
        )

    @staticmethod
    def plot(source: Source, result: Result) -> Image.Image:
        """Draw the alarmed zones on a neutral figure. The scan itself is never looked at."""
        return avatar.draw(result)

    def scan_plotter(self, source: Source) -> Callable[[Result], Image.Image]:
        return partial(on_scan, source, self.scanner)

    def descriptions(self) -> list[tuple[str, str]]:
        return [(__package__, "graphs.md")]

    def constants(self) -> dict[str, Any]:
        views = np.array(self.views.pairs)[self._slots, 1].tolist()
        own = {"landmarks": LANDMARKS, "zones": ZONE_NAMES, "zone_views": views, "average": self._config.average}
        own |= {"angles": self.views.angles, "posture": self.views.posture}
        thresholds = {name: self.point.class_thresholds.get(name, self.threshold) for name in ZONE_NAMES}
        return super().constants() | own | {"thresholds": thresholds}

    def spoiler(self, threat: ZoneThreat) -> Spoiler:
        """Return a function that tries spoilt copies of a scan, rebuilt from its crops, on the threat's zone."""
        crops = self._crops_at(threat.source) if isinstance(threat.source, str) else threat.source.read(threat.id)
        frames, boxes = crops.frames() / np.float32(255), crops.middle_of(threat.zone)
        which, scanner = self._slots[threat.zone - 1], Scanner(angles=self.views.angles, posture=self.views.posture)

        def trial(spoiling: Spoiling, degree: float, rng: np.random.Generator) -> Trial:
            item = self._segment_one(Scan(spoiling.apply(frames, boxes, degree, rng), scanner))
            if isinstance(item, Result):
                return Trial("inconclusive", None)
            logits = self.networks(PART)(*zone_inputs(item.crops, which))[0][threat.folds]
            reached = self._reached(np.full(len(ZONES), self._probabilities(logits).max()))
            alarms = [threat.zone] if reached[threat.zone - 1] else []
            return Trial(decision_for(alarms, self.envelope.reason(item.readings)), item.readings)

        return trial

    def _crops_at(self, url: str) -> Crops:
        return segment_with(self._estimate, read_scan(url, self.scanner)).crops()

    def _network(self, part: str) -> Function:
        return self.networks(part)

    def segment(self, sources: Sequence[Source]) -> list[Segmented | Result]:
        """Return each source's crops, or an inconclusive result if it cannot be read or is unusable."""
        return [self._segment_one(source) for source in sources]

    def classify(self, items: Sequence[Segmented | Result]) -> list[Result]:
        """Return a result for each segmented scan. An item that is already a result is passed on unchanged."""
        items = [self._within_views(item) for item in items]  # Those from a crop store were not checked.
        logits = iter(self._logits([item.crops for item in items if isinstance(item, Segmented)]))
        return [item if isinstance(item, Result) else self._decide(item, next(logits)) for item in items]

    def _within_views(self, item: Segmented | Result) -> Segmented | Result:
        if isinstance(item, Result) or not (reason := self._why_other_views(item.crops.views)):
            return item
        return self.result(item.input, inconclusive_reason=reason, simulated_input=item.simulated)

    def _why_other_views(self, views: ViewSet) -> str | None:
        return None if views.is_like(self.views) else f"the scan has {views}, but the model was trained on {self.views}"

    def _segment_one(self, source: Source) -> Segmented | Result:
        name = name_of(source)
        try:
            scan = read_scan(source, self.scanner)
        except InputError as error:
            return self.result(name, inconclusive_reason=error.within(name), rejected=True)
        if reason := why_unseen(scan.angles) or self._why_other_views(ViewSet.of(scan.angles, scan.scanner.posture)):
            return self.result(name, inconclusive_reason=reason, simulated_input=scan.simulated)
        segmentation = segment_with(self._estimate, scan)
        if segmentation.reason:
            return self.result(name, inconclusive_reason=segmentation.reason, simulated_input=scan.simulated)
        crops, layout = segmentation.crops(), Layout.of(segmentation) if self._explain else None
        return Segmented(name, crops, scan.simulated, measure(crops, scan.from_volume), layout)

    def _logits(self, scans: Sequence[Crops]) -> list[np.ndarray]:
        """Return (folds, 17) logits for each scan.

        A GPU takes all zones of all scans in one batch. A CPU takes one zone at a time, so that its work stays in the
        cache.
        """
        zones = [(crops, which) for crops in scans for which in self._slots]
        if not zones:
            return []
        ensemble = self.networks(PART)
        if PART in self.networks.moved:
            (logits,) = ensemble(*map(np.concatenate, zip(*starmap(zone_inputs, zones))))
        else:
            logits = np.hstack(list(self.map(lambda zone: ensemble(*zone_inputs(*zone))[0], zones)))
        return np.split(logits, len(scans), axis=1)

    def _decide(self, item: Segmented, logits: np.ndarray) -> Result:
        if not np.isfinite(logits).all():
            return self.result(
                item.input, inconclusive_reason="the model gave no finite score", simulated_input=item.simulated
            )
        scores = tuple(self._probabilities(logits).tolist())
        reached = compress(zip(scores, ZONES), self._reached(np.array(scores)))
        alarms = [ZoneFinding(THREAT, score, zone) for score, zone in reached]
        if item.layout:
            alarms = [
                explained(alarm, item.crops, self._slots[alarm.zone - 1], item.layout, self._logit) for alarm in alarms
            ]
        reason = self.envelope.reason(item.readings)
        statistics = statistics_of(item.readings, max(scores))
        return self.result(
            item.input, tuple(alarms), reason, zones=scores, simulated_input=item.simulated, statistics=statistics
        )

    def _reached(self, probabilities: np.ndarray) -> np.ndarray:
        """Return a mask of the zones that alarm at these 17 probabilities."""
        return zone_levels(probabilities, self.point.class_thresholds) >= self.threshold

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Return each zone's probability, from (folds, zones) logits."""
        if self._config.average == "logits":
            logits = logits.mean(axis=0, keepdims=True)
        return calibrated(logits, self.calibration).mean(axis=0).clip(EPSILON, 1 - EPSILON).round(7)

    def _logit(self, *inputs: np.ndarray) -> float:
        return self.calibration.slope * float(self.networks(PART)(*inputs)[0].mean()) + self.calibration.intercept
