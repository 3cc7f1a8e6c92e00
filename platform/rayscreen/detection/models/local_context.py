"""Squeeze-and-excitation over a window, in the place of the whole image (Chu et al.'s test-time local converter).

Such a block scales its channels by their means over its input. In training that is one small crop. Over a whole image,
the means would be unlike any that it learnt from, and a threat's score would depend on all else that is in view.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CELL = 32  # pixels; every side of an input is a multiple of it
_PARTS = ("conv_reduce", "act1", "conv_expand", "gate")  # of timm's block in MobileNets and EfficientNets


class LocalExcitation(nn.Module):
    """A block with the weights of one of timm's. Outside training, it takes its means over `cells` by `cells` cells."""

    def __init__(self, block: Any, stride: int, cells: int) -> None:
        super().__init__()
        for name in _PARTS:
            self.add_module(name, getattr(block, name))
        self.per_cell, self.cells = CELL // stride, cells

    def forward(self, features: Tensor) -> Tensor:
        """Return the scaled features. Scales change slowly, so they are computed for every other cell."""
        if self.training:
            scales = features.mean((2, 3), keepdim=True)
        else:
            by_cell = F.avg_pool2d(features, self.per_cell) if self.per_cell > 1 else features
            scales = F.avg_pool2d(by_cell, self.cells, 2, self.cells // 2, count_include_pad=False)
        for part in self.children():
            scales = part(scales)
        return features * (scales if self.training else F.interpolate(scales, features.shape[2:]))


@torch.no_grad()
def localise(backbone: nn.Module, side: int) -> None:
    """Replace a backbone's squeeze-and-excitation blocks, if it has any, by ones with a window of about this side."""
    blocks = {block: name for name, block in backbone.named_modules() if all(hasattr(block, part) for part in _PARTS)}
    if not blocks:
        return
    strides: dict[nn.Module, int] = {}
    hooks = [
        block.register_forward_pre_hook(lambda block, seen: strides.update({block: CELL // seen[0].shape[2]}))
        for block in blocks
    ]
    backbone.eval()(torch.zeros(1, 3, CELL, CELL))
    for hook, (block, name) in zip(hooks, blocks.items()):
        hook.remove()
        backbone.set_submodule(name, LocalExcitation(block, strides[block], side // CELL | 1))
    backbone.train()
