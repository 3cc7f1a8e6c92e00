"""Metrics of association: accuracy on the true boxes, and HICO-DET's average precision for "hold"."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rayscreen import boxes
from rayscreen.evaluation.cases import Case
from rayscreen.evaluation.judged import Rate, rates_with_intervals
from rayscreen.evaluation.summary import decimal, figure, percent
from rayscreen.lanes.carrier import baselines
from rayscreen.lanes.carrier.pairs import Pair, Photo

CARRIED = 0.5  # the score from which a pair counts as carried
_INCLUSIVE = np.array([0, 0, 1, 1])  # HICO-DET counts a box's last pixel too


def hold_curve(photos: Sequence[Photo], predictions: Iterable[Pair]) -> tuple[np.ndarray, np.ndarray]:
    """Return the recall and the precision after each prediction, best first.

    A prediction is matched only to the true pair that it overlaps most. If that one is taken, it is a false positive.
    """
    holds = {}
    for photo in photos:
        held, by = np.nonzero(photo.carried == 1)
        holds[photo.name] = np.stack([photo.people[by], photo.objects[held]], axis=1) + _INCLUSIVE  # (holds, 2, 4)
    taken: dict[str, set[int]] = defaultdict(set)
    right = []
    for pair in sorted(predictions, key=lambda prediction: -prediction.value):
        overlaps = boxes.iou(np.array([pair.person, pair.object]) + _INCLUSIVE, holds[pair.image]).min(axis=1)
        right.append(overlaps.max(initial=0) >= 0.5 and overlaps.argmax() not in taken[pair.image])
        if right[-1]:
            taken[pair.image].add(int(overlaps.argmax()))
    found = np.cumsum(right)
    return found / max(sum(map(len, holds.values())), 1), found / np.arange(1, len(found) + 1)


def ap_hold(photos: Sequence[Photo], predictions: Iterable[Pair]) -> float | None:
    """Return the 11-point average precision for "hold", or None if no pair is carried."""
    if not any((photo.carried == 1).any() for photo in photos):
        return None
    recall, precision = hold_curve(photos, predictions)
    return float(np.mean([precision[recall >= level - 1e-9].max(initial=0) for level in np.arange(11) / 10]))


def _rates(truth: np.ndarray, verdicts: np.ndarray, judged: np.ndarray, photos: np.ndarray) -> dict[str, Any]:
    right, claimed = (verdicts == truth) & judged, verdicts & judged
    return {
        **rates_with_intervals(
            accuracy=Rate(right, photos),
            recall=Rate(right[truth], photos[truth]),
            precision=Rate(truth[claimed], photos[claimed]),
        ),
        "errors": int((~right).sum()),
        "pairs": len(truth),
        "held": int(truth.sum()),
    }


@dataclass(frozen=True)
class ScoredPairs:
    """The scores of the pairs in a set of photos, with the threshold to measure them at."""

    photos: Sequence[Photo]
    scores: Sequence[np.ndarray]  # (objects, people) for each photo; NaN where it could not be judged
    threshold: float = CARRIED

    def listed(self, values: Iterable[np.ndarray]) -> np.ndarray:
        """Return the entries of the listed pairs as one array, given an (objects, people) array for each photo."""
        return np.concatenate([value[photo.listed] for photo, value in zip(self.photos, values)])

    def predictions(self) -> list[Pair]:
        """Return each listed pair with its score, which is 0 if it could not be judged."""
        return [pair for photo, scores in zip(self.photos, self.scores) for pair in photo.pairs(np.nan_to_num(scores))]

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield a row for each listed pair, with its truth and its score."""
        truth = self.listed(photo.carried == 1 for photo in self.photos).tolist()
        for pair, carried in zip(self.predictions(), truth):
            boxed = {"image": pair.image, "person_box": pair.person, "box": pair.object, "label": pair.name}
            yield boxed | {"carried": carried, "score": pair.value}

    def wrong(self) -> Iterator[Case]:
        """Yield a case for each pair that is judged wrongly. Its truth is the person's box, beside the object's."""
        urls = {photo.name: photo.url for photo in self.photos}
        for row in self.rows():
            if row["carried"] != (row["score"] >= self.threshold):
                truth, said = ("carried", "not carried") if row["carried"] else ("not carried", "carried")
                place = f"{row['label']} (dashed box) and person (solid box)"
                outcome = truth, said, row["score"], row["score"], False, row["person_box"], row["box"], place
                yield Case(urls[row["image"]], "wrong pair", *outcome, doubt=abs(row["carried"] - row["score"]))

    def metrics(self, poses: baselines.Poses | None = None) -> dict[str, Any]:
        """Return the metrics of the scores and of the baselines. A pair that could not be judged is an error."""
        truth, scores = self.listed(photo.carried == 1 for photo in self.photos), self.listed(self.scores)
        verdicts, judged = scores >= self.threshold, np.isfinite(scores)
        names = np.array([pair.name.casefold() for pair in self.predictions()])
        photos = self.listed(np.full(photo.carried.shape, at) for at, photo in enumerate(self.photos))
        return _rates(truth, verdicts, judged, photos) | {
            "ap_hold": ap_hold(self.photos, self.predictions()),
            "ap_hold_on": "true boxes",
            "photos": len(self.photos),
            "inconclusive": sum(bool(np.isnan(photo_scores).any()) for photo_scores in self.scores),
            "classes": {
                name: _rates(*(column[names == name] for column in (truth, verdicts, judged, photos)))
                for name, _ in Counter(names.tolist()).most_common()
            },
            "baselines": {
                name: _rates(truth, self.listed(map(rule, self.photos)), np.ones(len(truth), bool), photos)
                for name, rule in baselines.rules(poses).items()
            },
        }


def headlines(metrics: dict[str, Any]) -> dict[str, str]:
    """Return the main metrics as text, by the titles that the user sees."""
    lines = {f"AP for hold, on {metrics['ap_hold_on']}": decimal(metrics["ap_hold"])}
    if metrics["accuracy"] is None:
        return lines
    return {
        "Accuracy on the true boxes": figure(metrics, "accuracy"),
        "Errors": f"{metrics['errors']} of {metrics['pairs']} pairs",
        "Held pairs found, on the true boxes": figure(metrics, "recall"),
        "Precision on the true boxes": figure(metrics, "precision"),
        **lines,
        **{f"Accuracy of {name}": percent(rates["accuracy"]) for name, rates in metrics["baselines"].items()},
        "Inconclusive photos": f"{metrics['inconclusive']} of {metrics['photos']}",
    }
