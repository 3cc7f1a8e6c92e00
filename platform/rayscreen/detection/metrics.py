"""Detection metrics: COCO's average precision, and rates for threats and for whole images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from rayscreen import boxes
from rayscreen.boxes import Detections
from rayscreen.evaluation.evidence import Scores
from rayscreen.evaluation.metrics import found_by_size, rate
from rayscreen.evaluation.summary import decimal, percent
from rayscreen.io.annotations.sets import Annotated

OVERLAP = 0.5  # the IoU at which a detection has found an object
_SIZES = {"small": (0, 32), "medium": (32, 96), "large": (96, np.inf)}  # COCO's, as the side of a square


@dataclass(frozen=True)
class Precision:
    """COCO's precision-recall curves, for each IoU threshold and class."""

    values: np.ndarray  # (IoUs from 0.5 to 0.95, 101 recalls, classes); NaN for a class with no object

    @property
    def ap50(self) -> float | None:
        """Return the mean average precision at an IoU of 0.5, or None if there are no objects."""
        return _mean(self.values[0])

    @property
    def ap(self) -> float | None:
        """Return the mean average precision over IoUs from 0.5 to 0.95, or None if there are no objects."""
        return _mean(self.values)


def _mean(values: np.ndarray) -> float | None:
    return rate(values[np.isfinite(values)])


def average_precision(
    truths: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], found: Sequence[Detections], classes: int
) -> Precision:
    """Return COCO's precision-recall curves.

    An image's truth is its boxes, their classes and their crowd flags. A crowd of class -1 is one of every class.
    """

    def data_set(images: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], key: str) -> COCO:
        entries = [
            {"image_id": image, "category_id": int(kind), "bbox": [*box[:2].tolist(), *boxes.sides(box).tolist()]}
            | {"area": float(boxes.area(box)), "iscrowd": 0, key: value.item()}
            for image, columns in enumerate(images)
            for box, given, value in zip(*columns)
            for kind in (range(classes) if given < 0 else [given])
        ]
        return COCO(
            {
                "images": [{"id": image} for image in range(len(images))],
                "categories": [{"id": kind} for kind in range(classes)],
                "annotations": [entry | {"id": number} for number, entry in enumerate(entries, start=1)],
            }
        )

    predicted = data_set([(detections.xyxy, detections.classes, detections.scores) for detections in found], "score")
    evaluation = COCOeval_faster(data_set(truths, "iscrowd"), predicted, "bbox", print_function=lambda *_: None)
    evaluation.evaluate()
    evaluation.accumulate()
    values = evaluation.eval["precision"][..., 0, -1]  # all areas, up to 100 detections
    return Precision(np.where(values < 0, np.nan, values))


@dataclass(frozen=True)
class Matched:
    """One image's detections, matched to its threats.

    A box of any alarming class can find a threat, since a knife that is called a gun still gets the bag opened.
    """

    threats: np.ndarray  # indices of the image's boxes that should alarm
    found_at: np.ndarray  # for each, the score of the detection that found it, or 0
    alarms: Detections  # of the alarming classes
    false: np.ndarray  # which of those lie on no threat

    @classmethod
    def of(cls, image: Annotated, found: Detections, names: Sequence[str], alarming: np.ndarray) -> Matched:
        """Match detections to threats greedily, highest score first. `alarming` is a mask over the class `names`."""
        dangerous = alarming[image.classes(names)]
        threats, alarms = np.flatnonzero(dangerous & ~image.crowd), found[alarming[found.classes]]
        overlaps, found_at = boxes.iou(alarms.xyxy[:, None], image.xyxy[threats]), np.zeros(len(threats))
        for alarm in np.argsort(-alarms.scores, kind="stable"):
            free = overlaps[alarm] * (found_at == 0)
            if free.max(initial=0) >= OVERLAP:
                found_at[free.argmax()] = max(alarms.scores[alarm], np.finfo(float).tiny)
        regions = np.vstack([image.xyxy[dangerous], image.ignored])
        shared = boxes.intersection(alarms.xyxy[:, None], regions)
        smaller = np.minimum(boxes.area(alarms.xyxy)[:, None], boxes.area(regions))
        is_unknown = np.isin(alarms.classes, image.unboxed_classes(names))
        return cls(threats, found_at, alarms, ~(shared > 0.5 * smaller).any(axis=1) & ~is_unknown)


@dataclass(frozen=True)
class ScoredDetections:
    """The detections on a set of labelled images, with the threshold to measure them at."""

    names: tuple[str, ...]
    alarm_classes: tuple[str, ...]
    images: Sequence[Annotated]
    found: Sequence[Detections]
    reliable: np.ndarray  # for each image: it would be clear if nothing were found
    threshold: float

    @cached_property
    def matched(self) -> list[Matched]:
        """Return each image's detections, matched to its threats."""
        alarming = np.isin(self.names, self.alarm_classes)
        return [Matched.of(image, found, self.names, alarming) for image, found in zip(self.images, self.found)]

    @cached_property
    def precision(self) -> Precision:
        """Return the precision-recall curves over all images."""
        truths = [image.truth(self.names) for image in self.images]
        judged = [
            found[~np.isin(found.classes, image.unboxed_classes(self.names))]
            for image, found in zip(self.images, self.found)
        ]
        return average_precision(truths, judged, len(self.names))

    @cached_property
    def threat_scores(self) -> np.ndarray:
        """Return, for each threat, the score of the detection that found it, or 0."""
        return np.concatenate([match.found_at for match in self.matched])

    @cached_property
    def image_scores(self) -> np.ndarray:
        """Return each image's highest score in an alarming class, or 0."""
        return np.array([match.alarms.scores.max(initial=0) for match in self.matched])

    @cached_property
    def clear(self) -> np.ndarray:
        """Return a mask of the images that have no threat: neither a boxed one, nor one that may be unboxed."""
        alarming = {name.casefold() for name in self.alarm_classes}
        return np.array(
            [
                alarming.isdisjoint(map(str.casefold, image.labels + image.unboxed)) and not len(image.ignored)
                for image in self.images
            ]
        )

    @property
    def inconclusive(self) -> np.ndarray:
        """Return a mask of the images that neither alarm nor can be called clear."""
        return ~self.reliable & (self.image_scores < self.threshold)

    def scores(self, is_evidence: np.ndarray) -> Scores:
        """Return the scores that set and validate a threshold. `is_evidence` is a mask over the images."""
        real = np.repeat(is_evidence, [len(match.threats) for match in self.matched])
        return Scores(self.threat_scores, self.image_scores[self.clear & self.reliable], self.threat_scores[real])

    def lone_threats(self) -> list[tuple[str, np.ndarray]]:
        """Return the URL and the threat's box of each good image that has one threat, and alarms on it."""
        return [
            (image.url, image.xyxy[match.threats[0]])
            for image, match, reliable in zip(self.images, self.matched, self.reliable)
            if reliable and len(match.threats) == 1 and match.found_at[0] >= self.threshold
        ]

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield a row for each threat, with the score of the detection that found it, or 0."""
        for image, matched in zip(self.images, self.matched):
            for box, score in zip(matched.threats.tolist(), matched.found_at.tolist()):
                truth = {"image": image.url, "label": image.labels[box], "box": image.xyxy[box].tolist()}
                yield truth | {"score": score, "found": score >= self.threshold}

    def metrics(self) -> dict[str, Any]:
        """Return the metrics at the threshold. No image is dropped: a threat in an unreadable one is a miss."""
        found, alarmed = self.threat_scores >= self.threshold, self.image_scores >= self.threshold
        inconclusive = self.inconclusive
        threatened = np.array([len(match.threats) > 0 for match in self.matched])
        pairs = list(zip(self.images, self.matched))
        kinds = np.concatenate([image.classes(self.names)[match.threats] for image, match in pairs])
        sizes = np.sqrt(np.concatenate([boxes.area(image.xyxy[match.threats]) for image, match in pairs]))
        counts = np.bincount(
            np.concatenate([image.classes(self.names) for image in self.images]), minlength=len(self.names)
        )
        return {
            "ap50": self.precision.ap50,
            "ap": self.precision.ap,
            "pd": rate(found),
            "pfa": rate(alarmed[self.clear & ~inconclusive]),
            "image_pd": rate(alarmed[threatened & ~inconclusive]),
            "clear_stopped": rate((alarmed | inconclusive)[self.clear]),
            "false_alarms_per_image": rate(
                np.array([(match.alarms.scores[match.false] >= self.threshold).sum() for match in self.matched])
            ),
            "threshold": self.threshold,
            "images": len(self.images),
            "clear_images": int(self.clear.sum()),
            "threats": len(found),
            "inconclusive": int(inconclusive.sum()),
            "classes": {
                name: {
                    "boxes": int(counts[kind]),
                    "ap50": _mean(self.precision.values[0, :, kind]),
                    "ap": _mean(self.precision.values[..., kind]),
                    "pd": rate(found[kinds == kind]),
                }
                for kind, name in enumerate(self.names)
            },
            "sizes": found_by_size(found, sizes, _SIZES),
        }


def headlines(metrics: dict[str, Any]) -> dict[str, str]:
    """Return the main metrics as text, by the titles that the user sees."""
    lines = {
        "AP50": decimal(metrics["ap50"]),
        "AP": decimal(metrics["ap"]),
        "Threats found": f"{percent(metrics['pd'])} of {metrics['threats']}",
        "Images with threats alarmed": percent(metrics["image_pd"]),
        "Threat-free images alarmed": percent(metrics["pfa"]),
        "Threat-free images stopped": f"{percent(metrics['clear_stopped'])} of {metrics['clear_images']}",
        "Inconclusive images": f"{metrics['inconclusive']} of {metrics['images']}",
        "Threshold": f"{metrics['threshold']:.4g}",
    }
    if "audit" in metrics:
        lines["Found when projected into threat-free bags"] = percent(metrics["audit"]["projected_into_checkpoint"])
    return lines
