"""The `fast` detector: an R-CNN for CPUs, with one anchor in each cell, whose RPN also scores the classes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.ops import box_iou, generalized_box_iou

from rayscreen.detection.models import pooling
from rayscreen.detection.models.detector import STRIDE, Blueprint, Truth
from rayscreen.detection.models.two_stage import (
    Proposals,
    RegionSampling,
    TwoStageDetector,
    centres,
    in_ignored_region,
    rows_at,
)
from rayscreen.training import workers
from rayscreen.training.layers import conv_bn_relu

_ANCHORS_PER_OBJECT = 7


class FusedNeck(nn.Module):
    """The trunk, which fuses the backbone's last three stages at stride 16. Its box head is a small MLP."""

    channels, pooled, described = 128, 5, 256

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        fine, middle, coarse = backbone.feature_info.channels()  # type: ignore[union-attr, operator]
        self.backbone = backbone
        self.fine = conv_bn_relu(fine, self.channels // 2, stride=2)
        self.coarse = conv_bn_relu(coarse, self.channels, kernel=1)
        self.fuse = nn.Sequential(
            conv_bn_relu(self.channels // 2 + middle + self.channels, self.channels, kernel=1),
            conv_bn_relu(self.channels, self.channels),
            conv_bn_relu(self.channels, self.channels, dilation=2),
        )

    def forward(self, images: Tensor) -> Tensor:
        """Return the fused feature map, of stride 16."""
        fine, middle, coarse = self.backbone(images)
        return self.fuse(torch.cat([self.fine(fine), middle, F.interpolate(self.coarse(coarse), scale_factor=2.0)], 1))

    def box_head(self) -> nn.Module:
        """Return a new two-layer MLP that turns a pooled region into a feature vector."""
        return TwoMLPHead(self.channels * self.pooled**2, self.described)


class FastDetector(TwoStageDetector):
    """Every anchor predicts a class, which gives each box a second score and training far more signal."""

    trunk_type, anchor_sides, anchor_aspects = FusedNeck, (64.0,), (1.0,)
    most_proposals, sampling = 100, RegionSampling(proposed=24, sampled=20, positive_share=0.5)

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint, rpn_classes=blueprint.classes)

    def class_rows(self) -> dict[str, int]:
        return super().class_rows() | {"rpn.cls_logits.weight": 0, "rpn.cls_logits.bias": 0}

    def pool(self, features: Tensor, rois: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            return pooling.aligned(features, rois[:, 1:] / STRIDE, self.trunk.pooled)
        if features.is_cuda or not self.training:
            return super().pool(features, rois)
        per_image = (rois[:, 1:] / STRIDE).chunk(len(features))  # In training, all images have equally many.
        return torch.cat([pooling.aligned(*image, self.trunk.pooled) for image in zip(features.split(1), per_image)])

    def scores(self, head_scores: Tensor, rpn_logits: Tensor) -> Tensor:
        """Return the geometric mean of both stages' scores."""
        return (head_scores * rpn_logits.sigmoid()).sqrt()

    def rpn_losses(self, proposals: Proposals, truth: Truth) -> dict[str, Tensor]:
        """Return the RPN's losses. Each anchor learns the IoU that its box achieves (quality focal loss), or 0."""
        with torch.no_grad():
            overlaps = box_iou(proposals.xyxy, truth.xyxy).nan_to_num()  # (images, anchors, objects)
            spread = (truth.xyxy[..., 2:] - truth.xyxy[..., :2]) / 4 + STRIDE / 2
            offsets = (centres(proposals.anchors)[:, None] - centres(truth.xyxy)[:, None]) / spread[:, None]
            fitness = (overlaps + 0.1) * torch.exp(-offsets.square().sum(-1) / 2) * (truth.classes >= 0)[:, None]
            enough = fitness.topk(min(_ANCHORS_PER_OBJECT, fitness.shape[1]), dim=1).values[:, -1:]
            best, objects = (fitness * (fitness >= enough) * (fitness > 0.2 * fitness.amax(1, keepdim=True))).max(-1)
            positive = best > 0
            quality = positive * (0.2 + 0.8 * overlaps.gather(2, objects[..., None])[..., 0])
            one_hot = F.one_hot(rows_at(truth.classes, objects).clamp(min=0), proposals.class_logits.shape[-1])
            targets = quality[..., None] * one_hot
            counted = (positive | ~in_ignored_region(proposals.xyxy, truth))[..., None] & (
                ~truth.unboxed[:, None] | (targets > 0)
            )
        cross_entropy = F.binary_cross_entropy_with_logits(proposals.class_logits, targets, reduction="none")
        focal_weight = (proposals.class_logits.sigmoid() - targets).square()
        count = workers.divisor(positive.sum(), _ANCHORS_PER_OBJECT)
        wanted = torch.where(positive[..., None], rows_at(truth.xyxy, objects), proposals.anchors)
        box_loss = (
            (1 - generalized_box_iou(proposals.xyxy[:, :, None], wanted[:, :, None])[..., 0, 0]) * positive
        ).sum()
        return {"objectness": 2 * (cross_entropy * focal_weight * counted).sum() / count, "proposal": box_loss / count}
