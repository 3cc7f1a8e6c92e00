"""Adaptation to a site from its unlabelled images."""

import shutil

import numpy as np
import pytest
import torch

import rayscreen
from rayscreen.detection.config import SelfTraining
from rayscreen.detection.data.colours import colour_moments, recoloured
from rayscreen.detection.data.examples import FINER, Example
from rayscreen.detection.self_training import pseudo_labelled
from rayscreen.detection.views import View
from rayscreen.io.images import SIMULATED, read_picture, write_image
from rayscreen.lanes.samples import first_fit
from rayscreen.training.trainer import Trainer

TINY = {"backbone": "test_resnet", "weights": None, "size": 96, "int8": False}
TINY |= {"augmentation": {"crop": 64, "crops_per_image": 2}, "schedule": {"epochs": 3}}


@pytest.fixture(scope="module")
def site(bags, tmp_path_factory):
    """Bags with and without threats, from a scanner with other colours."""
    folder = tmp_path_factory.mktemp("site")
    for path in [*sorted(bags.glob("test/*.jpg"))[:10], *sorted(bags.glob("clear_test/*.jpg"))[:10]]:
        write_image(str(folder / path.name), read_picture(path).pixels[..., [1, 0, 2]], SIMULATED)
    return folder


@pytest.mark.parametrize("seed", range(4))
def test_recolouring_gives_the_wanted_moments_and_leaves_the_belt_white(seed):
    rng = np.random.default_rng(seed)
    first, second = (1 - (0.1 + 0.4 * rng.random((64, 64, 3))) @ (np.eye(3) + rng.random((3, 3)) / 6) for _ in "ab")
    first[:8] = 1
    own, wanted = (colour_moments(View(pixels.astype("f4"), 1), 1) for pixels in (first, second))
    changed = recoloured(first.astype("f4"), own, wanted, 1)
    assert np.allclose(colour_moments(View(changed, 1), 1), wanted, atol=3e-4) and np.allclose(changed[:8], 1)


def test_confident_boxes_become_labels_and_doubtful_ones_are_never_taught_as_background(tmp_path):
    class Teacher(torch.nn.Linear):
        pad_value = 1.0

        def forward(self, image):
            xyxy = torch.tensor([[0.0, 0, 20, 20], [30, 30, 50, 50], [60, 60, 80, 80]])
            return xyxy, torch.tensor([[0.3, 0.9], [0.3, 0.0], [0.1, 0.0]])

    (tmp_path / "a").write_bytes(bytes(130 * 130 * 3))
    example = Example(str(tmp_path / "a"), (130, 130, 3), "uint8", 255, np.zeros((0, 4)), *np.zeros((2, 0)), False)
    labelled = pseudo_labelled(example, Teacher(1, 1), SelfTraining(confident=0.5, doubtful=0.2), ())
    assert labelled.classes.tolist() == [1, -1] and np.allclose(labelled.xyxy[1], np.array([30, 30, 50, 50]) * FINER)


@pytest.mark.parametrize("method", ["baggage", "firearm"])
def test_the_site_enters_after_the_burn_in_within_one_budget_and_a_resumed_fit_is_the_same(
    method, small_data, site, tmp_path
):
    changes = TINY | {"self_training": {"confident": 0.05, "doubtful": 0.02}}
    fit = first_fit(method, small_data[method], str(tmp_path / "a"), changes=changes, unlabelled=[str(site)])
    trainer, counts = Trainer(fit, torch.device("cpu")), []
    for epoch in range(2):
        list(trainer.steps(epoch))
        keys = fit.task.training_data(np.random.default_rng(0)).keys[:, 0]
        counts.append((len(keys), sum(fit.task.cropper.examples[at].unlabelled for at in keys)))
    total = counts[0][0]
    assert counts == [(total, 0), (total, int(total * SelfTraining.share))]

    again = first_fit(method, small_data[method], str(tmp_path / "b"), changes=changes, unlabelled=[str(site)])
    resumed = Trainer(again, torch.device("cpu"))
    resumed.module.load_state_dict(trainer.module.state_dict())
    assert next(resumed.steps(2))["loss"] == next(trainer.steps(2))["loss"]


def test_an_adapted_model_accepts_the_site_and_says_that_it_is_not_validated_there(bag_model, bags, site, tmp_path):
    def inconclusive(model):
        results = rayscreen.screen(model, site, threshold=0.9999, allow_unproven=True).results
        return sum(result.decision == "inconclusive" for result in results)

    few = shutil.copytree(bags / "train", tmp_path / "few", ignore=lambda _, names: sorted(names)[40:])
    changes = {"int8": False, "augmentation": {"crop": 64, "crops_per_image": 2}}
    trained = rayscreen.train(
        "baggage", few, tmp_path / "a", from_=bag_model, unlabelled=site, config=changes, epochs=1
    )
    assert inconclusive(bag_model) > 15 and inconclusive(tmp_path / "a") <= 2
    card = trained.model.card
    assert card.data["unlabelled_images"] == 20 and "are not validated" in card.operating_point.rule
    assert rayscreen.load(tmp_path / "a").screen(next(site.iterdir())).model.pd is None
    with pytest.raises(rayscreen.InputError, match="no readable image that is not also"):
        rayscreen.train("baggage", few, tmp_path / "b", unlabelled=few, config=TINY)
