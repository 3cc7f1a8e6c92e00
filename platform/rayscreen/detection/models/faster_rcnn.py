"""The `paper` detector: Faster R-CNN as it was published, with a ResNet's last stage as its box head."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.detection._utils import BalancedPositiveNegativeSampler, Matcher
from torchvision.ops import box_iou

from rayscreen.detection.models.detector import Truth
from rayscreen.detection.models.two_stage import (
    Proposals,
    RegionSampling,
    TwoStageDetector,
    encoded,
    in_ignored_region,
    rows_at,
)
from rayscreen.errors import InputError
from rayscreen.training import workers


class ResNetC4(nn.Module):
    """The trunk: a ResNet's first three stages. The last stage is its box head, which runs on each region."""

    pooled = 7

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        stages = dict(backbone.named_children())
        if list(stages)[-1] != "layer4":
            raise InputError("the paper architecture needs a ResNet as its backbone")
        _, self.channels, self.described = backbone.feature_info.channels()  # type: ignore[union-attr, operator]
        self._last = [stages.pop("layer4")]  # in a list, since it belongs to the box head
        self.backbone = nn.Sequential(*stages.values())

    def forward(self, images: Tensor) -> Tensor:
        """Return the third stage's feature map, of stride 16."""
        return self.backbone(images)

    def box_head(self) -> nn.Module:
        """Return the ResNet's last stage, followed by average pooling. It can be called only once."""
        return nn.Sequential(self._last.pop(), nn.AdaptiveAvgPool2d(1), nn.Flatten())


class FasterRCNN(TwoStageDetector):
    """Twelve anchors in each cell propose regions of any class, and the box head alone scores them."""

    trunk_type, anchor_sides, anchor_aspects = ResNetC4, (64.0, 128.0, 256.0, 512.0), (0.5, 1.0, 2.0)
    most_proposals, sampling = 300, RegionSampling(proposed=300, sampled=64, positive_share=0.25)
    fixed_shapes = False  # It convolves a varying number of regions.

    def rpn_losses(self, proposals: Proposals, truth: Truth) -> dict[str, Tensor]:
        """Return the RPN's losses on 256 anchors of each image, matched by IoU."""
        matcher, anchors = Matcher(0.7, 0.3, allow_low_quality_matches=True), proposals.anchors
        objects = torch.full_like(proposals.objectness, Matcher.BELOW_LOW_THRESHOLD, dtype=torch.long)
        for image, real in enumerate(truth.classes >= 0):
            if real.any():
                matched = matcher(box_iou(truth.xyxy[image, real], anchors))
                objects[image] = torch.where(matched >= 0, real.nonzero()[matched.clamp(min=0), 0], matched)
        unsure = (objects == Matcher.BETWEEN_THRESHOLDS) | in_ignored_region(anchors.expand_as(proposals.xyxy), truth)
        unsure |= truth.unboxed.any(dim=1, keepdim=True)  # Objectness cannot tell an unboxed class from the others.
        labels = torch.where(objects >= 0, 1, -unsure.long())
        positive, negative = (
            torch.stack(masks).bool() for masks in BalancedPositiveNegativeSampler(256, 0.5)(list(labels))
        )
        targets = encoded(rows_at(truth.xyxy, objects.clamp(min=0)), anchors)[positive]
        sampled = positive | negative
        cross_entropy = F.binary_cross_entropy_with_logits(
            proposals.objectness[sampled], positive[sampled].float(), reduction="sum"
        )
        box_loss = F.smooth_l1_loss(proposals.deltas[positive], targets, beta=1 / 9, reduction="sum")
        count = workers.divisor(sampled.sum())
        return {"objectness": cross_entropy / count, "proposal": box_loss / count}
