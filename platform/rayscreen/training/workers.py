"""What a loss needs of the other DDP workers, so that together they have the gradient of the joined batch."""

import torch
import torch.distributed as dist
from torch import Tensor


def _count() -> int:
    """Workers make the same training steps, but validate each on its own."""
    return dist.get_world_size() if dist.is_initialized() and torch.is_grad_enabled() else 1


def mean(value: Tensor) -> Tensor:
    """Over the workers, with no gradient. Every worker must ask, whatever its batch holds."""
    value = value.detach().to(torch.float32, copy=True)
    if _count() > 1:
        dist.all_reduce(value)
    return value / _count()


def divisor(count: Tensor, least: float = 1) -> Tensor:
    """For a loss that is a sum over `count` things, of which one worker may have many and another none."""
    return mean(count).clamp(min=least / _count())
