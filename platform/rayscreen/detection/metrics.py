"""Detection metrics: COCO's average precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from rayscreen import boxes
from rayscreen.boxes import Detections
from rayscreen.evaluation.metrics import rate


@dataclass(frozen=True)
class Precision:
    """COCO's precision-recall curves, for each IoU threshold and class."""

    values: np.ndarray  # (IoUs from 0.5 to 0.95, 101 recalls, classes); NaN for a class with no object

    @property
    def ap50(self) -> float | None:
        """Return the mean average precision at an IoU of 0.5, or None if there are no objects."""
        return finite_mean(self.values[0])

    @property
    def ap(self) -> float | None:
        """Return the mean average precision over IoUs from 0.5 to 0.95, or None if there are no objects."""
        return finite_mean(self.values)


def finite_mean(values: np.ndarray) -> float | None:
    """Return the mean of the values that are not NaN, or None if there are none."""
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
