"""Weight averaging."""

import copy

import torch
from torch import Tensor, nn

_EVERY = 4  # steps
_FORGETTING = 12  # the average leans on about the last twelfth of the steps made, however many those are


class ModelEMA(nn.Module):
    """A moving average of a network's weights. It is a submodule of the trained module, so it is checkpointed."""

    steps: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        self.register_buffer("steps", torch.zeros((), dtype=torch.long))
        self._counted: int | None = None  # a copy of that, which can be read without waiting for a GPU

    @torch.no_grad()
    def update(self, network: nn.Module) -> None:
        """Count a step, and move the average toward `network`: on every step at first, and later every few steps."""
        self._counted = steps = (int(self.steps) if self._counted is None else self._counted) + 1
        self.steps += 1
        if steps % _EVERY == 0 or steps <= _EVERY * _FORGETTING:
            mine, theirs = (
                [tensor for tensor in (*module.parameters(), *module.buffers()) if tensor.is_floating_point()]
                for module in (self.network, network)
            )
            torch._foreach_lerp_(mine, theirs, min(_EVERY * _FORGETTING / steps, 1))
