"""What the two R-CNNs share: a feature map, a region proposal network (RPN), and a box head on sampled regions."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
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
_NMS_OVERLAP, _NMS_ROUNDS = 0.7, 10
_HEAD_WEIGHTS, _MOST_LOG_SCALE = (10.0, 5.0), math.log(1000 / 16)  # of deltas, as in Faster R-CNN


class Proposals(NamedTuple):
    """The RPN's outputs for every anchor of a batch."""

    anchors: Tensor  # (anchors, 4)
    objectness: Tensor  # (images, anchors) logits
    class_logits: Tensor  # (images, anchors, RPN classes) logits, of which objectness is the highest
    deltas: Tensor  # (images, anchors, 4)
    xyxy: Tensor  # (images, anchors, 4)

    def best(self, image: int, among: Tensor, most: int) -> Tensor:
        """Return the indices of an image's `most` best proposals out of `among`, after non-maximum suppression."""
        return among[nms(self.xyxy[image, among].detach(), self.objectness[image, among].detach(), _NMS_OVERLAP)[:most]]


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
    compiled = ("trunk",)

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
        return Proposals(anchors, class_logits.amax(-1), class_logits, deltas, decoded(deltas, anchors))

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
        return decoded(regions.deltas, xyxy, _HEAD_WEIGHTS), scores

    def _training_pass(
        self, features: Tensor, proposals: Proposals, batch: Batch, every_proposal: bool = False
    ) -> Pass:
        """Sample regions and run the RoI head on them. Return the losses of the RPN and of that head."""
        truth = Truth(_likeliest_boxes(proposals, batch["xyxy"]), batch["classes"], batch["angles"], batch["unboxed"])
        losses = self.rpn_losses(proposals, truth)
        proposed = _leading_proposals(proposals, self.sampling.proposed)
        rois, objects, labels = self._as_rois(*_sample_regions(proposed, truth, self.sampling))
        images, positive = rois[:, 0].long(), labels > 0
        angles = torch.where(positive, truth.angles[images, objects], torch.nan)
        regions = self.roi_head(features, rois, angles)
        count, oriented = workers.divisor(torch.stack([(labels >= 0).sum(), angles.isfinite().sum()]))
        may_be_unboxed = F.pad(truth.unboxed[images] & ~positive[:, None], (1, 0))
        accepted = F.one_hot(labels.clamp(min=0), regions.logits.shape[1]).bool() | may_be_unboxed
        likelihoods = regions.logits.log_softmax(1).masked_fill(~accepted, -torch.inf).logsumexp(1)
        losses["class"] = -(likelihoods * (labels >= 0)).sum() / count
        targets = torch.where(positive[:, None], encoded(truth.xyxy[images, objects], rois[:, 1:], _HEAD_WEIGHTS), 0)
        losses["box"] = (
            F.smooth_l1_loss(regions.deltas * positive[:, None], targets, beta=0.5, reduction="sum") / count / 2
        )
        if regions.orientation is not None:
            cross_entropy = F.cross_entropy(regions.orientation, bins_of(angles), ignore_index=-1, reduction="sum")
            losses["orientation"] = 0.2 * cross_entropy / oriented
        if every_proposal:
            (rois,) = self._as_rois(proposed)
            return Pass(losses, truth, features, rois, self.box_head(self.pool(features, rois)))
        return Pass(losses, truth, features, rois, regions.vectors)

    def _as_rois(self, xyxy: Tensor, *values: Tensor) -> list[Tensor]:
        """Return (images, boxes, 4) as RoIs, each with its image's index first, and their (images, boxes) values.

        With `fixed_shapes` the empty boxes stay, since counting them would make the CPU wait for a GPU.
        """
        images = torch.arange(len(xyxy), device=xyxy.device)[:, None, None].expand(-1, xyxy.shape[1], 1)
        columns = torch.cat([images, xyxy], 2), *values
        return [column.flatten(0, 1) if self.fixed_shapes else column[box_area(xyxy) > 0] for column in columns]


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


def encoded(wanted: Tensor, given: Tensor, weights: tuple[float, float] = (1, 1)) -> Tensor:
    """Return Faster R-CNN's deltas from some boxes to the wanted ones, with `weights` on the shifts and the scales.

    torchvision's coder is private, and sends constants to a GPU in every call, for which the CPU then waits.
    """
    sides, wanted_sides = (xyxy[..., 2:] - xyxy[..., :2] for xyxy in (given, wanted))
    shifts, scales = (centres(wanted) - centres(given)) / sides, (wanted_sides / sides).log()
    return torch.cat([weights[0] * shifts, weights[1] * scales], -1)


def decoded(deltas: Tensor, given: Tensor, weights: tuple[float, float] = (1, 1)) -> Tensor:
    """Return the boxes that these deltas make of the given ones."""
    sides = given[..., 2:] - given[..., :2]
    middles = centres(given) + deltas[..., :2] / weights[0] * sides
    halves = (deltas[..., 2:] / weights[1]).clamp(max=_MOST_LOG_SCALE).exp() * sides / 2
    return torch.cat([middles - halves, middles + halves], -1)


def unsuppressed(xyxy: Tensor, overlap: float) -> Tensor:
    """Return a mask of the (images, boxes, 4) boxes, in order of falling score, that non-maximum suppression keeps.

    This is Cluster-NMS (Zheng et al.), for all images at once. Each round settles one more link of a chain of boxes.
    """
    suppresses = (box_iou(xyxy, xyxy) > overlap).triu(1).float()
    kept = xyxy.new_ones(len(xyxy), 1, xyxy.shape[1])
    for _ in range(_NMS_ROUNDS):
        kept = (kept @ suppresses == 0).float()
    return kept[:, 0].bool()


@torch.no_grad()
def _leading_proposals(proposals: Proposals, proposed: int) -> Tensor:
    """Return each image's best proposals after non-maximum suppression, padded with empty boxes to that number."""
    leading = proposals.objectness.topk(min(4 * proposed, proposals.objectness.shape[1]), dim=1).indices
    kept = unsuppressed(xyxy := rows_at(proposals.xyxy, leading), _NMS_OVERLAP)
    chosen = rows_at(xyxy * kept[..., None], kept.argsort(dim=1, descending=True, stable=True)[:, :proposed])
    return F.pad(chosen, (0, 0, 0, proposed - chosen.shape[1]))


@torch.no_grad()
def _sample_regions(xyxy: Tensor, truth: Truth, sampling: RegionSampling) -> tuple[Tensor, Tensor, Tensor]:
    """Return each image's regions to train the box head on, each one's object, and its label.

    The background's label is 0. An image with too few regions is padded with empty boxes, whose label is -1.
    """
    known = (truth.xyxy * (truth.classes >= 0)[..., None]).repeat(1, 2, 1)
    jittered = known + 0.1 * torch.randn_like(known) * (known[..., 2:] - known[..., :2]).repeat(1, 1, 2)
    xyxy = torch.cat([xyxy, jittered], 1)
    overlap, objects = (box_iou(xyxy, truth.xyxy).nan_to_num() * (truth.classes >= 0)[:, None]).max(-1)
    labels = torch.where(overlap >= 0.5, rows_at(truth.classes, objects) + 1, -in_ignored_region(xyxy, truth).long())
    labels = labels.masked_fill((xyxy[..., 2:] <= xyxy[..., :2]).any(-1), -1)
    # Positives come first, up to their share, and then the background. Each kind is drawn at random.
    shuffled = torch.rand_like(overlap).argsort(dim=1, stable=True)
    drawn = rows_at(labels, shuffled)
    drawn = drawn.masked_fill((drawn > 0) & ((drawn > 0).cumsum(1) > sampling.sampled * sampling.positive_share), -1)
    first = drawn.sign().argsort(dim=1, descending=True, stable=True)[:, : sampling.sampled]
    chosen, labels = rows_at(shuffled, first), rows_at(drawn, first)
    return rows_at(xyxy, chosen) * (labels >= 0)[..., None], rows_at(objects, chosen), labels
