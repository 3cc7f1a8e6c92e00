"""What the two R-CNNs share: a feature map, a region proposal network (RPN), and a box head on sampled regions."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.detection._utils import BalancedPositiveNegativeSampler, BoxCoder
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import box_area, box_iou, nms, roi_align

from rayscreen.detection.models import backbones, channel_pruning, local_context, pooling
from rayscreen.detection.models.detector import (
    STRIDE,
    Blueprint,
    Detector,
    Pass,
    Truth,
    cell_centres,
    intersections,
    total,
)
from rayscreen.detection.models.orientation import Aligner, bins_of
from rayscreen.training import workers
from rayscreen.training.task import Batch

_LEAST_OBJECTNESS = -4.0  # a logit. Unlike a top-k, a floor treats a region alike in small and large images


class Proposals(NamedTuple):
    """The RPN's outputs for every anchor of a batch."""

    anchors: Tensor  # (anchors, 4)
    objectness: Tensor  # (images, anchors) logits
    class_logits: Tensor  # (images, anchors, RPN classes) logits, of which objectness is the highest
    deltas: Tensor  # (images, anchors, 4)
    xyxy: Tensor  # (images, anchors, 4)

    def best(self, image: int, among: Tensor, most: int) -> Tensor:
        """Return the indices of an image's `most` best proposals out of `among`, after non-maximum suppression."""
        return among[nms(self.xyxy[image, among].detach(), self.objectness[image, among].detach(), 0.7)[:most]]


class Regions(NamedTuple):
    """The RoI head's outputs for each region."""

    vectors: Tensor  # (regions, region channels)
    logits: Tensor  # (regions, 1 + classes); the background comes first
    deltas: Tensor  # (regions, 4)
    orientation: Tensor | None  # (regions, 8) logits


class RegionSampling(NamedTuple):
    """How each image's regions are sampled to train the box head."""

    proposed: int  # proposals kept after non-maximum suppression
    sampled: int
    positive_share: float  # the largest share of the sample that lies on objects


class TwoStageDetector(Detector):
    """An R-CNN on one feature map. A subclass chooses the trunk and the anchors, and trains the RPN in its own way."""

    int8_plans = (("trunk", "rpn/conv", "box_head"), ("trunk",), ("backbone",))

    trunk_type: ClassVar[Any]  # a module that is made from a backbone, and that makes the box head
    anchor_sides: ClassVar[tuple[float, ...]]
    anchor_aspects: ClassVar[tuple[float, ...]]
    most_proposals: ClassVar[int]  # in screening
    sampling: ClassVar[RegionSampling]
    shapes: Tensor

    def __init__(self, blueprint: Blueprint, rpn_classes: int = 1) -> None:
        super().__init__(blueprint)
        config = blueprint.config
        backbone = backbones.create(config.backbone, config.weights)
        channel_pruning.narrow(backbone, config.width, blueprint.choices)
        if config.local_context:
            local_context.localise(backbone, config.augmentation.crop)
        if blueprint.pretrained:
            backbones.freeze_early_stages(backbone)
        self.trunk, self.num_rpn_classes = self.trunk_type(backbone), rpn_classes
        self.feature_channels, self.region_channels = self.trunk.channels, self.trunk.described
        sides, aspects = torch.tensor(self.anchor_sides), torch.tensor(self.anchor_aspects).sqrt()
        halves = torch.stack([torch.outer(sides, aspects), torch.outer(sides, 1 / aspects)], -1).flatten(0, 1) / 2
        self.register_buffer("shapes", torch.cat([-halves, halves], 1), persistent=False)
        self.rpn = RPNHead(self.feature_channels, len(halves))
        self.rpn.cls_logits = nn.Conv2d(self.feature_channels, len(halves) * rpn_classes, 1)
        nn.init.constant_(self.rpn.cls_logits.bias, _LEAST_OBJECTNESS)
        self.box_head = self.trunk.box_head()
        self.aligner = Aligner(self.feature_channels, self.trunk.pooled) if blueprint.oriented else None
        self.classifier = nn.Linear(self.region_channels, 1 + blueprint.classes)
        self.regressor = nn.Linear(self.region_channels, 4)
        nn.init.normal_(self.regressor.weight, std=0.001)
        self.anchor_coder, self.region_coder = BoxCoder((1.0, 1.0, 1.0, 1.0)), BoxCoder((10.0, 10.0, 5.0, 5.0))
        self.to(memory_format=torch.channels_last)

    @abstractmethod
    def rpn_losses(self, proposals: Proposals, truth: Truth) -> dict[str, Tensor]:
        """Return the losses of the proposals' scores and boxes."""

    def class_rows(self) -> dict[str, int]:
        return {"classifier.weight": 1, "classifier.bias": 1}  # The background comes first.

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(image)
        return self._detect(features, self.propose(features))

    def losses(self, batch: Batch, every_proposal: bool = False) -> Pass:
        features = self.features(batch["pixels"])
        return self._training_pass(features, self.propose(features), batch, every_proposal)

    def validate(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        proposals = self.propose(features := self.features(batch["pixels"]))
        return *self._detect(features, proposals), total(self._training_pass(features, proposals, batch).losses)

    def features(self, images: Tensor) -> Tensor:
        """Return the (images, channels, h / 16, w / 16) feature map of images whose sides are multiples of 32."""
        return self.trunk(backbones.normalised(images, self.pad_value))

    def propose(self, features: Tensor) -> Proposals:
        """Run the RPN, and return the scores and the decoded box of every anchor."""
        (class_logits,), (deltas,) = self.rpn([features])
        count = features.shape[0]
        class_logits = class_logits.permute(0, 2, 3, 1).reshape(count, -1, self.num_rpn_classes).float()
        deltas = deltas.permute(0, 2, 3, 1).reshape(count, -1, 4).float()
        anchors = (cell_centres(features).repeat(1, 1, 2).reshape(-1, 1, 4) + self.shapes).reshape(-1, 4)
        xyxy = self.anchor_coder.decode_single(deltas.reshape(-1, 4), anchors.repeat(count, 1))
        return Proposals(anchors, class_logits.amax(-1), class_logits, deltas, xyxy.reshape(count, -1, 4))

    def pool(self, features: Tensor, rois: Tensor) -> Tensor:
        """Return the features of (regions, 5) RoIs, each an image's index and a box, by RoIAlign."""
        return roi_align(features.float(), rois, self.trunk.pooled, 1 / STRIDE, pooling.SAMPLES, aligned=True)

    def roi_head(self, features: Tensor, rois: Tensor, angles: Tensor | None = None) -> Regions:
        """Pool each region and run the heads on it. `angles` are the true angles to align by in training."""
        pooled = self.pool(features, rois)
        vectors = aligned = self.box_head(pooled)
        orientation = None
        if self.aligner:
            upright, orientation = self.aligner(pooled, angles)
            aligned = self.box_head(upright)
        return Regions(vectors, self.classifier(aligned).float(), self.regressor(vectors).float(), orientation)

    def scores(self, head_scores: Tensor, rpn_logits: Tensor) -> Tensor:
        """Return the (regions, classes) final scores, given the box head's scores and the RPN's logits."""
        return head_scores

    def _detect(self, features: Tensor, proposals: Proposals) -> tuple[Tensor, Tensor]:
        objectness = proposals.objectness[0]
        among = torch.nonzero(objectness >= objectness.max().clamp(max=_LEAST_OBJECTNESS))[:, 0]
        chosen = proposals.best(0, among, self.most_proposals)
        xyxy = proposals.xyxy[0, chosen]
        regions = self.roi_head(features, torch.cat([torch.zeros_like(xyxy[:, :1]), xyxy], 1))
        scores = self.scores(regions.logits.softmax(1)[:, 1:], proposals.class_logits[0, chosen])
        return self.region_coder.decode_single(regions.deltas, xyxy), scores

    def _training_pass(
        self, features: Tensor, proposals: Proposals, batch: Batch, every_proposal: bool = False
    ) -> Pass:
        """Sample regions and run the RoI head on them. Return the losses of the RPN and of that head."""
        truth = Truth(_likeliest_boxes(proposals, batch["xyxy"]), batch["classes"], batch["angles"], batch["unboxed"])
        losses = self.rpn_losses(proposals, truth)
        proposed = _leading_proposals(proposals, self.sampling.proposed)
        rois, objects, labels = _sample_regions(proposed, truth, self.sampling)
        images, positive = rois[:, 0].long(), labels > 0
        angles = torch.where(positive, truth.angles[images, objects], torch.nan)
        regions = self.roi_head(features, rois, angles)
        targets = self.region_coder.encode_single(truth.xyxy[images, objects][positive], rois[positive, 1:])
        count, oriented = workers.divisor(torch.stack([(labels >= 0).sum(), angles.isfinite().sum()]))
        may_be_unboxed = F.pad(truth.unboxed[images] & ~positive[:, None], (1, 0))
        accepted = F.one_hot(labels, regions.logits.shape[1]).bool() | may_be_unboxed
        losses["class"] = -regions.logits.log_softmax(1).masked_fill(~accepted, -torch.inf).logsumexp(1).sum() / count
        losses["box"] = F.smooth_l1_loss(regions.deltas[positive], targets, beta=0.5, reduction="sum") / count / 2
        if regions.orientation is not None:
            cross_entropy = F.cross_entropy(regions.orientation, bins_of(angles), ignore_index=-1, reduction="sum")
            losses["orientation"] = 0.2 * cross_entropy / oriented
        if every_proposal:
            rois = _as_rois(proposed, box_area(proposed) > 0)
            return Pass(losses, truth, features, rois, self.box_head(self.pool(features, rois)))
        return Pass(losses, truth, features, rois, regions.vectors)


def centres(xyxy: Tensor) -> Tensor:
    """Return the centre of each box."""
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def rows_at(values: Tensor, index: Tensor) -> Tensor:
    """Return, for each image, the rows of (images, n, ...) `values` at the (images, m) `index`."""
    return values[torch.arange(len(values), device=values.device)[:, None], index]


def in_ignored_region(xyxy: Tensor, truth: Truth) -> Tensor:
    """Return a mask of the boxes that lie mostly inside a region to ignore."""
    shares = intersections(xyxy, truth.xyxy) / box_area(xyxy)[..., None].clamp(min=1)
    return ((shares > 0.5) & (truth.classes < 0)[:, None]).any(-1)


@torch.no_grad()
def _likeliest_boxes(proposals: Proposals, candidates: Tensor) -> Tensor:
    """Return the one of each object's (images, objects, shapes, 4) candidate boxes that best fits the RPN's box there.

    A rotated object's box depends on its shape, which no label gives. The RPN learns accurate boxes from the objects
    that are not rotated.
    """
    distances = (centres(candidates[:, :, :1]) - centres(proposals.anchors)).square().sum(-1)
    seen = rows_at(proposals.xyxy, distances.argmin(-1))
    best = box_iou(seen[:, :, None], candidates).nan_to_num()[:, :, 0].argmax(-1)
    return candidates.take_along_dim(best[..., None, None], 2)[:, :, 0]


@torch.no_grad()
def _leading_proposals(proposals: Proposals, proposed: int) -> Tensor:
    """Return each image's best proposals after non-maximum suppression, padded with empty boxes to that number."""
    leading = proposals.objectness.topk(min(4 * proposed, proposals.objectness.shape[1]), dim=1).indices
    xyxy = proposals.xyxy.new_zeros(len(leading), proposed, 4)
    for image, among in enumerate(leading):
        chosen = proposals.best(image, among, proposed)
        xyxy[image, : len(chosen)] = proposals.xyxy[image, chosen]
    return xyxy


def _as_rois(xyxy: Tensor, taken: Tensor) -> Tensor:
    """Return the (images, boxes, 4) boxes that a mask takes as RoIs, each with its image's index first."""
    return torch.cat([taken.nonzero()[:, :1], xyxy[taken]], 1)


@torch.no_grad()
def _sample_regions(xyxy: Tensor, truth: Truth, sampling: RegionSampling) -> tuple[Tensor, Tensor, Tensor]:
    """Return the regions to train the box head on, each one's object, and its label, with 0 for the background."""
    known = (truth.xyxy * (truth.classes >= 0)[..., None]).repeat(1, 2, 1)
    jittered = known + 0.1 * torch.randn_like(known) * (known[..., 2:] - known[..., :2]).repeat(1, 1, 2)
    xyxy = torch.cat([xyxy, jittered], 1)
    overlap, objects = (box_iou(xyxy, truth.xyxy).nan_to_num() * (truth.classes >= 0)[:, None]).max(-1)
    labels = torch.where(overlap >= 0.5, rows_at(truth.classes, objects) + 1, -in_ignored_region(xyxy, truth).long())
    labels[(xyxy[..., 2:] <= xyxy[..., :2]).any(-1)] = -1
    sampler = BalancedPositiveNegativeSampler(sampling.sampled, sampling.positive_share)
    positive, negative = map(torch.stack, sampler(list(labels)))
    taken = (positive | negative).bool()
    return _as_rois(xyxy, taken), objects[taken], labels[taken]
