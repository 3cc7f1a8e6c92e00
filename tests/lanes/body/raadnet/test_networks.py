import cv2
import matplotlib
import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from rayscreen.errors import InputError
from rayscreen.lanes.body.raadnet import augmentation
from rayscreen.lanes.body.raadnet.config import PRESETS
from rayscreen.lanes.body.raadnet.heads import FAST_HEADS, PaperHead
from rayscreen.lanes.body.raadnet.inputs import slots
from rayscreen.lanes.body.raadnet.network import RaadNet
from rayscreen.lanes.body.raadnet.stem import MobileNetStem, Stem
from rayscreen.lanes.body.raadnet.task import FastTask
from rayscreen.lanes.body.zones.views import TSA


def test_the_paper_preset_has_the_papers_size():
    network = RaadNet(MobileNetStem(), [PaperHead(PRESETS["paper"].width)])
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(2.47e6, rel=0.005)
    assert sum(isinstance(module, torch.nn.Conv3d) for module in network.modules()) == 13


def test_the_paper_sees_its_154_crops_and_the_fast_network_all():
    assert slots("paper").shape == (17, 12) and len(np.unique(slots("paper"))) == 154
    assert len(np.unique(slots("fast"))) == len(TSA.pairs)
    assert all(TSA.pairs[crop][0] == zone for zone, row in enumerate(slots("fast"), start=1) for crop in row)


def test_the_stem_is_timms_on_viridis_images(stem):
    whole = timm.create_model("mobilenetv2_100", features_only=True, out_indices=[2]).eval()
    whole.load_state_dict(stem.state_dict(), strict=False)
    pixels = cv2.resize(np.random.default_rng(0).integers(256, size=(9, 9), dtype=np.uint8), (80, 80))
    rgb = (matplotlib.colormaps["viridis"](pixels)[..., :3] - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        (expected,) = whole(torch.tensor(rgb).float().permute(2, 0, 1)[None])
        got = stem(torch.tensor(pixels)[None, None])
    assert got.shape == (1, 32, 10, 10)
    assert (got - expected).std() < 0.06 * expected.std()  # OpenCV's table is Matplotlib's in 8 bits


def test_a_backbone_loads_from_a_folder_and_another_network_is_refused(stem, tmp_path):
    safetensors.torch.save_file(
        {key: it.contiguous() for key, it in stem.state_dict().items()}, tmp_path / "model.safetensors"
    )
    assert torch.equal(Stem.pretrained(str(tmp_path)).conv_stem.weight, stem.conv_stem.weight)
    safetensors.torch.save_file({"other": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="another network"):
        Stem.pretrained(str(tmp_path))


def test_the_papers_zone_score_is_that_of_its_highest_triplet():
    torch.manual_seed(0)
    head, inputs = (
        PaperHead(4).eval(),
        (torch.randn(2, 12, 32, 10, 10), torch.rand(2, 12, 10, 10), torch.rand(2, 12, 17)),
    )
    triplets = torch.stack([head(*(x[:, at : at + 3] for x in inputs)) for at in range(0, 12, 3)])
    torch.testing.assert_close(head(*inputs), triplets.amax(0))


@pytest.mark.parametrize("kind", FAST_HEADS)
def test_a_fast_head_ignores_what_is_far_outside_the_mask(kind):
    torch.manual_seed(0)
    head, features, rcv = FAST_HEADS[kind](8).eval(), torch.randn(1, 15, 32, 10, 10), torch.rand(1, 15, 17)
    masks = (torch.arange(10) < 4).float().expand(1, 15, 10, 10)
    outside, inside = features.clone(), features.clone()
    outside[..., 7:] += 9
    inside[..., :2] += 9
    assert head(outside, masks, rcv) == head(features, masks, rcv) != head(inside, masks, rcv)


def test_augmentation_moves_masks_with_crops_and_spares_some_samples():
    torch.manual_seed(0)
    crops = torch.zeros(300, 2, 100, 100, dtype=torch.uint8)
    crops[..., 35:65, 30:50] = 255
    pixels, masks, gain, offset = augmentation.augment(crops, crops, torch.zeros(300, dtype=torch.long))
    assert torch.equal(pixels, masks)
    untouched = (pixels == crops[..., 10:90, 10:90]).flatten(1).all(1) & (gain == 1) & (offset == 0)
    assert 0.09 < untouched.float().mean() < 0.22
    area = pixels.float().sum((2, 3)) / (255 * 600)
    assert 0.62 < area.min() < 0.7 and 1.35 < area.max() < 1.46  # zoom 0.8 to 1.2
    assert 0.3 < (pixels[..., 40:].sum((1, 2, 3)) > pixels[..., :40].sum((1, 2, 3))).float().mean() < 0.55
    assert (pixels[:, 0] != pixels[:, 1]).flatten(1).any(1).float().mean() > 0.7


def test_resampling_balances_each_zone_and_never_draws_a_held_out_scan():
    labels = (np.random.default_rng(0).random((600, 17)) < np.linspace(0.04, 0.2, 17)).astype(float)
    task = FastTask(PRESETS["paper"], labels, np.arange(600) % 3 == 0, [])
    scans, zones = np.divmod(task.training_data(np.random.default_rng(0)).keys, 17)
    assert not (scans % 3 == 0).any()
    assert [labels[scans, zones][zones == zone].mean() for zone in range(17)] == pytest.approx([0.5] * 17, abs=0.035)


def test_the_default_draws_a_share_of_clear_zones_and_more_of_those_beside_a_threat():
    labels = (np.random.default_rng(0).random((1200, 17)) < 0.095).astype(float)
    task = FastTask(PRESETS["fast"], labels, np.arange(1200) % 3 == 0, [])
    first, second = (task.training_data(np.random.default_rng(seed)).keys for seed in (0, 1))
    assert len(first) == len(second) and set(first) != set(second) and not (first // 17 % 3 == 0).any()
    drawn, clear = np.isin(np.arange(labels.size), first).reshape(-1, 17), (labels == 0) & ~task.held_out[:, None]
    assert drawn[(labels > 0) & ~task.held_out[:, None]].all() and drawn[clear].mean() == pytest.approx(0.3, abs=0.001)
    calf_beside_ankle, calf_alone = (clear[:, 12] & (labels[:, [10, 13, 14]].any(axis=1) == it) for it in (True, False))
    assert drawn[calf_beside_ankle, 12].mean() > 2 * drawn[calf_alone, 12].mean()
