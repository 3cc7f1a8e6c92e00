"""Background adaptation: adversarial domain adaptation between staged and checkpoint bags.

Discriminators tell the two domains apart by their backgrounds, and the detector learns features that defeat them.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import box_area

from rayscreen.detection.data.examples import Example
from rayscreen.detection.models.detector import STRIDE, Detector, Pass, cell_centres, intersections
from rayscreen.detection.task import DetectionTask, Learner
from rayscreen.lanes.baggage.config import BaggageConfig
from rayscreen.lanes.baggage.crops import XrayCropper
from rayscreen.training import workers
from rayscreen.training.task import Batch, StepOutput

BACKGROUND_OVERLAP = 0.01


class _Reversal(torch.autograd.Function):
    """A gradient reversal layer. It passes features on unchanged, and multiplies their gradient by `-weight`."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor) -> Tensor:
        context.weight = weight
        return features.view_as(features)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -context.weight * gradient, None


def background_regions(rois: Tensor, threats: Tensor) -> Tensor:
    """Return a mask of the (regions, 5) RoIs that are not empty, and touch none of the (images, objects, 4) threats.

    Overlap is measured as a share of the smaller box. That is never less than the paper's IoU, which would pass a small
    region inside a large threat.
    """
    regions, threats = rois[:, None, 1:], threats[rois[:, 0].long()]
    smaller = torch.minimum(box_area(regions), box_area(threats))
    return (intersections(regions, threats)[:, 0] <= BACKGROUND_OVERLAP * smaller).all(1) & (box_area(rois[:, 1:]) > 0)


def anti_crop(features: Tensor, threats: Tensor) -> Tensor:
    """Return an (images, h, w) mask of the feature cells that no threat overlaps."""
    centres = cell_centres(features).flatten(0, 1)
    cells = torch.cat([centres - STRIDE / 2, centres + STRIDE / 2], 1)
    return (intersections(cells, threats) == 0).all(-1).view(-1, *features.shape[2:])


def _discriminator(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 1), nn.Flatten(0))


class AdaptiveLearner(Learner):
    """A learner with two domain discriminators, one on background regions and one on background feature cells.

    A discriminator that the method does not use still trains, as a probe, but sends no gradient to the detector.
    """

    def __init__(self, network: Detector, config: BaggageConfig) -> None:
        super().__init__(network)
        self.instance = _discriminator(network.region_channels)
        self.image = _discriminator(network.feature_channels)
        self.weight, self.both = config.adaptation_weight, config.method == "instance_image"
        self.needs_every_proposal = config.method.startswith("instance")
        self.reversal = config.reversal_weight if self.needs_every_proposal else 0.0
        self.ramp = max(config.reversal_ramp, 1)

    def other_losses(self, done: Pass, batch: Batch) -> StepOutput:
        """Return the discriminators' losses and accuracies, and a consistency loss if the method uses both."""
        regions = background_regions(done.rois, done.truth.xyxy)  # equation 8
        cells = anti_crop(done.features, done.truth.xyxy)  # equation 9
        # What is left out is masked and not removed, so that the CPU need not wait for a GPU to count it.
        vectors = torch.where(regions[:, None], done.vectors, 0)
        features = torch.where(cells[..., None], done.features.permute(0, 2, 3, 1), 0)
        of_region, from_site = done.rois[:, 0].long(), batch["from_site"]
        domains = (
            (from_site[of_region], regions),
            (from_site[:, None, None].expand_as(cells).flatten(), cells.flatten()),
        )

        def logits(reversal: Tensor) -> tuple[Tensor, Tensor]:
            instance = self.instance(_Reversal.apply(vectors, reversal))
            return instance.float(), self.image(_Reversal.apply(features, reversal if self.both else 0)).float()

        reversal = self.reversal * ((self.average.steps + 1) / self.ramp).clamp(max=1)
        losses, metrics = {}, {}
        for name, judged, domain in zip(("instance", "image"), logits(reversal), domains):
            losses[name], metrics[f"{name}_accuracy"] = self._judge(judged, *domain)
        if self.both:
            instance, image = logits(-reversal)  # The detector helps them to agree, so this gradient is not reversed.
            verdicts = (image.sigmoid().view_as(cells) * cells).sum((1, 2)) / cells.sum((1, 2)).clamp(min=1)
            distances = (verdicts[of_region] - instance.sigmoid()).abs()  # the l2 distance of two probabilities
            losses["consistency"] = self.weight * (distances * regions).sum() / workers.divisor(regions.sum())
        return StepOutput(losses, metrics)

    def _judge(self, logits: Tensor, from_site: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
        """Return a discriminator's loss and accuracy. Both domains weigh the same, so guessing scores one half."""
        sizes = workers.divisor(torch.stack([(counted & ~from_site).sum(), (counted & from_site).sum()]))
        weights = 0.5 * counted / sizes[from_site.long()]
        loss = F.binary_cross_entropy_with_logits(logits, from_site.float(), weights, reduction="sum")
        right = (weights * ((logits > 0) == from_site)).sum() + (1 - weights.sum()) / 2  # half for an absent domain
        return self.weight * loss, right


class BaggageTask(DetectionTask):
    """Trains a detector on crops of X-ray images."""

    config: BaggageConfig

    def __init__(
        self, config: BaggageConfig, classes: tuple[str, ...], examples: Sequence[Example], held_out: Sequence[Example]
    ) -> None:
        super().__init__(config, classes, XrayCropper(examples, classes, config), held_out)

    def build(self) -> nn.Module:
        """Return the learner, which has domain discriminators if training uses clear or unlabelled bags."""
        if self.site or any(example.clear for example in self.cropper.examples):
            return AdaptiveLearner(self.network(), self.config)
        return super().build()
