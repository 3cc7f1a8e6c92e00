"""Screening body scans with a model folder: segment, then classify."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rayscreen.body.explanation import Layout, explained
from rayscreen.body.geometry import ZONES
from rayscreen.body.pose import estimator
from rayscreen.body.raadnet.config import RaadNetConfig
from rayscreen.body.raadnet.inputs import PART, slots, zone_inputs
from rayscreen.body.scans.readers import Source, read_scan, read_scanner
from rayscreen.body.scans.scan import Scanner
from rayscreen.body.segmentation import segment_with
from rayscreen.body.zones.crops import Crops
from rayscreen.config import from_plain
from rayscreen.evaluation.metrics import EPSILON, calibrated
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.models.folder import ModelFolder
from rayscreen.results import Result, ZoneFinding
from rayscreen.screener import Screener, Stage, name_of

THREAT = "threat"


@dataclass(frozen=True)
class Segmented:
    """What passes from the first stage to the second."""

    input: str
    crops: Crops
    simulated: bool
    layout: Layout | None = None  # if alarms are to be explained


class BodyScreener(Screener):
    def __init__(
        self,
        model: ModelFolder,
        *,
        scanner: Scanner | storage.Location | None = None,
        explain: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(model, **options)
        self.scanner = read_scanner(scanner or from_plain(model.card.preprocessing["scanner"], Scanner))
        available = [name.removesuffix(".onnx") for name in model.card.files]
        self._estimate = estimator.PoseEstimator(self.networks, available, model.card.preprocessing["refine"])
        self._config, self._explain = from_plain(model.card.config, RaadNetConfig), explain

    @property
    def stages(self) -> dict[str, Stage]:
        return {"segment": Stage(self.segment, self._estimate.parts), "classify": Stage(self.classify, (PART,))}

    def rebuild(self, part: str, weights: Collection[str]) -> Any:
        from rayscreen.body.pose.network import PoseGraph, PoseNet
        from rayscreen.body.raadnet.network import Ensemble

        if part == estimator.PART:
            return PoseGraph(PoseNet())
        return Ensemble.untrained(self._config) if part == PART else None

    def segment(self, sources: Sequence[Source]) -> list[Segmented | Result]:
        return [self._segment_one(source) for source in sources]

    def classify(self, items: Sequence[Segmented | Result]) -> list[Result]:
        return [item if isinstance(item, Result) else self._classify_one(item) for item in items]

    def _segment_one(self, source: Source) -> Segmented | Result:
        name = name_of(source)
        try:
            scan = read_scan(source, self.scanner)
        except InputError as error:
            return self.result(name, doubt=error.within(name), rejected=True)
        segmentation = segment_with(self._estimate, scan)
        if segmentation.reason:
            return self.result(name, doubt=segmentation.reason, simulated_input=scan.simulated)
        return Segmented(name, segmentation.crops(), scan.simulated, Layout.of(scan) if self._explain else None)

    def _classify_one(self, item: Segmented) -> Result:
        # Zone by zone, the stem's activations stay in the processor's cache.
        zones, ensemble = slots(self._config.architecture), self.networks(PART)
        logits = np.hstack(list(self.map(lambda which: ensemble(*zone_inputs(item.crops, which))[0], zones)))
        if not np.isfinite(logits).all():
            return self.result(item.input, doubt="the model gave no finite score", simulated_input=item.simulated)
        if self._config.average == "logits":
            logits = logits.mean(axis=0, keepdims=True)
        folds = calibrated(logits, self.calibration)  # (folds, 17)
        scores = tuple(folds.mean(axis=0).clip(EPSILON, 1 - EPSILON).round(7).tolist())
        alarms = [ZoneFinding(THREAT, score, zone) for zone, score in zip(ZONES, scores) if score >= self.threshold]
        if item.layout:
            alarms = [explained(it, item.crops, zones[it.zone - 1], item.layout, self._logit) for it in alarms]
        return self.result(item.input, tuple(alarms), zones=scores, simulated_input=item.simulated)

    def _logit(self, *inputs: np.ndarray) -> float:
        return self.calibration.slope * float(self.networks(PART)(*inputs)[0].mean()) + self.calibration.intercept
