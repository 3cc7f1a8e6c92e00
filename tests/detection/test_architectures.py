"""What every architecture must do."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import rayscreen
from rayscreen.artifacts.device import OnDevice, tensors_of
from rayscreen.config import override
from rayscreen.detection.inference import PART, disagreement
from rayscreen.detection.models.detector import STRIDE, Blueprint, total
from rayscreen.errors import InputError
from rayscreen.lanes.baggage.config import PRESETS

_SMALL = {"encoder_hidden_dim": 32, "encoder_ffn_dim": 32, "d_model": 32, "decoder_ffn_dim": 32, "decoder_layers": 2}
_SMALL |= {"encoder_in_channels": [16, 32, 32], "decoder_in_channels": [32] * 3, "num_queries": 20, "num_denoising": 10}
_RESNET = {"model_type": "rt_detr_resnet", "embedding_size": 8, "hidden_sizes": [8, 16, 32, 32], "depths": [1] * 4}
LAYOUTS = {
    name: _SMALL | {"model_type": name, "backbone_config": _RESNET | {"layer_type": "basic", "out_indices": [2, 3, 4]}}
    for name in ("rt_detr", "rt_detr_v2", "d_fine")
}
NAMES = ["fast", "paper", *LAYOUTS]


def built(name, classes=2):
    changes = {"architecture": "transformer" if name in LAYOUTS else name, "backbone": "test_resnet", "weights": None}
    config = override(PRESETS["fast"], changes | {"augmentation": {"crop": 64}})
    return Blueprint(config, classes, 0.5, pretrained=False, layout=LAYOUTS.get(name)).build()


def batch_of(pixels, box=(0, 0, 0, 0), kind=-1, unboxed=(False, False)):
    count = len(pixels)
    return {
        "pixels": pixels,
        "xyxy": torch.tensor(box, dtype=torch.float).expand(count, 1, 5, 4),
        "classes": torch.full((count, 1), kind),
        "angles": torch.full((count, 1), torch.nan),
        "unboxed": torch.tensor([unboxed] * count),
    }


@pytest.mark.parametrize("name", NAMES)
def test_a_training_pass_reaches_every_parameter_and_gives_what_adaptation_needs(name):
    torch.manual_seed(0)
    network = built(name)
    for batch in (batch_of(torch.rand(2, 64, 64, 3), (8, 8, 40, 30), 1), batch_of(torch.rand(2, 64, 64, 3))):
        network.zero_grad()
        total((done := network.losses(batch)).losses).backward()
        assert all(it.grad is not None and it.grad.isfinite().all() for it in network.parameters() if it.requires_grad)
        assert done.features.shape == (2, network.feature_channels, 64 // STRIDE, 64 // STRIDE)
        assert done.vectors.shape == (len(done.rois), network.region_channels) and set(done.rois[:, 0].tolist()) == {
            0,
            1,
        }
    xyxy, scores, loss = network.eval().validate(batch_of(torch.rand(1, 96, 160, 3), (8, 8, 40, 30), 1))
    assert xyxy.shape == (len(scores), 4) and scores.shape[1] == 2 and loss > 0


@pytest.mark.parametrize("name", NAMES)
def test_an_unboxed_class_is_not_taught_as_background(name):
    torch.manual_seed(0)
    network, pixels = built(name), torch.rand(2, 64, 64, 3)
    key, first = next((key, first) for key, first in network.class_rows().items() if key.endswith("bias"))
    for is_unboxed in (False, True):
        loss = total(network.losses(batch_of(pixels, unboxed=(False, is_unboxed))).losses)
        (slopes,) = torch.autograd.grad(loss, network.get_parameter(key))
        assert slopes[first] > 0 and (slopes[first + 1] > 0) != is_unboxed  # A positive slope pushes its class down.


@pytest.mark.parametrize("name", NAMES)
def test_a_detector_with_other_classes_inherits_the_rows_of_those_that_it_shares(name):
    torch.manual_seed(0)
    parent, child = built(name, 3), built(name, 2)
    child.inherit(parent.state_dict(), {1: 2})
    rows, theirs = child.class_rows(), parent.state_dict()
    for key, ours in child.state_dict().items():
        assert (
            torch.equal(ours[rows[key] + 1], theirs[key][rows[key] + 2])
            if key in rows
            else torch.equal(ours, theirs[key])
        )


def test_a_transformer_never_sees_a_region_to_ignore():
    network, pixels = built("rt_detr_v2").eval(), torch.rand(1, 64, 64, 3)
    changed = pixels.clone()
    changed[:, 10:30, 20:50] = 0
    ignoring = [network.losses(batch_of(it, (20, 10, 50, 30))).features for it in (pixels, changed)]
    assert torch.equal(*ignoring) and not torch.equal(ignoring[0], network.losses(batch_of(changed)).features)


def test_a_transformer_from_a_folder_trains_and_screens_without_that_folder(small_data, tmp_path):
    (source := built("rt_detr_v2", 7)).model.save_pretrained(tmp_path / "weights")
    changes = {"weights": str(tmp_path / "weights"), "size": 96, "augmentation": {"crop": 96, "crops_per_image": 1}}
    arguments = {"preset": "transformer", "config": changes, "epochs": 1}
    model = rayscreen.train("baggage", small_data["baggage"], tmp_path / "model", **arguments).model
    weights, (key, pretrained) = tensors_of(model.part(PART)), next(iter(source.named_parameters()))
    assert torch.allclose(weights[key], pretrained, atol=1e-3)
    (tmp_path / "weights" / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="one of the types rt_detr"):
        Blueprint(replace(PRESETS["transformer"], weights=changes["weights"]), 1, 1.0).build()
    screener = rayscreen.load(model.url)
    in_torch = OnDevice(screener.rebuild(PART, weights), weights, "cpu")
    for shape in ((64, 96), (320, 160)):
        image = np.random.default_rng(0).random((1, *shape, 3), np.float32)
        assert disagreement(screener.networks(PART)(image), in_torch(image)) < 1e-3
