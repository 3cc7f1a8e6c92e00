"""The classification heads, each of which maps a zone's inputs to one logit (B,).

The inputs are features (B, slots, 32, 10, 10), pooled masks (B, slots, 10, 10) and region composite vectors (B, slots,
17).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.raadnet.stem import CHANNELS
from rayscreen.training.layers import conv_bn_relu


class GatedHead(nn.Module):
    """A head that gates each view's features by its region composite vector, and pools the views by attention.

    The features also see the mask's outline.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv_bn_relu(CHANNELS, width), conv_bn_relu(width, width)
        self.region, self.outline = nn.Linear(len(ZONES), 2 * width), nn.Conv2d(1, width, 3, padding=1)
        nn.init.zeros_(self.region.weight)
        self.view = nn.Linear(2 * width + len(ZONES), 2 * width)
        self.neighbours, self.attention = nn.Conv1d(2 * width, 2 * width, 3, padding=1), nn.Conv1d(2 * width, 2, 1)
        self.logit = nn.Sequential(nn.Linear(6 * width, width), nn.ReLU(), nn.Linear(width, 1))
        self.to(memory_format=torch.channels_last)

    def forward(self, features: Tensor, masks: Tensor, rcv: Tensor) -> Tensor:
        """Return one logit for each zone, as (B,)."""
        masks = masks.flatten(0, 1)[:, None]
        gain, offset = self.region(rcv.flatten(0, 1))[..., None, None].chunk(2, 1)
        x = torch.addcmul(self.outline(masks) + offset, self.first(features.flatten(0, 1)), 1 + gain)
        x = (x + self.second(x)) * masks.to(x.dtype)
        pooled = torch.cat([F.adaptive_max_pool2d(x, 1).flatten(1), 3 * x.mean((2, 3))], 1).reshape(*rcv.shape[:2], -1)
        views = self.view(torch.cat([pooled, rcv.to(pooled.dtype)], 2)).relu().transpose(1, 2)  # (B, 2 * width, slots)
        views = views + self.neighbours(views).relu()
        attended = self.attention(views).softmax(2) @ views.transpose(1, 2)
        return self.logit(torch.cat([views.amax(2), attended.flatten(1)], 1))[:, 0]


class PlainHead(nn.Module):
    """Finds evidence in each view with 2-D convolutions, gates it by the mask, and only then compares views."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv_bn_relu(CHANNELS, width), conv_bn_relu(width, width)
        self.region = nn.Linear(len(ZONES), width)
        self.across_views = nn.Conv1d(width, width, 3, padding=1)
        self.logit = nn.Linear(width, 1)
        nn.init.constant_(self.logit.bias, -1)
        self.to(memory_format=torch.channels_last)

    def forward(self, features: Tensor, masks: Tensor, rcv: Tensor) -> Tensor:
        """Return one logit for each zone, as (B,)."""
        x = self.first(features.flatten(0, 1)) + self.region(rcv.flatten(0, 1))[..., None, None]
        x = (x + self.second(x)) * masks.flatten(0, 1)[:, None].to(x.dtype)
        views = F.adaptive_max_pool2d(x, 1).reshape(*rcv.shape[:2], -1)  # (B, slots, width)
        return self.logit(self.across_views(views.transpose(1, 2)).relu().amax(2))[:, 0]


FAST_HEADS = {"plain": PlainHead, "gated": GatedHead}


def _cbr3d(inputs: int, outputs: int, views: int) -> nn.Sequential:
    conv = nn.Conv3d(inputs, outputs, (views, 3, 3), padding=(views // 2, 1, 1))
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return nn.Sequential(conv, nn.BatchNorm3d(outputs), nn.ReLU(True))


class _Phase(nn.Module):
    """One phase of figure 8: the whole-crop pipeline, and beside it the ROI pipeline that the mask feeds."""

    def __init__(self, inputs: int, width: int, first: bool) -> None:
        super().__init__()
        self.enter_crop = _cbr3d(inputs, width, 1)
        self.enter_roi = None if first else _cbr3d(inputs, width, 1)
        self.mask = nn.Conv3d(1, width, (1, 3, 3), padding=(0, 1, 1))
        nn.init.ones_(self.mask.weight)
        self.crop, self.roi = (nn.Sequential(_cbr3d(width, width, 3), _cbr3d(width, width, 3)) for _ in range(2))

    def forward(self, crop: Tensor, roi: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        crop = self.enter_crop(crop)
        crop = crop + self.crop(crop)
        gated = crop * self.mask(masks).relu()
        roi = gated + self.enter_roi(roi) if self.enter_roi else gated
        return crop, roi + self.roi(roi)


class PaperHead(nn.Module):
    """The paper's head (section 3.2), with two phases of 3-D convolutions over each triplet of views."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.phases = nn.ModuleList([_Phase(CHANNELS, width, first=True), _Phase(width, 2 * width, first=False)])
        self.region = nn.Linear(3 * len(ZONES), 64)
        sizes = (2 * width + 64, 128, 64, 64, 16, 1)
        # The published dense layers have no activations.
        self.dense = nn.Sequential(*map(nn.Linear, sizes, sizes[1:], strict=False))
        self.to(memory_format=torch.channels_last_3d)

    def forward(self, features: Tensor, masks: Tensor, rcv: Tensor) -> Tensor:
        """Return one logit for each zone, as (B,). It is the highest of the logits of the zone's triplets."""
        crop = roi = _wrapped_triplets(features)  # (B * 4, 32, 5, 10, 10)
        masks = _wrapped_triplets(masks[:, :, None])
        for phase in self.phases:
            crop, roi = phase(crop, roi, masks)
        summary = torch.cat([roi.amax((2, 3, 4)), self.region(rcv.reshape(-1, 3 * len(ZONES)))], dim=1)
        return self.dense(summary).reshape(rcv.shape[0], -1).amax(1)

    def penalty(self) -> Tensor:
        """Return the L2 penalty on the weights of the linear layers."""
        return 0.1 * torch.stack([m.weight.square().sum() for m in self.modules() if isinstance(m, nn.Linear)]).sum()


def _wrapped_triplets(x: Tensor) -> Tensor:
    """Return (B, 12, C, H, W) as (B * 4, C, 5, H, W), with each triplet (a, b, c) padded to (c, a, b, c, a)."""
    triplets = x.reshape(-1, 3, *x.shape[2:])
    return torch.cat([triplets[:, 2:], triplets, triplets[:, :1]], 1).transpose(1, 2)
