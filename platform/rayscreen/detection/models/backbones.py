"""The timm backbones of the R-CNNs."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from rayscreen.artifacts.pretrained import pretrained_weights
from rayscreen.errors import InputError

_SPREAD = 0.25  # the standard deviation of pixel values, about what the pretrained weights expect


class DepthwiseConv2d(nn.Conv2d):
    """A depthwise convolution that stays in float32 under a CPU's mixed precision.

    Most of its shapes have no fast backward kernel in bfloat16, and those few layers would take half of a step.
    """

    @classmethod
    def like(cls, conv: Any) -> DepthwiseConv2d:
        """Return one with the settings and the parameters of a plain convolution."""
        settings = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups")
        own = cls(**{name: getattr(conv, name) for name in settings}, device="meta")
        own.weight, own.bias = conv.weight, conv.bias
        return own

    def forward(self, features: Tensor) -> Tensor:
        if not (features.is_cpu and torch.is_autocast_enabled("cpu")):
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


def create(name: str, weights: str | None) -> nn.Module:
    """Return a timm model that outputs its features at strides 8, 16 and 32."""
    try:
        if not timm.is_model(name) or ":" in name:
            raise RuntimeError("timm has no such model")
        model = timm.create_model(name, features_only=True, out_indices=(-3, -2, -1))
        if model.feature_info.reduction() != [8, 16, 32]:  # type: ignore[union-attr, operator]
            raise RuntimeError("it has no features at strides 8, 16 and 32")
    except RuntimeError as error:
        raise InputError(f"backbone cannot be {name!r}: {error}") from None
    for place, module in list(model.named_modules()):
        if type(module) is nn.Conv2d and module.groups == module.in_channels > 1:
            model.set_submodule(place, DepthwiseConv2d.like(module))
    if weights:
        model.load_state_dict(pretrained_weights(weights, model.state_dict()))
    return model


def freeze_early_stages(backbone: nn.Module) -> None:
    """Freeze the backbone up to stride 4.

    Pretrained edge and texture filters work as they are, and training them costs a third of a step.
    """
    stages: Any = backbone.feature_info.info  # type: ignore[union-attr]
    last = [stage["module"] for stage in stages if stage["reduction"] <= 4][-1]
    names = [name for name, _ in backbone.named_parameters()]
    early = [at for at, name in enumerate(names) if name.startswith((f"{last}.", f"{last.replace('.', '_')}."))]
    for parameter in list(backbone.parameters())[: max(early, default=-1) + 1]:
        parameter.requires_grad_(False)


def normalised(images: Tensor, pad_value: float) -> Tensor:
    """Return (images, height, width, 3) pixels as (images, 3, height, width), scaled and with `pad_value` at 0.

    What lies beyond an image then matches the convolutions' own padding.
    """
    return (images.permute(0, 3, 1, 2) - pad_value) / _SPREAD
