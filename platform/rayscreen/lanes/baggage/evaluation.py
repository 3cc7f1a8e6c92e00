"""Measuring a baggage model: a detector's metrics, and the shortcut audit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from rayscreen.artifacts.card import Card
from rayscreen.config import to_plain
from rayscreen.detection.data.sets import labelled_images
from rayscreen.detection.evaluation import Audit, calibrate_on, evaluate_images
from rayscreen.detection.scoring import ScoredDetections
from rayscreen.engine.calibration import Recalibrated, Target
from rayscreen.engine.executor import Executor
from rayscreen.io.images import read_picture
from rayscreen.lanes.baggage import audit
from rayscreen.lanes.baggage.ood import ImageStats, OODDetector
from rayscreen.lanes.baggage.preprocessor import XrayPreprocessor
from rayscreen.lanes.baggage.screener import BaggagePreprocessing, BaggageScreener

if TYPE_CHECKING:
    from rayscreen.evaluation.report import Section


class ShortcutAudit(Audit):
    """Projects threats into checkpoint bags, to test whether the detector has learnt never to alarm on such bags."""

    def metrics(self, screener: BaggageScreener, scored: ScoredDetections, executor: Executor) -> dict[str, Any]:
        if not (trials := audit.plan(scored, screener.classes)):
            return {}
        scores = executor.map("Auditing", lambda: partial(audit.found_at, screener), trials)
        return {"audit": audit.summary(scored, trials, list(scores))}

    def sections(self, card: Card, metrics: dict[str, Any]) -> list[Section]:
        from rayscreen.lanes.baggage.report import sections

        return sections(card, metrics)


evaluate = partial(evaluate_images, BaggageScreener, ShortcutAudit())


def calibrate(
    screener: BaggageScreener,
    data: str,
    target: Target,
    executor: Executor,
    *,
    clear: Sequence[str] = (),
    classes: Sequence[str] = (),
) -> Recalibrated:
    """Return the threshold that meets a target on images with boxes, and limits that fit their scanner."""
    images = labelled_images(data, clear, classes)
    chosen = calibrate_on(screener, images, target, executor)
    unread = {problem.file for problem in chosen.omissions.rejected}
    urls = [image.url for image in images.images if image.url not in unread]
    stats = list(executor.map("Reading", lambda: partial(_stats, screener.preprocessor), urls))
    earlier, learnt = screener.model.preprocessing(BaggagePreprocessing).familiarity, OODDetector.learn(stats, 0)
    # Threats are as large as before, and a few images teach no test of scale.
    familiarity = replace(learnt, most_opaque=earlier.most_opaque, scales=learnt.scales or earlier.scales)
    return replace(chosen, preprocessing=chosen.preprocessing | {"familiarity": to_plain(familiarity)})


def _stats(preprocessor: XrayPreprocessor, url: str) -> ImageStats:
    pixels = read_picture(url).pixels
    return ImageStats.for_learning(preprocessor.view(pixels), pixels)
