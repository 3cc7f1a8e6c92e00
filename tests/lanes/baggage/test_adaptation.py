from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from rayscreen.detection.models.detector import Blueprint, Pass, Truth
from rayscreen.lanes.baggage.adaptation import AdaptiveLearner
from rayscreen.lanes.baggage.config import PRESETS
from support import random_boxes

CLEAR = {"from_site": torch.tensor([False, False, True, True])}


def learner(method, **changes):
    torch.manual_seed(0)
    config = replace(PRESETS["fast"], method=method, weights=None, **changes)
    return AdaptiveLearner(Blueprint(config, 1, 1.0).build(), config)


def one_pass(seed):
    """Two staged images and two clear ones, one of which has a projected threat."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    threats = torch.tensor(random_boxes(rng, 8), dtype=torch.float32).view(4, 2, 4)
    threats[3], threats[2, 1] = 0, 0
    regions = torch.tensor(np.column_stack([np.arange(80) % 4, random_boxes(rng, 80)]), dtype=torch.float32)
    regions[0, 1:] = torch.cat([threats[0, 0, :2] + 1, threats[0, 0, :2] + 2])  # a speck inside a threat
    features, vectors = torch.randn(4, 128, 10, 10, requires_grad=True), torch.randn(80, 256, requires_grad=True)
    return Pass({}, Truth(threats, None, None, None), features, regions, vectors)


def slopes(module, done, terms=None):
    total = sum(loss for term, loss in module.other_losses(done, CLEAR).losses.items() if term in (terms or [term]))
    return torch.autograd.grad(total, [done.features, done.vectors, module.image[0].weight, module.instance[0].weight])


@pytest.mark.parametrize("seed", range(5))
def test_no_threat_feature_reaches_a_discriminator(seed):
    done, module = one_pass(seed), learner("instance_image")
    painted = np.zeros((4, 160, 160), bool)
    for image, box in np.ndindex(4, 2):
        x1, y1, x2, y2 = done.truth.xyxy[image, box].tolist()
        painted[image, int(y1) : int(np.ceil(y2)), int(x1) : int(np.ceil(x2))] = True
    cells = torch.tensor(painted.reshape(4, 10, 16, 10, 16).any(axis=(2, 4)))
    overlaps = box_iou(done.rois[:, None, 1:], done.truth.xyxy[done.rois[:, 0].long()])[:, 0].amax(1)
    regions = (overlaps >= 0.01) | (torch.arange(80) == 0)

    of_features, of_vectors, *_ = slopes(module, done)
    assert torch.equal(of_features.abs().sum(1) > 0, ~cells)
    assert not of_vectors[regions].any() and of_vectors[overlaps == 0].abs().sum(1).all()
    poisoned = done._replace(
        features=done.features.masked_fill(cells[:, None], torch.nan),
        vectors=done.vectors.masked_fill(regions[:, None], torch.nan),
    )
    assert module.other_losses(poisoned, CLEAR) == module.other_losses(done, CLEAR)


@pytest.mark.parametrize(("terms", "direction"), [(("instance", "image"), -1), (("consistency",), 1)])
def test_the_features_work_against_the_discriminators_but_for_their_consistency(terms, direction):
    done, module = one_pass(0), learner("instance_image", reversal_weight=0.1)
    got = slopes(module, done, terms)

    def total(step):
        return float(sum(module.other_losses(step, CLEAR).losses[term] for term in terms).detach())

    for name, slope in zip(("features", "vectors"), got):
        step = 0.05 * slope / slope.norm()
        ahead, behind = (total(done._replace(**{name: getattr(done, name) + sign * step})) for sign in (1, -1))
        assert (ahead - behind) / 0.1 == pytest.approx(direction * float(slope.norm()) / 0.1, rel=0.1)
    before = total(done)
    module.image[0].weight.data -= got[2]
    module.instance[0].weight.data -= got[3]
    assert total(done) < before


@pytest.mark.parametrize(
    ("method", "adapted"), [("naive", [False, False]), ("instance", [False, True]), ("instance_image", [True, True])]
)
def test_the_method_selects_which_discriminators_act_on_the_detector(method, adapted):
    done, module = one_pass(0), learner(method)
    assert [bool(it.any()) for it in slopes(module, done)] == [*adapted, True, True]
    assert ("consistency" in module.other_losses(done, CLEAR).losses) == all(adapted)


def test_consistency_is_a_distance_and_not_its_square():
    done, module = one_pass(0), learner("instance_image", adaptation_weight=1)
    for head, probability in ((module.instance, 0.8), (module.image, 0.5)):
        head[2].weight.data.zero_()
        head[2].bias.data.fill_(torch.tensor(probability).logit())
    assert module.other_losses(done, CLEAR).losses["consistency"].item() == pytest.approx(0.3)


def test_the_reversal_rises_over_its_ramp():
    done, module, sizes = one_pass(0), learner("instance", reversal_ramp=100), []
    for steps in (9, 49, 99, 500):
        module.average.steps.fill_(steps)
        sizes.append(float(slopes(module, done)[1].norm()))
    assert np.divide(sizes, sizes[-1]) == pytest.approx([0.1, 0.5, 1, 1], rel=1e-3)


@pytest.mark.parametrize("method", ["naive", "instance"])
def test_an_adversary_sees_every_proposal_and_a_probe_only_the_sampled_ones(method):
    module, seen = learner(method), []
    module.instance.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    nothing = {"xyxy": torch.zeros(4, 1, 5, 4), "classes": torch.full((4, 1), -1), "angles": torch.zeros(4, 1)}
    module(CLEAR | nothing | {"pixels": torch.rand(4, 160, 160, 3), "unboxed": torch.zeros(4, 1, dtype=torch.bool)})
    sampling = module.network.sampling
    assert seen == [4 * (sampling.proposed if method == "instance" else sampling.sampled)]
