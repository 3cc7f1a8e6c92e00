from dataclasses import replace

import numpy as np
import pytest
import torch

from rayscreen import boxes
from rayscreen.config import override
from rayscreen.detection.data.crops import Cutting
from rayscreen.detection.data.examples import Example
from rayscreen.io.annotations.reading import read_boxes
from rayscreen.io.annotations.sets import Annotated
from rayscreen.io.images import read_picture
from rayscreen.lanes.baggage.adaptation import BaggageTask
from rayscreen.lanes.baggage.config import PRESETS
from rayscreen.lanes.baggage.preprocessor import XrayPreprocessor
from rayscreen.lanes.baggage.projection import projected
from rayscreen.training.trainer import Fit

NAMES = ("Gun", "Knife", "Wrench")


@pytest.fixture(scope="module")
def examples(bags, tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("examples"), read_boxes(str(bags))
    return [
        Example.write(str(folder / str(index)), read_picture(image.url).pixels, image, NAMES, XrayPreprocessor(0.4))
        for index, image in enumerate(found.images[-8:] + found.clear[:8])
    ]


def test_a_projected_threat_multiplies_its_own_transmission_and_leaves_its_old_bag_behind():
    threat = np.ones((60, 80, 3), np.float32)
    threat[20:40, 20:60] = (0.2, 0.4, 0.7)
    cutting = Cutting(
        threat * np.float32([0.9, 0.7, 0.5]), np.array([100, 100, 180, 160]), np.array([118, 118, 162, 142])
    )
    added = projected(cutting, np.array([[1.0, 0, -90], [0, 1, -95]]), (100, 70))
    assert np.allclose(np.exp(-added), np.pad(threat, ((5, 5), (10, 10), (0, 0)), constant_values=1), atol=1e-3)


@pytest.mark.parametrize(("method", "projection"), [("baseline", False), ("naive", False), ("naive", True)])
def test_clear_bags_enter_the_detection_loss_and_hold_threats_only_by_projection(examples, method, projection):
    task = BaggageTask(replace(PRESETS["fast"], method=method, projection=projection), NAMES, examples, [])
    rows = task.training_data(np.random.default_rng(0)).keys
    batch = task.load_crops(rows)
    assert len(rows) == 8 * task.config.augmentation.crops_per_image
    assert batch["from_site"].any() == (method != "baseline")
    assert (batch["classes"][batch["from_site"]] >= 0).any() == projection
    assert torch.equal(task.load_crops(rows[:4])["pixels"], batch["pixels"][:4]), "a row is always the same crop"


def test_every_box_of_a_crop_holds_its_threat(tmp_path):
    pixels = np.full((200, 200, 3), 255, np.uint8)
    pixels[80:120, 70:130] = 20
    (tmp_path / "a").write_bytes(pixels.tobytes())
    box = np.array([[70.0, 80, 130, 120]])
    example = Example(str(tmp_path / "a"), pixels.shape, "uint8", 255, box, np.zeros(1, int), np.full(1, np.nan), False)
    config = override(PRESETS["fast"], {"augmentation": {"turned": 0, "pasted": 2, "colour": 0}})
    cropper, counts = BaggageTask(config, NAMES, [example], []).cropper, []
    for seed in range(40):
        crop = cropper(example, np.random.default_rng(seed))
        centres = np.argwhere(crop.pixels[..., 0] < 0.5)[:, ::-1] + 0.5
        inside = boxes.intersection(boxes.around(centres, np.full(2, 2))[:, None], crop.objects.xyxy[:, 0]) > 0
        assert inside.any(axis=1).all() and (inside.sum(axis=0) > 0.8 * boxes.area(crop.objects.xyxy[:, 0]) - 60).all()
        counts.append(len(crop.objects.classes))
    assert min(counts) >= 1 and max(counts) >= 3


def test_the_paper_preset_takes_training_steps(examples, tmp_path):
    small = {
        "weights": None,
        "augmentation": {"crop": 64, "crops_per_image": 1},
        "schedule": {"epochs": 1, "batch_size": 2},
    }
    config = override(PRESETS["paper"], small)
    task = BaggageTask(config, NAMES, [examples[4], examples[5], examples[-1]], examples[:1])
    torch.manual_seed(config.schedule.seed)
    before = task.build().state_dict()
    fit = Fit(task, config.schedule, str(tmp_path))
    fit()
    outcome = fit.outcome()
    assert sum(name.startswith("network.trunk.backbone.6.") and name.endswith("conv1.weight") for name in before) == 23
    for part in ("trunk.backbone.6.22.conv3", "rpn.cls_logits", "box_head.0.0.conv1", "classifier"):
        assert not torch.equal(before[f"network.{part}.weight"], outcome.weights[f"network.{part}.weight"])
    assert {"train_instance", "train_image", "train_consistency", "val_loss"} <= outcome.history[0].keys()


def test_a_region_to_ignore_is_never_shown_as_background_however_it_is_turned_or_pasted(tmp_path):
    """Only the region holds red, so any red in a crop must lie under a box of class -1."""
    pixels = np.full((300, 300, 3), 200, np.uint8)
    pixels[40:80, 40:100], pixels[110:220, 110:260] = 30, (200, 5, 5)
    gun, region = np.array([[40.0, 40, 100, 80]]), np.array([[110.0, 110, 260, 220]])
    image = Annotated("a", 0, 300, 300, gun, ("Gun",), np.zeros(1, bool), np.full(1, np.nan), region)
    example = Example.write(str(tmp_path / "a"), pixels, image, NAMES, XrayPreprocessor(0.6))
    config = override(PRESETS["fast"], {"augmentation": {"turned": 1, "pasted": 4, "colour": 0}})
    cropper, seen = BaggageTask(config, NAMES, [example], []).cropper, 0
    for seed in range(60):
        crop = cropper(example, np.random.default_rng(seed))
        is_red = crop.pixels[..., 0] > 3 * crop.pixels[..., 1]
        seen += is_red.any()
        for left, top, right, bottom in crop.objects.xyxy[crop.objects.classes < 0].reshape(-1, 4).round().astype(int):
            is_red[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
        assert not is_red.any(), seed
    assert seen > 30
