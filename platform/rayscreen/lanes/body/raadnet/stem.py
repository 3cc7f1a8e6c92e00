"""The feature extractors: ImageNet MobileNetV2 up to its last block at stride 8, and a small student of it."""

from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn

from rayscreen.artifacts.pretrained import pretrained_weights
from rayscreen.lanes.body.scans.frame_folders import colour_map
from rayscreen.training.layers import conv_bn_relu

CHANNELS, STRIDE = 32, 8
SHIPPED = Path(__file__).with_name("weights") / "stem.safetensors"

Recolour = tuple[Tensor, Tensor]  # each sample's gain and offset


class Stem(nn.Module):
    """The backbone, which maps (B, slots, 80, 80) uint8 crops to (B * slots, 32, 10, 10) features."""

    # Its first layers stay exact: they are no faster in 8 bits, and what is rounded there shifts every score.
    int8_modules: ClassVar[tuple[str, ...]]

    @staticmethod
    def untrained(backbone: str | None) -> Stem:
        """Return a stem with random weights, of the kind that a config's `backbone` stands for."""
        return (MobileNetStem() if backbone else DistilledStem()).to(memory_format=torch.channels_last)

    @staticmethod
    def pretrained(backbone: str | None) -> Stem:
        """Return a stem in evaluation mode: the shipped one, or a MobileNetV2 from a hub name, a file or its folder."""
        stem = Stem.untrained(backbone)
        own = {key: tensor for key, tensor in stem.state_dict().items() if "." in key}  # less the colour buffers
        stem.load_state_dict(pretrained_weights(backbone or str(SHIPPED), like=own), strict=False)
        return stem.eval()


class MobileNetStem(Stem):
    """The paper's stem. It first colours the crops with viridis."""

    int8_modules = ("blocks.1", "blocks.2")

    def __init__(self) -> None:
        super().__init__()
        import timm  # takes seconds, and workers that train on cached features never need it

        whole = timm.create_model("mobilenetv2_100")
        self.conv_stem, self.bn1, self.blocks = (whole.get_submodule(n) for n in ("conv_stem", "bn1", "blocks"))
        self.blocks = self.blocks[:3]  # type: ignore[index]
        self.palette = nn.Buffer(torch.from_numpy(colour_map("VIRIDIS").copy()))
        self.mean = nn.Buffer(255 * torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN))
        self.std = nn.Buffer(255 * torch.tensor(timm.data.IMAGENET_DEFAULT_STD))

    def forward(self, pixels: Tensor, recolour: Recolour | None = None) -> Tensor:
        """Return the features of some crops."""
        if recolour is None:
            x = nn.functional.embedding(pixels.int(), (self.palette - self.mean) / self.std)
        else:
            x = (_recoloured(self.palette[pixels.int()], recolour) - self.mean) / self.std
        return self.blocks(self.bn1(self.conv_stem(x.flatten(0, 1).permute(0, 3, 1, 2))))


class DistilledStem(Stem):
    """Four plain convolutions, which a CPU runs several times as fast. `benchmarks/stem.py` trains them."""

    int8_modules = ("layers",)

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Sequential(nn.Conv2d(1, 32, 8, 4, 2, bias=False), nn.BatchNorm2d(32), nn.ReLU(inplace=True))
        self.layers = nn.Sequential(conv_bn_relu(32, 32), conv_bn_relu(32, 64, 2), conv_bn_relu(64, CHANNELS))

    def forward(self, pixels: Tensor, recolour: Recolour | None = None) -> Tensor:
        """Return the features of some crops. It sees their square root, in which dim parts have contrast too."""
        grey = pixels.float() if recolour is None else _recoloured(pixels.float(), recolour)
        return self.layers(self.patches(grey.flatten(0, 1)[:, None].sqrt()))


def _recoloured(levels: Tensor, recolour: Recolour) -> Tensor:
    gain, offset = (value.reshape(-1, *[1] * (levels.ndim - 1)) for value in recolour)
    return (levels * gain + offset).clamp(0, 255)


def pool_masks(masks: Tensor) -> Tensor:
    """Return the share of each feature cell that is inside the mask.

    The masks are (B, slots, 80, 80) from 0 to 255, and the result is (B, slots, 10, 10).
    """
    return nn.functional.avg_pool2d(masks.float(), STRIDE) / 255
