"""Screening body scans with a model folder: segment, then classify."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rayscreen.body.geometry import ZONES
from rayscreen.body.raadnet.inputs import PART, slots, zone_inputs
from rayscreen.body.scans.readers import Source, read_scan, read_scanner
from rayscreen.body.scans.scan import Scanner
from rayscreen.body.segmentation import Segmenter
from rayscreen.body.zones.crops import Crops
from rayscreen.config import from_plain, require
from rayscreen.evaluation.metrics import EPSILON, calibrated
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.models.folder import ModelFolder
from rayscreen.models.runtime import Network
from rayscreen.results import Finding, ModelRef, Result

THREAT = "threat"


@dataclass(frozen=True)
class Segmented:
    """What passes from the first stage to the second."""

    input: str
    crops: Crops
    simulated: bool


class BodyScreener:
    """Each stage maps a list to an equally long list, loads only its own part, and passes results on."""

    def __init__(
        self,
        model: ModelFolder,
        *,
        threshold: float | None = None,
        allow_simulated: bool = False,
        scanner: Scanner | storage.Location | None = None,
    ) -> None:
        card = model.card
        if card.calibration is None or card.operating_point is None:
            raise InputError(f"is a {card.method} model, which cannot screen; use one from `train raadnet`", model.url)
        require(threshold is None or 0 < threshold < 1, "--threshold must lie between 0 and 1")
        self.model, self.prior = model, card.operating_point.prior
        self.scanner = read_scanner(scanner or from_plain(card.preprocessing["scanner"], Scanner))
        self.threshold = card.operating_point.threshold if threshold is None else threshold
        self._calibration, self._allow_simulated = card.calibration, allow_simulated

    def screen(self, source: Source) -> Result:
        """A path, a URL, a file's bytes or an array. What cannot be read is inconclusive, not an error."""
        return self.classify(self.segment([source]))[0]

    def segment(self, sources: Sequence[Source]) -> list[Segmented | Result]:
        return [self._segment_one(source) for source in sources]

    def classify(self, items: Sequence[Segmented | Result]) -> list[Result]:
        return [item if isinstance(item, Result) else self._classify_one(item) for item in items]

    def inconclusive(self, name: str, reason: str, rejected: bool = False, simulated: bool = False) -> Result:
        return Result(name, "body", "inconclusive", reason, self.threshold, self._ref, None, (), rejected, simulated)

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(self.model, self.model.card.preprocessing["refine"])

    @cached_property
    def _ensemble(self) -> Network:
        return Network(self.model.graph(PART))

    @property
    def _ref(self) -> ModelRef:
        return ModelRef(self.model.card.id, self.model.card.simulated)

    def _segment_one(self, source: Source) -> Segmented | Result:
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else f"<{type(source).__name__}>"
        try:
            scan = read_scan(source, self.scanner)
        except InputError as error:
            return self.inconclusive(name, error.within(name), rejected=True)
        segmentation = self._segmenter(scan)
        if segmentation.reason:
            return self.inconclusive(name, segmentation.reason, simulated=scan.simulated)
        return Segmented(name, segmentation.crops(), scan.simulated)

    def _classify_one(self, item: Segmented) -> Result:
        # Zone by zone, the stem's activations stay in the processor's cache.
        zones = slots(self.model.card.config["architecture"])
        logits = np.concatenate([self._ensemble(*zone_inputs(item.crops, which))[0] for which in zones], axis=1)
        if not np.isfinite(logits).all():
            return self.inconclusive(item.input, "the model gave no finite score", simulated=item.simulated)
        folds = calibrated(logits, self._calibration)  # (folds, 17)
        scores = tuple(folds.mean(axis=0).clip(EPSILON, 1 - EPSILON).round(7).tolist())
        findings = tuple(Finding(THREAT, score, zone) for zone, score in zip(ZONES, scores) if score >= self.threshold)
        result = Result(
            item.input,
            "body",
            "alarm" if findings else "clear",
            None,
            self.threshold,
            self._ref,
            scores,
            findings,
            simulated_input=item.simulated,
        )
        return result if self._allow_simulated else result.unless_unproven()
