import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from rayscreen.boxes import Detections
from rayscreen.detection.scoring import ScoredDetections
from rayscreen.io.annotations.sets import Annotated
from support import random_boxes

NAMES = ("gun", "knife", "person")


def annotated(xyxy, classes, crowd=None):
    crowd = np.zeros(len(classes), bool) if crowd is None else crowd
    return Annotated("", 0, 200, 200, np.reshape(xyxy, (-1, 4)), tuple(NAMES[it] for it in classes), crowd)


def detections(*rows):
    table = np.array(rows, float).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int))


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_is_pycocotools(seed):
    rng, images, found, truth, results = np.random.default_rng(seed), [], [], [], []
    for image in range(12):
        count = rng.integers(4)
        xyxy, classes, crowd = random_boxes(rng, count), rng.integers(3, size=count), rng.random(count) < 0.15
        guesses = np.vstack([xyxy + rng.normal(0, 2, xyxy.shape), random_boxes(rng, 2)])
        images.append(annotated(xyxy, classes, crowd))
        found.append(Detections(guesses, rng.random(count + 2), np.append(classes, rng.integers(3, size=2))))
        for rows, entries, key in (
            (zip(xyxy, classes, crowd), truth, "iscrowd"),
            (zip(guesses, found[-1].classes, found[-1].scores), results, "score"),
        ):
            for (x1, y1, x2, y2), kind, value in rows:
                entry = {"id": len(entries) + 1, "image_id": image, "category_id": kind, "area": 1, key: value}
                entries.append(entry | {"bbox": [x1, y1, x2 - x1, y2 - y1]})
    reference = COCO()
    reference.dataset = {"info": {}, "images": [{"id": it} for it in range(12)], "annotations": truth}
    reference.dataset["categories"] = [{"id": it} for it in range(3)]
    reference.createIndex()
    evaluation = COCOeval(reference, reference.loadRes(results), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    metrics = ScoredDetections(NAMES, NAMES[:2], images, found, np.ones(12, bool), 0.5).metrics()
    assert [metrics["ap"], metrics["ap50"]] == pytest.approx(evaluation.stats[:2])


def test_rates_by_hand():
    box, elsewhere = [10, 10, 50, 50], [100, 100, 150, 150]
    cases = [
        (annotated(box, [0]), detections([*box, 0.9, 1]), True),  # found, under another alarming name
        (annotated(box, [0]), detections([*elsewhere, 0.9, 0]), True),  # stopped, but not found
        (annotated(box, [1]), detections([*box, 0.4, 1]), True),
        (annotated(box, [1]), detections(), False),
        (annotated(box, [2]), detections([*box, 0.9, 2]), True),  # a person is no threat
        (annotated([], []), detections([*box, 0.5, 0]), True),
        (annotated([], []), detections(), False),
    ]
    images, found, reliable = zip(*cases)
    metrics = ScoredDetections(NAMES, NAMES[:2], images, found, np.array(reliable), 0.5).metrics()
    expected = {"pd": 1 / 4, "image_pd": 2 / 3, "pfa": 1 / 2, "clear_stopped": 2 / 3, "false_alarms_per_image": 2 / 7}
    assert {key: metrics[key] for key in expected} == pytest.approx(expected) and metrics["inconclusive"] == 2


def test_no_detections_and_no_threats_are_measured_too():
    missed = ScoredDetections(
        NAMES, NAMES, [annotated([0, 0, 9, 9], [0])], [detections()], np.ones(1, bool), 0.5
    ).metrics()
    empty = ScoredDetections(NAMES, NAMES, [annotated([], [])], [detections()], np.ones(1, bool), 0.5).metrics()
    assert (missed["ap50"], missed["pd"], missed["pfa"]) == (0, 0, None)
    assert (empty["ap50"], empty["pd"], empty["pfa"]) == (None, None, 0)
