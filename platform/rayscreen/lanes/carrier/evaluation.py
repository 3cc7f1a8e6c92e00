"""Evaluation of a carrier model, and scoring of pairs from a predictions file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rayscreen import boxes
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.artifacts.runtime import Networks
from rayscreen.detection import cases, scoring
from rayscreen.detection.data.duplicates import digest
from rayscreen.detection.data.sets import Labelled, clear_images, labelled_images, merged
from rayscreen.detection.evaluation import Audit, calibrate_on, evaluate_boxes, judge_on, measure, score_boxes
from rayscreen.engine.calibration import Recalibrated, Target
from rayscreen.engine.executor import Executor
from rayscreen.engine.judging import Judgement
from rayscreen.engine.outcomes import Evaluation, Omissions
from rayscreen.engine.reporting import claim_report, write_report
from rayscreen.errors import InputError, Problem, refuse_options, some
from rayscreen.evaluation.summary import Summary, provenance
from rayscreen.io import storage
from rayscreen.io.annotations.reading import has_boxes
from rayscreen.io.tables import has_columns
from rayscreen.lanes.carrier import baselines
from rayscreen.lanes.carrier.association.scorer import Scorer
from rayscreen.lanes.carrier.metrics import ScoredPairs, ap_hold, headlines
from rayscreen.lanes.carrier.pairs import SAME, Pair, PairSet, Photo, read_pairs, write_pairs
from rayscreen.lanes.carrier.photos import any_present, read_photo
from rayscreen.lanes.carrier.screener import CarrierScreener
from rayscreen.lanes.carrier.sets import KEYPOINTS, pairs_file, read_pair_set
from rayscreen.lanes.carrier.video.labels import labels_file

_TREATMENT = "Every pair of a photo that could not be read counts as an error."
_MOST_FIREARMS = 10  # only this many of a photo's detections are paired with people


@dataclass(frozen=True)
class _Judged:
    scores: np.ndarray
    detected: list[Pair] = field(default_factory=list)
    digest: str = ""
    simulated: bool = False
    problem: Problem | None = None


def evaluate(
    model: ModelFolder,
    data: str,
    executor: Executor,
    *,
    out: str | None = None,
    overwrite: bool = False,
    threshold: float | None = None,
    clear: Sequence[str] = (),
    classes: Sequence[str] = (),
    keypoints: str | None = None,
) -> Evaluation:
    """Measure a pair network on pairs, video alerts on clips, or else the firearm detector on images with boxes."""
    if table := labels_file(data):
        from rayscreen.lanes.carrier.video.evaluation import evaluate_clips

        refuse_options("clips", classes=classes, keypoints=keypoints)
        screener = CarrierScreener(model, threshold=threshold, allow_unproven=True)
        return evaluate_clips(screener, table, clear, executor, out, overwrite)
    if model.card.method == "carrier" and pairs_file(data, "test"):
        refuse_options(
            "pairs; evaluate on images with boxes for that", clear=clear, classes=classes, threshold=threshold
        )
        with claim_report(out, ["predictions.csv", "detected.csv"], overwrite):
            return _evaluate_pairs(model, data, keypoints, out, executor)
    refuse_options("images with boxes", keypoints=keypoints)
    screener = CarrierScreener(model, threshold=threshold, allow_unproven=True)
    return evaluate_boxes(screener, _labelled(data, clear, classes), Audit(), executor, out, overwrite)


def calibrate(
    screener: CarrierScreener,
    data: str,
    target: Target,
    executor: Executor,
    *,
    clear: Sequence[str] = (),
    classes: Sequence[str] = (),
) -> Recalibrated:
    """Return the firearm detector's threshold that meets a target, on images with boxes or on a table of pairs."""
    return calibrate_on(screener, _labelled(data, clear, classes), target, executor)


def judge(
    screener: CarrierScreener, data: str, executor: Executor, *, clear: Sequence[str] = (), classes: Sequence[str] = ()
) -> Judgement:
    """Return the firearm detector's scores, on images with boxes or on a table of pairs."""
    return judge_on(screener, _labelled(data, clear, classes), executor)


def score(truth: str, predictions: str, threshold: float, **options: Any) -> Evaluation | None:
    """Measure scores of pairs, or boxes against the objects in a table of pairs. Return None for anything else."""
    if storage.suffix(predictions) in (".json", ".jsonl"):
        if not _is_pairs_file(truth):
            return None
        clear, classes = options.pop("clear"), options.pop("classes")
        refuse_options("boxes", **options)
        return score_boxes(_labelled(truth, clear, classes), predictions, threshold)
    if not has_columns(predictions, ("image",)):
        return None
    keypoints = options.pop("keypoints", None)
    refuse_options("pairs", **options)
    return _score_pairs(truth, predictions, threshold, keypoints)


def _is_pairs_file(data: str) -> bool:
    return not storage.is_folder(data) and pairs_file(data, "test") is not None


def _labelled(data: str, clear: Sequence[str], renamings: Sequence[str]) -> Labelled:
    """Return the images with boxes at this place, or for a table of pairs its photos with their objects' boxes."""
    if not _is_pairs_file(data):
        return labelled_images(data, clear, renamings)
    refuse_options("a table of pairs", classes=renamings)
    pairs = read_pair_set(data, "test").sound()
    images = [photo.annotated() for photo in pairs.photos]
    classes = sorted({name for image in images for name in image.labels}, key=str.casefold)
    threat_free, skipped = clear_images(clear)
    omissions = Omissions(problems=pairs.problems, skipped=skipped)
    return Labelled(merged(images, threat_free), dict(enumerate(classes, start=1)), omissions)


def _evaluate_pairs(
    model: ModelFolder, data: str, keypoints: str | None, out: str | None, executor: Executor
) -> Evaluation:
    card, found = model.card, read_pair_set(data, "test").sound()
    poses, present = _poses(found, keypoints), any_present(found.photos)
    screener = CarrierScreener(model) if present and card.operating_point else None
    scorer = Scorer(screener.networks if screener else Networks(model))
    if scorer.association.sees_pixels and not present:
        raise InputError(f"this model needs the photos, and there is no {found.photos[0].url}", data)
    work = partial(_judge, scorer, screener, present)
    urls = [model.card_url, *(photo.url for photo in found.photos)]
    judged = list(executor.map("Scoring", lambda: work, found.photos, reads=urls))

    scored, seen = ScoredPairs(found.photos, [outcome.scores for outcome in judged]), set(card.data["digests"])
    metrics = scored.metrics(poses) | {
        "model": {"id": card.id, "simulated": card.simulated},
        "simulated_photos": sum(outcome.simulated for outcome in judged),
        "seen_in_training": sum(outcome.digest in seen for outcome in judged),
    }
    detected = [pair for outcome in judged for pair in outcome.detected] if screener else None
    if detected is not None:
        metrics["ap_hold_true_boxes"] = metrics["ap_hold"]
        metrics |= {"ap_hold": ap_hold(found.photos, detected), "ap_hold_on": "detected pairs"}
    omissions = Omissions([outcome.problem for outcome in judged if outcome.problem], problems=found.problems)
    lines, browsed = headlines(metrics), list(scored.wrong())
    if firearms := screener and _firearms(screener, data, found, executor):
        metrics["firearms"] = rates = firearms.metrics()
        lines |= {f"Firearms: {title}": text for title, text in scoring.headlines(rates).items()}
        browsed += cases.cases(firearms)
    summary = Summary(lines, provenance(card, metrics, "photos"))
    evaluation = Evaluation(metrics, summary, omissions, scored.rows, browsed.copy)
    if out:
        from rayscreen.lanes.carrier.report import sections  # Matplotlib takes a second to import

        title, shown = f"Carriers with {card.id}", sections(card, scored, detected, metrics)
        write_report(out, evaluation, title, shown, _TREATMENT, firearms.judged if firearms else None, cases.picture_of)
        write_pairs(storage.join(out, "predictions.csv"), scored.predictions(), "score")
        if detected is not None:
            write_pairs(storage.join(out, "detected.csv"), detected, "score")
    return evaluation


def _firearms(
    screener: CarrierScreener, data: str, pairs: PairSet, executor: Executor
) -> scoring.ScoredDetections | None:
    """Return the detector's results on the folder's boxes, or else on the pairs' objects; None if it knows no class.

    Boxes come first, since pairs leave out the photos that have no firearm.
    """
    images = _labelled(data if storage.is_folder(data) and has_boxes(data) else pairs.url, (), ())
    if {name.casefold() for name in screener.classes}.isdisjoint(map(str.casefold, images.labels())):
        return None
    return measure(screener, images, executor).grouped()


def _poses(found: PairSet, keypoints: str | None) -> baselines.Poses | None:
    url = keypoints or storage.join(storage.parent(found.url), KEYPOINTS)
    return baselines.read_poses(url) if keypoints or storage.exists(url) else None


def _judge(scorer: Scorer, screener: CarrierScreener | None, present: bool, photo: Photo) -> _Judged:
    def scores(pixels: np.ndarray | None) -> np.ndarray:
        if pixels is None and scorer.association.sees_pixels:
            return np.full(photo.carried.shape, np.nan)
        return scorer(pixels, photo.people, photo.objects, photo.names)

    if not present:
        return _Judged(scores(None))
    try:
        picture = read_photo(photo)
    except InputError as error:
        return _Judged(scores(None), problem=Problem(photo.url, error.cause))
    detected = _detected(screener, photo.name, picture.pixels) if screener else []
    return _Judged(scores(picture.pixels), detected, digest(picture.pixels), picture.simulated)


def _detected(screener: CarrierScreener, name: str, pixels: np.ndarray) -> list[Pair]:
    """Return each firearm, at any score, with its likeliest carrier. A pair scores detection times association."""
    firearms = screener.alarms(screener.detect([pixels])[0].found, threshold=0)[:_MOST_FIREARMS]
    if not len(firearms):
        return []
    people, scores = screener.associate(pixels, firearms)
    return [
        Pair(
            name,
            tuple(people.xyxy[by].tolist()),
            tuple(firearms.xyxy[held].tolist()),
            screener.classes[firearms.classes[held]],
            float(firearms.scores[held] * scores[held, by]),
        )
        for held, by in np.argwhere(scores > 0)
    ]


def _score_pairs(truth: str, predictions: str, threshold: float, keypoints: str | None) -> Evaluation:
    """Measure a table of predicted pairs against the true ones.

    Predictions on the true boxes must cover every listed pair. Predictions on other boxes count as detections, and get
    only an AP unless every listed pair is covered too.
    """
    found, by_image = read_pair_set(truth, "test").sound(), defaultdict(list)
    for pair in read_pairs(predictions, "score"):
        by_image[pair.image].append(pair)
    strangers = sorted(by_image.keys() - {photo.name for photo in found.photos})
    pairs = [pair for photo in found.photos for pair in by_image[photo.name]]
    scores, detections = [np.full(photo.carried.shape, np.nan) for photo in found.photos], 0
    for photo, table in zip(found.photos, scores):
        for pair in by_image[photo.name]:
            held, by = boxes.iou(np.array(pair.object), photo.objects), boxes.iou(np.array(pair.person), photo.people)
            if min(held.max(), by.max()) >= SAME:
                cell = int(held.argmax()), int(by.argmax())
                earlier = float(table[cell])
                table[cell] = np.fmax(earlier, pair.value)
            else:
                detections += 1
    missing = [photo.name for photo, table in zip(found.photos, scores) if np.isnan(table[photo.listed]).any()]
    if missing and not detections:
        raise InputError(f"has no predictions for some pairs of {len(missing)} photos: {some(missing)}", predictions)
    filled = ScoredPairs(found.photos, [np.nan_to_num(table) for table in scores], threshold)
    metrics = {"accuracy": None, "photos": len(scores)} if missing else filled.metrics(_poses(found, keypoints))
    metrics |= {"ap_hold": ap_hold(found.photos, pairs), "ap_hold_on": "detected pairs" if detections else "true boxes"}
    return Evaluation(
        metrics,
        Summary(headlines(metrics)),
        Omissions(problems=found.problems, unlabelled=strangers),
        filled.rows,
        filled.wrong,
    )
