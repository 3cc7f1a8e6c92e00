"""The two-stage detectors' steps of fixed shape, against torchvision's."""

import numpy as np
import pytest
import torch
from torchvision.models.detection._utils import BoxCoder
from torchvision.ops import box_iou, nms

from rayscreen.detection.models.detector import Truth
from rayscreen.detection.models.two_stage import RegionSampling, _sample_regions, decoded, encoded, unsuppressed
from support import random_boxes


def boxes(rng, *shape):
    return torch.tensor(random_boxes(rng, int(np.prod(shape))), dtype=torch.float32).view(*shape, 4)


@pytest.mark.parametrize("seed", range(10))
def test_suppression_keeps_what_torchvisions_does(seed):
    xyxy = boxes(np.random.default_rng(seed), 3, 400)
    for own, kept in zip(xyxy, unsuppressed(xyxy, 0.5), strict=True):
        wanted = nms(own, -torch.arange(400.0), 0.5)
        assert len(wanted) < 400 and kept.nonzero()[:, 0].tolist() == wanted.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_deltas_are_torchvisions(seed):
    (wanted, given), coder = boxes(np.random.default_rng(seed), 2, 50), BoxCoder((10, 10, 5, 5))
    torch.testing.assert_close(
        deltas := encoded(wanted, given, (10, 5)), coder.encode_single(wanted, given), atol=1e-3, rtol=1e-4
    )
    for scale in (1, 9):  # The larger meets the limit on growth.
        got = decoded(scale * deltas, given, (10, 5))
        torch.testing.assert_close(got, coder.decode_single(scale * deltas, given), atol=1e-2, rtol=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_a_sample_has_its_share_of_positives_and_is_filled_with_background(seed):
    rng, sampling = np.random.default_rng(seed), RegionSampling(24, 20, 0.25)
    torch.manual_seed(seed)
    objects, proposed = boxes(rng, 3, 2), boxes(rng, 3, 24)
    proposed[0, :8], proposed[2, 6:] = objects[0, 0], 0
    classes = torch.tensor([[1, 0], [0, -1], [-1, -1]])
    objects[classes < 0] = 0
    xyxy, matched, labels = _sample_regions(proposed, Truth(objects, classes, None, None), sampling)
    assert (labels[0] > 0).sum() == 5 and (labels[1] >= 0).all() and labels[2].tolist() == [0] * 6 + [-1] * 14
    overlaps = box_iou(xyxy, objects).nan_to_num()
    assert torch.equal(overlaps.amax(2) >= 0.5, labels > 0) and not xyxy[labels < 0].any()
    assert torch.equal(labels[labels > 0], (classes.gather(1, matched) + 1)[labels > 0])
