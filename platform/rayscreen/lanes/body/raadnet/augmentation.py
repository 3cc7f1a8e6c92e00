"""The paper's augmentation, on crops that still have their margin."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.zones.crops import SIZE, STORED

_SKIPPED = 0.15  # the share of samples that are not augmented
_DEGREES = 10  # the largest rotation
_ZOOM = 0.2  # the largest relative change of scale
_SHIFT = 0.12  # the largest shift, as a share of the zone's size
_COLOUR = 15  # the largest change of contrast and of brightness, in 8-bit levels
_NOMINAL = {  # the authors' width and height of each zone, in full-scale pixels
    (1, 2, 3, 4): (80, 112),
    (5, 17): (160, 96),
    (6, 7): (160, 112),
    (8, 10): (128, 112),
    (9,): (112, 112),
    (11, 12): (96, 96),
    (13, 14, 15, 16): (96, 80),
}
_SIZES = torch.tensor([size for zone in ZONES for zones, size in _NOMINAL.items() if zone in zones]) / 2


@cache
def _most_shift(device: torch.device) -> Tensor:
    """Return each zone's largest shift, which never takes it out of the crop. It is sent to a device only once."""
    return torch.minimum(_SHIFT * _SIZES, (SIZE - _SIZES) / 2).to(device)


def augment(pixels: Tensor, masks: Tensor, zone_index: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return augmented crops and masks, and each sample's colour gain and offset.

    Crops and masks go from (B, slots, 100, 100) to (B, slots, 80, 80). A sample's slots share one rotation, zoom, flip
    and colour change; each slot has its own shift.
    """
    count, slots = pixels.shape[:2]
    active = torch.rand(count, device=pixels.device) >= _SKIPPED

    def draw(*shape: int) -> Tensor:
        return (2 * torch.rand(*shape, count, device=pixels.device) - 1) * active

    angle, zoom = torch.deg2rad((_DEGREES * draw()).round()), 1 + _ZOOM * draw()
    flip = torch.where(draw() < 0, -1, 1)
    cos, sin = angle.cos() / zoom, angle.sin() / zoom
    linear = torch.stack([cos * flip, -sin, sin * flip, cos], dim=1).reshape(count, 1, 2, 2) * SIZE / STORED
    shift = (draw(slots, 2).permute(2, 0, 1) * _most_shift(pixels.device)[zone_index, None]).round() * 2 / STORED
    affine = torch.cat([linear.expand(-1, slots, -1, -1), shift[..., None]], dim=3).flatten(0, 1)
    grid = F.affine_grid(affine, [count * slots, 2, SIZE, SIZE], align_corners=False)
    both = F.grid_sample(torch.stack([pixels, masks], dim=2).flatten(0, 1).float(), grid, align_corners=False)
    pixels, masks = both.round().byte().reshape(count, slots, 2, SIZE, SIZE).unbind(2)
    contrast, brightness = (_COLOUR * draw(2)).round()
    return pixels, masks, 1 + contrast / 127, brightness - contrast
