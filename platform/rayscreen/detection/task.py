"""Training a detector on boxed images, and on clear ones as plain negatives."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from rayscreen import boxes
from rayscreen.artifacts.device import tensors_of
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.boxes import Detections
from rayscreen.detection.config import DetectorConfig, DetectorPreprocessing
from rayscreen.detection.data.crops import Cropper, Objects
from rayscreen.detection.data.examples import FINER, Example
from rayscreen.detection.inference import PART, candidates
from rayscreen.detection.metrics import average_precision
from rayscreen.detection.models import backbones, channel_pruning
from rayscreen.detection.models.detector import Blueprint, Detector, Pass, Truth, total
from rayscreen.detection.self_training import pseudo_labelled
from rayscreen.detection.views import network_input
from rayscreen.training.ema import ModelEMA
from rayscreen.training.task import Batch, Dataset, StepOutput, Task

_KEPT = 30  # detections kept for each validation image
_MOST_PSEUDO_LABELLED = 1000  # images in an epoch, which bounds the time that the teacher takes
_CHOOSING_PIXELS = 2_500_000  # total pixels of the crops that channel pruning is fitted on


class Learner(nn.Module):
    """The training module: a detector and an exponential moving average (EMA) of its weights."""

    needs_every_proposal = False  # whether `other_losses` does

    def __init__(self, network: Detector) -> None:
        super().__init__()
        self.network, self.average = network, ModelEMA(network)

    def forward(self, batch: Batch) -> StepOutput:
        """Return the losses and the metrics of one training batch."""
        done = self.network.losses(batch, self.needs_every_proposal)
        losses, metrics = self.other_losses(done, batch)
        detection_loss = total(done.losses)  # comparable with the validation loss
        return StepOutput(done.losses | losses, {"loss": detection_loss.detach()} | metrics)

    def other_losses(self, done: Pass, batch: Batch) -> StepOutput:
        """Return the losses and metrics that a training method adds to the detector's own."""
        return StepOutput({}, {})


class DetectionTask(Task):
    """Trains a detector on random crops, and validates it on whole images."""

    monitored = ("ap50", "max")
    max_gradient_norm = 5.0
    start: str | None = None  # a model folder whose detector is fine-tuned
    zooms: Sequence[float] = ()  # of the coarser views that the lane screens in
    site: Sequence[Example] = ()  # the unlabelled images to adapt to

    def __init__(
        self, config: DetectorConfig, classes: tuple[str, ...], cropper: Cropper, held_out: Sequence[Example]
    ) -> None:
        self.config, self.classes, self.cropper = config, classes, cropper
        self.held_out = [self._within_reach(example) for example in held_out]
        oriented = any(np.isfinite(example.angles).any() for example in cropper.examples)
        self.blueprint = Blueprint(config, len(classes), cropper.pad_value, oriented, bool(config.weights))
        self.fixed_shapes = self.blueprint.architecture.fixed_shapes
        self.compiled = tuple(f"network.{name}" for name in self.blueprint.architecture.compiled)

    def adapt_to(self, site: Sequence[Example], zooms: Sequence[float]) -> None:
        """Train on a site's unlabelled images too, and give their colours to the labelled ones."""
        self.zooms, self.loads_alike = zooms, False
        self.site = [replace(example, clear=False, unlabelled=True) for example in site]
        self.cropper.palettes = [example.moments for example in site]

    def choose_channels(self) -> None:
        """Choose the channels that pruning keeps. Call it once, so that all workers start from the same network."""
        if self.config.width < 1 and self.config.weights and not self.start:
            rng = np.random.default_rng(self.config.schedule.seed)
            count = math.ceil(_CHOOSING_PIXELS / self.config.augmentation.crop**2)
            crops = self.load_crops(rng.permutation(self.training_data(rng).keys)[:count])["pixels"]
            backbone = backbones.create(self.config.backbone, self.config.weights)
            choices = channel_pruning.choose(
                backbone, backbones.normalised(crops, self.cropper.pad_value), self.config.width
            )
            self.blueprint = replace(self.blueprint, choices=choices)

    def network(self) -> Detector:
        """Return a new detector. When fine-tuning, it has the weights of the model at `start`."""
        if not self.start:
            return self.blueprint.build()
        model = ModelFolder.open(self.start)
        parent = model.preprocessing(DetectorPreprocessing)
        network = replace(self.blueprint, config=replace(self.config, weights=None), layout=parent.layout).build()
        theirs = {name.casefold(): at for at, name in enumerate(parent.classes)}
        shared = {at: theirs[name.casefold()] for at, name in enumerate(self.classes) if name.casefold() in theirs}
        network.inherit(tensors_of(model.part(PART)), shared)
        return network

    def build(self) -> nn.Module:
        return Learner(self.network())

    def averaged(self, weights: dict[str, Tensor]) -> Detector:
        """Return the EMA network from a checkpoint's weights. It is the one to export."""
        learner = self.build()
        learner.load_state_dict(weights)
        return learner.get_submodule("average.network")  # type: ignore[return-value]

    def begin_epoch(self, module: nn.Module, epochs_left: int) -> None:
        """Have the teacher label the site's images, once it has had its burn-in."""
        settings, epochs = self.config.self_training, self.config.schedule.epochs
        burn_in = 0 if self.start else max(round(settings.burn_in * epochs), 1)
        if self.site and settings.share and epochs - epochs_left >= burn_in:
            teacher: Detector = module.get_submodule("average.network").eval()  # type: ignore[assignment]
            chosen = np.random.default_rng(epochs_left).permutation(len(self.site))[:_MOST_PSEUDO_LABELLED].tolist()
            labelled = [example for example in self.cropper.examples if not example.unlabelled]
            self.cropper.use(
                labelled + [pseudo_labelled(self.site[at], teacher, settings, self.zooms) for at in chosen]
            )

    def training_data(self, rng: np.random.Generator) -> Dataset:
        """Return one epoch's crops.

        Their number is the same whatever clear or unlabelled images there are, so that methods compare on one budget.
        """
        examples = self.cropper.examples
        clear, site = np.array([(example.clear, example.unlabelled) for example in examples]).T
        settings = self.config.augmentation
        count = min(settings.crops_per_image * int((~clear & ~site).sum()), settings.most_crops or sys.maxsize)
        from_site = int(count * self.config.self_training.share) if site.any() else 0
        from_clear = round((count - from_site) * self.config.clear_share) if clear.any() else 0
        from_boxed = count - from_site - from_clear
        weights = np.full(len(examples), self.cropper.chances.min())  # of an image with no object
        np.maximum.at(weights, self.cropper.objects[:, 0], self.cropper.chances)
        weights[clear | site] = 0
        evenly = (np.arange(from_boxed) + rng.random()) / from_boxed
        boxed = np.searchsorted(np.cumsum(weights) / weights.sum(), evenly)
        kinds = (clear, from_clear), (site, from_site)
        others = (np.resize(rng.permutation(np.flatnonzero(kind)), drawn) for kind, drawn in kinds)
        indices = np.concatenate([boxed, *others])
        return Dataset(np.column_stack([indices, rng.integers(1, 2**31, count)]), self.load_crops)

    def validation_data(self) -> Dataset:
        return Dataset(np.arange(len(self.held_out)), self.load_images)

    def load_crops(self, keys: np.ndarray) -> Batch:
        """Return a batch of crops. Each key is the index of a training image and the seed of its crop."""
        examples = [self.cropper.examples[index] for index in keys[:, 0]]
        crops = [self.cropper(example, np.random.default_rng(key)) for example, key in zip(examples, keys)]
        return _padded([crop.objects for crop in crops], len(self.classes)) | {
            "pixels": torch.from_numpy(np.stack([crop.pixels for crop in crops])),
            "from_site": torch.tensor([example.clear or example.unlabelled for example in examples]),
        }

    def load_images(self, indices: np.ndarray) -> Batch:
        """Return a batch of whole validation images, each under a name of its own since their sizes differ."""
        examples = [self.held_out[index] for index in indices]
        views = [example.view(self._validation_zoom(example)) for example in examples]
        objects = [Objects.of(example, np.diag([*view.scale, 0])[:2]) for example, view in zip(examples, views)]
        images = [network_input(view.pixels, view.white_level, self.cropper.pad_value) for view in views]
        named = {f"image{index}": torch.from_numpy(image) for index, image in enumerate(images)}
        return _padded(objects, len(self.classes)) | named

    def _validation_zoom(self, example: Example) -> float:
        """Return the zoom of the one view that validation sees, in the place of all that screening would."""
        threats = example.xyxy[(example.classes >= 0) & (example.classes != self.cropper.person)]
        longest = self.config.augmentation.longest or math.inf
        return min(longest * FINER / boxes.sides(threats).max(initial=1), 1)

    def _within_reach(self, example: Example) -> Example:
        """Return a validation example, with any person who is too large for its one view as a region to ignore."""
        lengths = boxes.sides(example.xyxy).max(axis=1) * self._validation_zoom(example) / FINER
        too_large = (example.classes == self.cropper.person) & (
            lengths > (self.config.augmentation.longest or math.inf)
        )
        return replace(example, classes=np.where(too_large, -1, example.classes))

    def predict(self, module: nn.Module, batch: Batch) -> Tensor:
        """Return (images, 30, 7) rows of a box, its score, its class and the image's loss. Padding rows score 0."""
        network: Detector = module.get_submodule("average.network")  # type: ignore[assignment]
        predictions = np.zeros((len(batch["classes"]), _KEPT, 7), np.float32)
        for index, rows in enumerate(predictions):
            image = batch[f"image{index}"]
            truth = {name: batch[name][index, None] for name in Truth._fields}
            xyxy, scores, loss = (output.cpu().numpy() for output in network.validate(truth | {"pixels": image}))
            scores = scores * ~truth["unboxed"].cpu().numpy()  # Such a class's boxes are neither right nor wrong.
            found = candidates(xyxy, scores, *image.shape[1:3]).merged(most=_KEPT)
            rows[: len(found), :6] = np.column_stack([found.xyxy, found.scores, found.classes])
            rows[:, 6] = loss
        return torch.from_numpy(predictions)

    def measure(self, predictions: np.ndarray) -> dict[str, float]:
        found = [
            Detections(rows[:, :4] * FINER / self._validation_zoom(example), rows[:, 4], rows[:, 5].astype(int))
            for rows, example in zip(predictions, self.held_out)
        ]
        truths = [(example.xyxy, example.classes, example.classes < 0) for example in self.held_out]
        precision = average_precision(
            truths, [detections[detections.scores > 0] for detections in found], len(self.classes)
        )
        return {"loss": float(predictions[:, 0, 6].mean()), "ap50": precision.ap50 or 0.0}

    def end_step(self, module: nn.Module) -> None:
        """Update the EMA of the weights."""
        assert isinstance(module, Learner)
        module.average.update(module.network)


def _padded(objects: Sequence[Objects], class_count: int) -> Batch:
    """Return the fields of a batch's `Truth`, padded to one length with empty boxes of class -1."""
    shape = len(objects), max(1, *(len(crop_objects.classes) for crop_objects in objects))
    xyxy = np.zeros((*shape, *objects[0].xyxy.shape[1:]), np.float32)
    classes, angles = np.full(shape, -1), np.full(shape, np.nan, np.float32)
    for index, crop_objects in enumerate(objects):
        count = len(crop_objects.classes)
        xyxy[index, :count], classes[index, :count], angles[index, :count] = (
            crop_objects.xyxy,
            crop_objects.classes,
            crop_objects.angles,
        )
    unboxed = np.array([np.isin(np.arange(class_count), crop_objects.unboxed) for crop_objects in objects])
    return dict(zip(Truth._fields, map(torch.from_numpy, (xyxy, classes, angles, unboxed))))
