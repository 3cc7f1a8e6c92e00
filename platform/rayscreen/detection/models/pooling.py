"""RoIAlign as two matrix products, which on a CPU is faster than the operators of ONNX Runtime and torchvision."""

import torch
from torch import Tensor

SAMPLES = 2  # along each side of a bin


def aligned(features: Tensor, xyxy: Tensor, bins: int) -> Tensor:
    """Return (regions, channels, bins, bins) pooled from (1, channels, h, w) features. Boxes are in feature cells."""
    _, channels, height, width = features.shape
    down, across = _weights(xyxy[:, 1], xyxy[:, 3], height, bins), _weights(xyxy[:, 0], xyxy[:, 2], width, bins)
    rows = down.flatten(0, 1) @ features.transpose(1, 2).reshape(height, -1)
    pooled = rows.reshape(-1, bins * channels, width) @ across.transpose(1, 2)
    return pooled.reshape(-1, bins, channels, bins).transpose(1, 2)


def _weights(start: Tensor, end: Tensor, cells: int, bins: int) -> Tensor:
    """Return the (regions, bins, cells) interpolation weights along one axis.

    As in torchvision, a sample far outside the feature map counts as 0, and one just outside as the edge.
    """
    shares = (torch.arange(bins * SAMPLES, device=start.device) + 0.5) / (bins * SAMPLES)
    at = (start[:, None] - 0.5 + (end - start)[:, None] * shares)[..., None]
    centres = torch.arange(cells, device=start.device).float()
    nearness = (1 - (at.clamp(min=0).minimum(centres[-1]) - centres).abs()).relu() * ((at >= -1) & (at <= cells))
    return nearness.reshape(-1, bins, SAMPLES, cells).mean(2)
