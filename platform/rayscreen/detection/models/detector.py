"""What training, adaptation, export and screening need from a detector, whatever its architecture."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from rayscreen.detection.config import DetectorConfig
from rayscreen.detection.models.channel_pruning import Choice
from rayscreen.training.task import Batch

STRIDE = 16  # of the feature map that adaptation sees

# Each is imported when it is asked for, since transformers takes seconds to load.
_ARCHITECTURES = {
    "fast": "fast:FastDetector",
    "paper": "faster_rcnn:FasterRCNN",
    "transformer": "rt_detr:RTDetr",
}


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build a detector."""

    config: DetectorConfig
    classes: int
    pad_value: float  # the pixel value beyond an image's edge
    oriented: bool = False  # Some boxes have angles to learn.
    pretrained: bool = True  # Its weights are pretrained ones, or will be replaced by such.
    choices: Sequence[Choice] = ()  # of the channels that pruning keeps
    layout: Mapping[str, Any] | None = None  # as an earlier detector's `layout` gave it

    @property
    def architecture(self) -> type[Detector]:
        """Return the class of the detector."""
        return pkgutil.resolve_name(f"{__package__}.{_ARCHITECTURES[self.config.architecture]}")

    def build(self) -> Detector:
        """Return a new detector."""
        return self.architecture(self)


class Truth(NamedTuple):
    """A batch's ground truth, padded with empty boxes of class -1. A real box of class -1 is a region to ignore."""

    xyxy: Tensor  # (images, objects, 4)
    classes: Tensor  # (images, objects)
    angles: Tensor  # (images, objects) degrees, or NaN
    unboxed: Tensor  # (images, classes): the class may be present with no box, as people are in threat-free photos


class Pass(NamedTuple):
    """The losses of one training pass, with the intermediate results that adaptation builds on."""

    losses: dict[str, Tensor]
    truth: Truth
    features: Tensor  # (images, `feature_channels`, height / STRIDE, width / STRIDE)
    rois: Tensor  # (regions, 5): an image's index and a box, which is empty if it is only padding
    vectors: Tensor  # (regions, `region_channels`)


class Detector(nn.Module, ABC):
    """A network that finds objects in images of (images, height, width, 3) pixels from 0 to 1."""

    int8_plans: ClassVar[Sequence[Sequence[str]]]  # the modules that export may quantise, the fastest plan first
    learning_rate_scales: ClassVar[Mapping[str, float]] = {}  # its parameter groups, which a schedule's own override
    fixed_shapes: ClassVar[bool] = True  # of what its convolutions see in training
    compiled: ClassVar[tuple[str, ...]] = ()  # the modules that `schedule.compile` applies to

    feature_channels: int
    region_channels: int
    layout: dict[str, Any] | None = None  # what its pretrained weights said of its layers, for the model's card

    @abstractmethod
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.pad_value = blueprint.pad_value

    @abstractmethod
    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (regions, 4) boxes and their (regions, classes) scores, for a batch of one image of any size."""

    @abstractmethod
    def losses(self, batch: Batch, every_proposal: bool = False) -> Pass:
        """Run a training pass on a batch's `pixels`. It has the fields of `Truth`, with several shapes of each box.

        The pass's regions are those that were sampled for its losses, unless `every_proposal` is set.
        """

    @abstractmethod
    def class_rows(self) -> dict[str, int]:
        """Return the names of the parameters that have a row for each class, each with the first class's row."""

    def validate(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return what `forward` gives for a batch of one whole image, and then that image's loss."""
        xyxy, scores = self(batch["pixels"])
        return xyxy, scores, total(self.losses(batch).losses)

    def inherit(self, weights: Mapping[str, Tensor], classes: Mapping[int, int]) -> None:
        """Load another detector's weights. `classes` maps each shared class's index here to its index there."""
        own, rest = self.state_dict(), dict(weights)
        for name, first in self.class_rows().items():
            ours, theirs = ([*range(first), *(first + at for at in side)] for side in (classes, classes.values()))
            own[name][ours] = rest.pop(name)[theirs]
        self.load_state_dict(rest, strict=False)  # Only one of the two may have an orientation head.


def total(losses: Mapping[str, Tensor]) -> Tensor:
    """Return the sum of some losses."""
    return torch.stack(list(losses.values())).sum()


def intersections(boxes: Tensor, others: Tensor) -> Tensor:
    """Return the (..., n, m) intersection areas of (..., n, 4) and (..., m, 4) boxes."""
    a, b = boxes[..., :, None, :], others[..., None, :, :]
    return (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0).prod(-1)


def cell_centres(features: Tensor) -> Tensor:
    """Return the (h, w, 2) centres of a feature map's cells, as x and y in the image."""
    ys, xs = (torch.arange(size, device=features.device) for size in features.shape[2:])
    return (torch.stack(torch.meshgrid(ys, xs, indexing="ij")[::-1], -1).float() + 0.5) * STRIDE
