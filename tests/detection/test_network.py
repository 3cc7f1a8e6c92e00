import numpy as np
import pytest
import torch

from rayscreen.detection.data.crops import Objects, warp
from rayscreen.detection.data.examples import Example
from rayscreen.detection.models.orientation import Aligner


@pytest.mark.parametrize("seed", range(8))
def test_a_turned_objects_box_and_angle_follow_its_pixels(seed):
    rng = np.random.default_rng(seed)
    ys, xs = np.mgrid[:200, :200] + 0.5
    ellipse = (((xs - 90) / 50) ** 2 + ((ys - 110) / 12) ** 2 <= 1).astype(np.float32)
    example = Example(
        "", (200, 200, 3), "uint8", 255, np.array([[40.0, 98, 140, 122]]), np.zeros(1, int), np.zeros(1), False
    )
    angle = rng.uniform(0, 2 * np.pi)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (
        rng.choice([-1.4, 0.8]),
        1.1,
    )
    matrix = np.column_stack([linear, 150 - linear @ (90, 110)])
    rows, columns = np.nonzero(warp(ellipse, matrix, (300, 300), 0) > 0.5)
    moved = Objects.of(example, matrix)
    assert np.allclose(moved.xyxy[0, 0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.5)
    axis = np.linalg.eigh(np.cov(columns, rows))[1][:, -1]
    assert abs(np.sin(np.arctan2(axis[1], axis[0]) - np.radians(moved.angles[0]))) < 0.02


@pytest.mark.parametrize(("degrees", "bar"), [(0, np.s_[2, :]), (90, np.s_[:, 2]), (225, (range(5), range(5)))])
def test_a_region_is_turned_so_that_its_object_lies_level(degrees, bar):
    pooled = torch.zeros(5, 5)
    pooled[bar] = 1
    upright = Aligner(1, 5)(pooled[None, None], torch.tensor([float(degrees)]))[0][0, 0]
    assert upright[2].min() > 0.49 and upright[[0, 4]].max() < 0.01
