import numpy as np
import pytest
import torch
from torchvision import ops

from rayscreen import boxes
from rayscreen.boxes import Detections
from support import random_boxes


@pytest.mark.parametrize("seed", range(5))
def test_overlaps_and_suppression_agree_with_torchvision(seed):
    rng = np.random.default_rng(seed)
    xyxy, scores, classes = random_boxes(rng, 60), rng.uniform(0.75, 1, 60), rng.integers(3, size=60)
    tensors = [torch.tensor(it) for it in (xyxy, scores, classes)]
    assert np.allclose(boxes.iou(xyxy[:, None], xyxy), ops.box_iou(tensors[0], tensors[0]))
    merged, kept = Detections(xyxy, scores, classes).merged(0.3), ops.batched_nms(*tensors, 0.3).numpy()
    assert np.array_equal(merged.scores, scores[kept]) and (boxes.iou(merged.xyxy, xyxy[kept]) > 0.6).all()


def test_a_weak_part_of_an_object_goes_and_a_sure_object_inside_another_stays():
    xyxy = np.array([[0, 0, 100, 100], [10, 10, 30, 30], [60, 60, 90, 90]], float)
    assert Detections(xyxy, np.array([0.9, 0.2, 0.8]), np.zeros(3, int)).merged().scores.tolist() == [0.9, 0.8]
    assert not len(Detections.none().merged())


def test_a_part_goes_whatever_its_class_unless_it_is_surer_than_the_whole_or_that_is_a_person():
    xyxy = np.array([[0, 0, 300, 300], [70, 70, 90, 90], [0, 0, 100, 100], [10, 10, 30, 30], [85, 0, 125, 40]], float)
    found = Detections(xyxy, np.array([0.95, 0.9, 0.8, 0.79, 0.7]), np.array([0, 1, 1, 2, 1]))
    assert found.without_parts(found.classes > 0).scores.tolist() == [0.95, 0.9, 0.8, 0.7]
    assert not len(Detections.none().without_parts(np.zeros(0, bool)))
