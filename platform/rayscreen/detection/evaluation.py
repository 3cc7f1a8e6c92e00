"""Evaluation and threshold calibration of a detector, and scoring of boxes from a predictions file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rayscreen.artifacts.card import Card
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.detection.cases import cases, picture_of
from rayscreen.detection.data.duplicates import Fingerprint
from rayscreen.detection.data.sets import Labelled, labelled_images
from rayscreen.detection.data.splitting import Grouping
from rayscreen.detection.scoring import ScoredDetections, headlines
from rayscreen.detection.screener import DetectionScreener, ImagePrediction
from rayscreen.engine.calibration import Recalibrated, Target
from rayscreen.engine.executor import Executor
from rayscreen.engine.judging import Judgement
from rayscreen.engine.outcomes import Evaluation, Omissions
from rayscreen.engine.reporting import claim_report, write_report
from rayscreen.engine.trials import under_spoiling
from rayscreen.errors import InputError, Problem, require, some
from rayscreen.evaluation.calibration import threshold_for
from rayscreen.evaluation.evidence import counts_as_evidence, first_copies
from rayscreen.evaluation.summary import Summary, provenance
from rayscreen.io import storage
from rayscreen.io.annotations.predictions import read_predictions, write_predictions
from rayscreen.io.annotations.sets import alarming
from rayscreen.io.groups import model_labelled_notices
from rayscreen.screening.envelope import Readings

if TYPE_CHECKING:
    from rayscreen.evaluation.report import Section

_PREDICTIONS = "predictions.json"
_MOSTLY = 0.9  # If fewer images are conclusive, they are of another site, for which the envelope will be set anew.
_TREATMENT = "Detections count whatever the decision. Rates of whole images leave inconclusive images out."


@dataclass(frozen=True)
class Measured:
    """A detector's results on a labelled data set."""

    scored: ScoredDetections
    simulated: list[bool]
    fingerprints: list[Fingerprint | None]  # None for an image that could not be read
    readings: list[tuple[Readings, bool]]  # of each image that could be read, with whether it holds a threat
    image_types: set[str]
    omissions: Omissions

    @property
    def digests(self) -> list[str]:
        """Return each image's digest, which is empty if it could not be read."""
        return [fingerprint.digest if fingerprint else "" for fingerprint in self.fingerprints]

    def grouped(self) -> ScoredDetections:
        """Return the results with near-duplicates known as such, which intervals and tests need."""
        read = [at for at, fingerprint in enumerate(self.fingerprints) if fingerprint]
        grouping = Grouping([self.scored.images[at] for at in read], list(filter(None, self.fingerprints)))
        groups = dict(zip(read, grouping.groups.tolist()))
        return replace(self.scored, alike=[groups.get(at, -1 - at) for at in range(len(self.fingerprints))])

    def notices(self) -> list[str]:
        """Return a notice if a model made any of the labels."""
        return model_labelled_notices((image.traits for image in self.scored.images), "images")


class Audit:
    """A hook through which a lane adds to a detector's metrics and report. This base class adds nothing."""

    def metrics(self, screener: Any, scored: ScoredDetections, executor: Executor) -> dict[str, Any]:
        """Return the lane's extra metrics."""
        return {}

    def sections(self, card: Card, metrics: dict[str, Any]) -> list[Section]:
        """Return the lane's extra report sections."""
        return []


def measure(screener: DetectionScreener, data: Labelled, executor: Executor) -> Measured:
    """Run a detector over labelled images, and match its boxes to theirs.

    A class that the model lacks still counts as a threat, which only a box of another class can find.
    """
    known = {name.casefold() for name in screener.classes}
    others = [label for label in data.labels() if label.casefold() not in known]
    if others and len(others) == len(data.labels()):
        raise InputError(f"the data's classes ({some(others)}) are not the model's ({some(screener.classes)})")
    urls = [image.url for image in data.images]
    outputs = list(
        executor.map(
            "Screening",
            lambda: partial(_look, screener),
            urls,
            reads=[screener.model.card_url, *urls],
            gpu=screener.gpu,
        )
    )
    predictions = [output.prediction for output in outputs]
    scored = ScoredDetections(
        (*screener.classes, *others),
        (*screener.point.alarm_classes, *alarming(others)),
        [replace(image, height=output.height, width=output.width) for image, output in zip(data.images, outputs)],
        [prediction.found for prediction in predictions],
        np.array([prediction.inconclusive_reason is None for prediction in predictions]),
        screener.threshold,
        screener.point.class_thresholds,
    )
    unknown = [Problem(screener.model.url, f"was not trained on {name}") for name in others]
    omissions = replace(data.omissions, problems=unknown + data.omissions.problems)
    omissions = omissions.with_failures(
        (prediction.input, prediction.inconclusive_reason, prediction.rejected)
        for prediction, score in zip(predictions, scored.image_scores)
        if score < scored.threshold
    )
    return Measured(
        scored,
        [prediction.simulated for prediction in predictions],
        [output.fingerprint for output in outputs],
        [(found.readings, not clear) for found, clear in zip(predictions, scored.clear) if found.readings],
        {output.image_type for output in outputs if output.image_type},
        omissions,
    )


class _Screened(NamedTuple):
    """An image's prediction, with what is known of the image if it could be read."""

    prediction: ImagePrediction
    height: int = 0
    width: int = 0
    fingerprint: Fingerprint | None = None
    image_type: str = ""


def _look(screener: DetectionScreener, url: str) -> _Screened:
    (prediction,) = screener.detect([url])
    if (picture := prediction.picture) is None:
        return _Screened(prediction)
    (height, width, _), fingerprint = picture.pixels.shape, Fingerprint.of(picture.pixels)
    return _Screened(replace(prediction, picture=None), height, width, fingerprint, picture.image_type)


def evaluate_boxes(
    screener: DetectionScreener, images: Labelled, audit: Audit, executor: Executor, out: str | None, overwrite: bool
) -> Evaluation:
    """Measure a detector on images with boxes. `out` gets the report, the metrics and the predictions."""
    with claim_report(out, [_PREDICTIONS], overwrite):
        card, measured = screener.model.card, measure(screener, images, executor)
        scored, seen = measured.grouped(), set(card.data["digests"])
        subgroups, notices = scored.by_columns()
        metrics = scored.metrics() | audit.metrics(screener, scored, executor)
        metrics |= {
            "groups": subgroups,
            "model": {"id": card.id, "simulated": card.simulated},
            "simulated_images": sum(measured.simulated),
            "seen_in_training": sum(digest in seen for digest in measured.digests),
        }
        if out:
            metrics["spoiling"] = under_spoiling(screener, scored.lone_threats(), executor)
        summary = Summary(headlines(metrics), provenance(card, metrics, "images") + measured.notices() + notices)
        evaluation = Evaluation(metrics, summary, measured.omissions, scored.rows, partial(cases, scored))
        if out:
            from rayscreen.detection import report  # Matplotlib takes a second to import.

            first, *rest = report.sections(card, scored, metrics)
            title = f"{card.lane.capitalize()} screening with {card.id}"
            sections = [first, *audit.sections(card, metrics), *rest]
            pictures = (lambda _: None) if screener.is_private else picture_of
            write_report(out, evaluation, title, sections, _TREATMENT, scored.judged, pictures)
            rows = [
                (image.id, image.url, found, bool(is_inconclusive), image.categories or images.categories)
                for image, found, is_inconclusive in zip(scored.images, scored.found, scored.inconclusive)
            ]
            write_predictions(storage.join(out, _PREDICTIONS), rows, scored.names)
    return evaluation


def evaluate_images(
    kind: type[DetectionScreener],
    audit: Audit,
    model: ModelFolder,
    data: str,
    executor: Executor,
    *,
    out: str | None = None,
    overwrite: bool = False,
    threshold: float | None = None,
    clear: Sequence[str] = (),
    classes: Sequence[str] = (),
) -> Evaluation:
    """Measure a model on a data set of images with boxes. A lane supplies the first two arguments."""
    screener = kind(model, threshold=threshold, allow_unproven=True)
    return evaluate_boxes(screener, labelled_images(data, clear, classes), audit, executor, out, overwrite)


def judge_on(screener: DetectionScreener, images: Labelled, executor: Executor) -> Judgement:
    """Return a detector's scores on these images, for comparing or accepting it."""
    measured, trained = measure(screener, images, executor), set(screener.model.card.data["digests"])
    scored, digests = measured.grouped(), measured.digests
    seen, simulated = scored.by_item([digest in trained for digest in digests]), scored.by_item(measured.simulated)
    repeated = ~scored.by_item(first_copies(digests))
    return Judgement(scored.judged, seen, repeated, simulated, measured.omissions, measured.notices())


def judge(
    screener: DetectionScreener,
    data: str,
    executor: Executor,
    *,
    clear: Sequence[str] = (),
    classes: Sequence[str] = (),
) -> Judgement:
    """Return a detector's scores on a data set of images with boxes."""
    return judge_on(screener, labelled_images(data, clear, classes), executor)


def calibrate(
    screener: DetectionScreener,
    data: str,
    target: Target,
    executor: Executor,
    *,
    clear: Sequence[str] = (),
    classes: Sequence[str] = (),
) -> Recalibrated:
    """Return the threshold that meets a target on a data set of images with boxes."""
    return calibrate_on(screener, labelled_images(data, clear, classes), target, executor)


def calibrate_on(screener: DetectionScreener, images: Labelled, target: Target, executor: Executor) -> Recalibrated:
    """Return the threshold that meets a target on these images."""
    measured = measure(screener, images, executor)
    trained = set(screener.model.card.data["digests"])
    # The envelope is set anew, so every image that can be read counts.
    scored = replace(measured.scored, reliable=np.array(measured.digests) != "")
    is_evidence = counts_as_evidence(measured.simulated, measured.digests, trained)
    scores = scored.scores(is_evidence)
    require(target.pfa is None or len(scores.clear) > 0, "--pfa needs threat-free images, which --clear names")
    chosen = target.choose(scores, scored.class_scores, "threats", "threat-free images")
    conclusive = measured.scored.scores(is_evidence).clear
    if target.pfa and not target.by_class and len(conclusive) > _MOSTLY * len(scores.clear):
        # The few that were inconclusive may stay so. `evaluate` leaves those out of its rate, which must hold too.
        chosen = chosen._replace(threshold=max(chosen.threshold, threshold_for(conclusive, target.pfa)))
    scored = replace(scored, threshold=chosen.threshold, class_thresholds=chosen.class_thresholds)
    return Recalibrated(
        chosen,
        scored.scores(is_evidence),
        metrics := scored.metrics(),
        headlines(metrics),
        len(trained.intersection(measured.digests)),
        replace(measured.omissions, unusable=[]),
        measured.readings,
        scored.lone_threats(),
        outside=float(np.mean(scored.reliable & ~measured.scored.reliable)),
        preprocessing={"image_types": sorted(measured.image_types)},
    )


def score_boxes(truth: Labelled, predictions: str, threshold: float) -> Evaluation:
    """Measure a file of COCO results against labelled images."""
    read = read_predictions(predictions, truth.images, truth.categories)
    scored = ScoredDetections(read.names, alarming(read.names), truth.images, read.found, read.conclusive, threshold)
    metrics = scored.metrics()
    omissions = replace(truth.omissions, unlabelled=read.unknown_ids, problems=read.problems + truth.omissions.problems)
    return Evaluation(metrics, Summary(headlines(metrics)), omissions, scored.rows, partial(cases, scored))
