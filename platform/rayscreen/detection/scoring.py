"""Detections matched to labelled threats, and the rates for threats and for whole items that follow from them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from rayscreen import boxes
from rayscreen.boxes import Detections
from rayscreen.detection.data.splitting import stated_keys
from rayscreen.detection.metrics import Precision, average_precision, finite_mean
from rayscreen.evaluation.class_thresholds import ClassScores, levels
from rayscreen.evaluation.evidence import Scores
from rayscreen.evaluation.folds import link
from rayscreen.evaluation.judged import Judged, Threats, found_by_size, rates_with_intervals
from rayscreen.evaluation.metrics import rate
from rayscreen.evaluation.subgroups import by_columns
from rayscreen.evaluation.summary import decimal, figure, percent
from rayscreen.io.annotations.sets import Annotated

OVERLAP = 0.5  # the IoU at which a detection has found an object
_SIZES = {"small": (0, 32), "medium": (32, 96), "large": (96, np.inf)}  # COCO's, as the side of a square


@dataclass(frozen=True)
class Matched:
    """One image's detections, matched to its threats.

    A box of any alarming class can find a threat, since a knife that is called a gun still gets the bag opened.
    """

    threats: np.ndarray  # indices of the image's boxes that should alarm
    found_at: np.ndarray  # for each, the score of the detection that found it, or 0
    found_by: np.ndarray  # and that detection's index among the alarms, or -1
    alarms: Detections  # of the alarming classes
    false: np.ndarray  # which of those lie on no threat

    @classmethod
    def of(cls, image: Annotated, found: Detections, names: Sequence[str], alarming: np.ndarray) -> Matched:
        """Match detections to threats greedily, highest score first. `alarming` is a mask over the class `names`."""
        dangerous = alarming[image.classes(names)]
        threats, alarms = np.flatnonzero(dangerous & ~image.crowd), found[alarming[found.classes]]
        overlaps, found_by = boxes.iou(alarms.xyxy[:, None], image.xyxy[threats]), np.full(len(threats), -1)
        for alarm in np.argsort(-alarms.scores, kind="stable"):
            free = overlaps[alarm] * (found_by < 0)
            if free.max(initial=0) >= OVERLAP:
                found_by[free.argmax()] = alarm
        found_at = np.append(alarms.scores.clip(min=np.finfo(float).tiny), 0)[found_by]
        regions = np.vstack([image.xyxy[dangerous], image.ignored])
        shared = boxes.intersection(alarms.xyxy[:, None], regions)
        smaller = np.minimum(boxes.area(alarms.xyxy)[:, None], boxes.area(regions))
        is_unknown = np.isin(alarms.classes, image.unboxed_classes(names))
        return cls(threats, found_at, found_by, alarms, ~(shared > 0.5 * smaller).any(axis=1) & ~is_unknown)


@dataclass(frozen=True)
class ScoredDetections:
    """The detections on a set of labelled images, with the threshold to measure them at."""

    names: tuple[str, ...]
    alarm_classes: tuple[str, ...]
    images: Sequence[Annotated]
    found: Sequence[Detections]
    reliable: np.ndarray  # for each image: it would be clear if nothing were found
    threshold: float
    class_thresholds: Mapping[str, float] = field(default_factory=dict)
    alike: Sequence[object] = ()  # a key for each image, which near-duplicates share

    @cached_property
    def alarming(self) -> np.ndarray:
        """Return a mask of the classes that alarm."""
        return np.isin(self.names, self.alarm_classes)

    @cached_property
    def matched(self) -> list[Matched]:
        """Return each image's detections, matched to its threats. Their scores are the levels that alarm."""
        levelled = (
            replace(found, scores=levels(found.scores, found.classes, self.names, self.class_thresholds))
            for found in self.found
        )
        return [Matched.of(image, found, self.names, self.alarming) for image, found in zip(self.images, levelled)]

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
    def image_scores(self) -> np.ndarray:
        """Return each image's highest score in an alarming class, or 0."""
        return np.array([match.alarms.scores.max(initial=0) for match in self.matched])

    @cached_property
    def clear(self) -> np.ndarray:
        """Return a mask of the images that have no threat: neither a boxed one, nor one that may be unboxed."""
        return np.array([image.is_free_of(self.alarm_classes) for image in self.images])

    @property
    def inconclusive(self) -> np.ndarray:
        """Return a mask of the images that neither alarm nor can be called clear."""
        return ~self.reliable & (self.image_scores < self.threshold)

    @cached_property
    def items(self) -> np.ndarray:
        """Return the number of each image's item. The views of one bag share it."""
        return link(stated_keys(self.images)[1])

    def by_item(self, values: np.ndarray | Sequence[bool]) -> np.ndarray:
        """Return each item's highest value, from a value or a row of them for each image."""
        order = np.argsort(self.items, kind="stable")
        return np.maximum.reduceat(np.asarray(values)[order], np.flatnonzero(np.diff(self.items[order], prepend=-1)))

    @cached_property
    def sightings(self) -> list[tuple[int, int]]:
        """Return each threat's best view, as the index of an image and of one of the threats that it shows.

        Labels do not say which boxes in a bag's views are one object. So within a class, the best found of each view
        are taken for one threat, the second best for another, and so on.
        """
        views = defaultdict[tuple[int, str], dict[int, list[tuple[float, int, int]]]](dict)
        for at, (image, match) in enumerate(zip(self.images, self.matched)):
            for threat, (box, score) in enumerate(zip(match.threats.tolist(), match.found_at.tolist())):
                views[self.items[at], image.labels[box].casefold()].setdefault(at, []).append((score, at, threat))
        ranked = ([sorted(own, reverse=True) for own in kind.values()] for kind in views.values())
        return sorted(max(same)[1:] for kind in ranked for same in zip_longest(*kind, fillvalue=(-1.0, 0, 0)))

    @cached_property
    def judged(self) -> Judged:
        """Return the scores by item. A bag alarms if any view does, and can be clear only if every view can."""
        first = np.unique(self.items, return_index=True)[1]
        groups = link(self.alike or range(len(self.images)), *stated_keys(self.images))
        threats = Threats(
            self.items[[at for at, _ in self.sightings]],
            np.array([self.images[at].labels[self.matched[at].threats[threat]] for at, threat in self.sightings], str),
            np.array([self.matched[at].found_at[threat] for at, threat in self.sightings]),
        )
        names = [self.images[at].bag or self.images[at].url for at in first.tolist()]
        reliable, clear = (~self.by_item(~mask) for mask in (self.reliable, self.clear))
        return Judged(names, groups[first], self.by_item(self.image_scores), reliable, clear, threats, self.threshold)

    def scores(self, is_evidence: np.ndarray) -> Scores:
        """Return the scores that set and validate a threshold. `is_evidence` is a mask over the images."""
        judged = self.judged
        real = ~self.by_item(~is_evidence)[judged.threats.items]
        threats, clear = judged.threats.scores, judged.scores[judged.clear & judged.reliable]
        return Scores(threats, clear, threats[real], self.image_scores)

    def class_scores(self) -> ClassScores:
        """Return the scores that set thresholds by class. Every class of threat weighs the same."""
        highest, judged = np.zeros((len(self.images), len(self.names))), self.judged
        for row, match in zip(highest, self.matched):
            np.maximum.at(row, match.alarms.classes, match.alarms.scores)
        threats = np.zeros((len(self.sightings), len(self.names)))
        for row, (at, threat) in zip(threats, self.sightings):
            if (alarm := (match := self.matched[at]).found_by[threat]) >= 0:
                row[match.alarms.classes[alarm]] = match.found_at[threat]
        kinds = link(np.strings.lower(judged.threats.labels).tolist())
        clear, used = self.by_item(highest)[judged.clear & judged.reliable], highest.any(axis=0)
        names = [name for name, is_used in zip(self.names, used) if is_used]
        return ClassScores(names, clear[:, used], threats[:, used], 1 / np.bincount(kinds)[kinds])

    def lone_threats(self) -> list[tuple[str, np.ndarray]]:
        """Return the URL and the threat's box of each good image that has one threat, and alarms on it."""
        return [
            (image.url, image.xyxy[match.threats[0]])
            for image, match, reliable in zip(self.images, self.matched, self.reliable)
            if reliable and len(match.threats) == 1 and match.found_at[0] >= self.threshold
        ]

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield a row for each threat, in its best view, with the score of the detection that found it, or 0."""
        for at, threat in self.sightings:
            image, box, score = self.images[at], self.matched[at].threats[threat], self.matched[at].found_at[threat]
            truth = {"image": image.url, "label": image.labels[box], "box": image.xyxy[box].tolist()}
            yield truth | {"score": float(score), "found": bool(score >= self.threshold)}

    def metrics(self) -> dict[str, Any]:
        """Return the metrics at the threshold. No image is dropped: a threat in an unreadable one is a miss."""
        judged, values = self.judged, self.precision.values
        boxed = np.reshape([row["box"] for row in self.rows()], (-1, 4))
        kinds = np.array([label.casefold() for label in judged.threats.labels], str)
        counts = np.bincount(np.concatenate([im.classes(self.names) for im in self.images]), minlength=len(self.names))
        false_alarms = [(match.alarms.scores[match.false] >= self.threshold).sum() for match in self.matched]
        return {
            "ap50": self.precision.ap50,
            "ap": self.precision.ap,
            **self._rates(np.ones(len(judged.names), bool)),
            "false_alarms_per_image": rate(np.array(false_alarms)),
            "threshold": self.threshold,
            "images": len(self.images),
            "clear_images": int(self.clear.sum()),
            "classes": {
                name: {
                    "boxes": int(counts[kind]),
                    "ap50": finite_mean(values[0, :, kind]),
                    "ap": finite_mean(values[..., kind]),
                    **rates_with_intervals(pd=judged.pd(kinds == name.casefold())),
                }
                for kind, name in enumerate(self.names)
            },
            "sizes": found_by_size(judged.pd(), np.sqrt(boxes.area(boxed)), _SIZES),
        }

    def by_columns(self) -> tuple[dict[str, Any], list[str]]:
        """Return the rates for each value in the user's own columns, and notices. A bag has its first view's cells."""
        first = np.unique(self.items, return_index=True)[1]
        return by_columns([self.images[at].traits for at in first.tolist()], self._rates)

    def _rates(self, among: np.ndarray) -> dict[str, Any]:
        judged = self.judged
        threatened = np.bincount(judged.threats.items, minlength=len(among)) > 0
        return {
            **rates_with_intervals(
                pd=judged.pd(among[judged.threats.items]),
                pfa=judged.pfa(among),
                image_pd=judged.share(judged.alarmed, threatened & ~judged.inconclusive & among),
                clear_stopped=judged.stopped(among),
            ),
            "items": int(among.sum()),
            "threats": int(among[judged.threats.items].sum()),
            "inconclusive": int((judged.inconclusive & among).sum()),
        }


def headlines(metrics: dict[str, Any]) -> dict[str, str]:
    """Return the main metrics as text, by the titles that the user sees."""
    things = "images" if metrics["items"] == metrics["images"] else "bags"
    lines = {
        "AP50": decimal(metrics["ap50"]),
        "AP": decimal(metrics["ap"]),
        "Threats found": figure(metrics, "pd"),
        f"{things.capitalize()} with threats alarmed": figure(metrics, "image_pd"),
        f"Threat-free {things} alarmed": figure(metrics, "pfa"),
        f"Threat-free {things} stopped": figure(metrics, "clear_stopped"),
        f"Inconclusive {things}": f"{metrics['inconclusive']} of {metrics['items']}",
        "Threshold": f"{metrics['threshold']:.4g}",
    }
    if "audit" in metrics:
        lines["Found when projected into threat-free bags"] = percent(metrics["audit"]["projected_into_checkpoint"])
    return lines
