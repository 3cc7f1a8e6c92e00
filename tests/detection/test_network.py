import copy

import numpy as np
import pytest
import timm
import torch

from rayscreen import boxes
from rayscreen.config import override
from rayscreen.detection.data.crops import Objects, warp
from rayscreen.detection.data.examples import FINER, Example
from rayscreen.detection.data.opaque import OpaqueCropper
from rayscreen.detection.models import backbones
from rayscreen.detection.models.local_context import localise
from rayscreen.detection.models.orientation import Aligner
from rayscreen.lanes.carrier.firearms.config import PRESETS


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


def test_local_excitation_trains_as_timms_does_and_then_sees_only_its_surroundings():
    torch.manual_seed(0)
    plain = timm.create_model("mobilenetv3_small_100", features_only=True, out_indices=(-1,))
    localise(local := copy.deepcopy(plain), 160)
    crops = torch.randn(4, 3, 160, 160)
    for _ in range(30):  # so that the running statistics settle
        trained = [backbone(crops)[0] for backbone in (plain, local)]
    assert torch.equal(*trained) and list(plain.state_dict()) == list(local.state_dict())
    belt, other_bag = torch.randn(1, 3, 64, 2560), torch.zeros(1, 3, 64, 2560)
    other_bag[..., -320:] = 3
    changes = [(net.eval()(belt)[0] - net(belt + other_bag)[0])[..., :2].abs().max() for net in (plain, local)]
    assert changes[0] > 1e-3 and changes[1] < 1e-6


@pytest.mark.parametrize("length", [30, 100, 400])
def test_scale_normalised_crops_shrink_long_objects_but_never_make_short_ones_vanish(length, tmp_path):
    (tmp_path / "a").write_bytes(bytes(600 * 600 * 3))
    box = FINER * np.array([[20.0, 20, 20 + length, 20 + length / 2]])
    example = Example(str(tmp_path / "a"), (600, 600, 3), "uint8", 255, box, np.zeros(1, int), np.zeros(1), False)
    cropper = OpaqueCropper([example], ["gun"], override(PRESETS["fast"], {"augmentation": {"turned": 0}}))
    crops = [cropper.cut(example, np.random.default_rng(seed)) for seed in range(200)]
    lengths = np.array([boxes.sides(crop.objects.xyxy[0, 0]).max() for crop in crops])
    longest = cropper.settings.longest
    assert lengths.max() < 1.2 * longest and 14 < lengths.min() < 0.4 * longest


@pytest.mark.parametrize("zoom", [0.1, 0.3])
def test_a_strongly_shrunk_crop_is_in_place_and_does_not_alias(zoom):
    pixels = np.zeros((400, 400, 3), np.uint8)
    pixels[100:300, 100:300:2] = 200
    small = warp(pixels, np.array([[zoom, 0, 0], [0, zoom, 0]]), (round(400 * zoom),) * 2, 0)[..., 0]
    inner, centre = small[round(120 * zoom) : round(280 * zoom), round(120 * zoom) : round(280 * zoom)], 200 * zoom
    assert np.ptp(inner) <= 10 and np.argwhere(small > 50).mean(axis=0) + 0.5 == pytest.approx([centre] * 2, abs=0.6)


def test_depthwise_layers_give_timms_values_and_stay_in_float32_under_a_cpus_mixed_precision():
    ours, theirs = (
        backbones.create("mobilenetv3_small_050", None).eval(),
        timm.create_model("mobilenetv3_small_050", features_only=True, out_indices=(-3, -2, -1)),
    )
    theirs.eval().load_state_dict(ours.state_dict())
    image = torch.rand(2, 3, 64, 64)
    torch.testing.assert_close(ours(image), theirs(image))
    conv = next(module for module in ours.modules() if getattr(module, "groups", 1) > 1)
    exact = conv(features := torch.rand(2, conv.in_channels, 8, 8))
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(conv(features), exact) and ours(image)[-1].dtype == torch.bfloat16
