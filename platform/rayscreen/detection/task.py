"""Training a detector on boxed images, and on clear ones as plain negatives."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from rayscreen.artifacts.device import tensors_of
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.boxes import Detections
from rayscreen.detection.config import DetectorConfig, DetectorPreprocessing
from rayscreen.detection.data.crops import Cropper, Objects
from rayscreen.detection.data.examples import FINER, Example
from rayscreen.detection.inference import PART, candidates
from rayscreen.detection.metrics import average_precision
from rayscreen.detection.models import backbones, channel_pruning
from rayscreen.detection.models.faster_rcnn import FasterRCNN, normalised
from rayscreen.detection.models.losses import Pass, training_pass
from rayscreen.detection.views import View, network_input
from rayscreen.training.ema import ModelEMA
from rayscreen.training.task import Batch, Dataset, StepOutput, Task

_KEPT = 30  # detections kept for each validation image
_CHOOSING_PIXELS = 2_500_000  # total pixels of the crops that channel pruning is fitted on


class Learner(nn.Module):
    """The training module: a detector and an exponential moving average (EMA) of its weights."""

    def __init__(self, network: FasterRCNN) -> None:
        super().__init__()
        self.network, self.average = network, ModelEMA(network)

    def forward(self, batch: Batch) -> StepOutput:
        """Return the losses and the metrics of one training batch."""
        features = self.network.features(batch["pixels"])
        done = training_pass(self.network, features, self.network.propose(features), batch)
        losses, metrics = self.other_losses(done, batch)
        detection_loss = torch.stack(list(done.losses.values())).sum()  # comparable with the validation loss
        return StepOutput(done.losses | losses, {"loss": detection_loss.detach()} | metrics)

    def other_losses(self, done: Pass, batch: Batch) -> StepOutput:
        """Return the losses and metrics that a training method adds to the detector's own."""
        return StepOutput({}, {})


class DetectionTask(Task):
    """Trains a detector on random crops, and validates it on whole images."""

    monitored = ("ap50", "max")
    max_gradient_norm = 5.0
    start: str | None = None  # a model folder whose detector is fine-tuned
    choices: Sequence[channel_pruning.Choice] = ()

    def __init__(
        self, config: DetectorConfig, classes: tuple[str, ...], cropper: Cropper, held_out: Sequence[Example]
    ) -> None:
        self.config, self.classes, self.cropper, self.held_out = config, classes, cropper, held_out
        self.oriented = any(np.isfinite(example.angles).any() for example in cropper.examples)
        self.fixed_shapes = config.architecture == "fast"  # `paper` convolves a varying number of regions

    def choose_channels(self) -> None:
        """Choose the channels that pruning keeps. Call it once, so that all workers start from the same network."""
        if self.config.width < 1 and self.config.weights and not self.start:
            rng = np.random.default_rng(self.config.schedule.seed)
            count = math.ceil(_CHOOSING_PIXELS / self.config.augmentation.crop**2)
            crops = self.load_crops(rng.permutation(self.training_data(rng).keys)[:count])["pixels"]
            backbone = backbones.create(self.config.backbone, self.config.weights)
            self.choices = channel_pruning.choose(
                backbone, normalised(crops, self.cropper.pad_value), self.config.width
            )

    def network(self) -> FasterRCNN:
        """Return a new detector. When fine-tuning, it has the weights of the model at `start`."""
        config = replace(self.config, weights=None) if self.start else self.config
        pretrained = bool(self.config.weights)
        network = FasterRCNN(config, len(self.classes), self.cropper.pad_value, self.oriented, pretrained, self.choices)
        if self.start:
            model = ModelFolder.open(self.start)
            parent_indices = {
                name.casefold(): at for at, name in enumerate(model.preprocessing(DetectorPreprocessing).classes)
            }
            shared = {
                at: parent_indices[name.casefold()]
                for at, name in enumerate(self.classes)
                if name.casefold() in parent_indices
            }
            network.inherit(tensors_of(model.part(PART)), shared)
        return network

    def build(self) -> nn.Module:
        return Learner(self.network())

    def averaged(self, weights: dict[str, Tensor]) -> FasterRCNN:
        """Return the EMA network from a checkpoint's weights. It is the one to export."""
        learner = self.build()
        learner.load_state_dict(weights)
        return learner.get_submodule("average.network")  # type: ignore[return-value]

    def training_data(self, rng: np.random.Generator) -> Dataset:
        """Return one epoch's crops.

        Their number is the same with or without clear images, so that methods can be compared on one budget.
        """
        examples = self.cropper.examples
        clear = np.array([example.clear for example in examples])
        total = self.config.augmentation.crops_per_image * int((~clear).sum())
        from_clear = round(total * self.config.clear_share) if clear.any() else 0
        weights = np.where(clear, 0, self.cropper.chances.min())  # of an image with no object
        np.maximum.at(weights, self.cropper.objects[:, 0], self.cropper.chances)
        evenly = (np.arange(total - from_clear) + rng.random()) / (total - from_clear)
        boxed = np.searchsorted(np.cumsum(weights) / weights.sum(), evenly)
        indices = np.concatenate([boxed, np.resize(rng.permutation(np.flatnonzero(clear)), from_clear)])
        return Dataset(np.column_stack([indices, rng.integers(1, 2**31, total)]), self.load_crops)

    def validation_data(self) -> Dataset:
        return Dataset(np.arange(len(self.held_out)), self.load_images)

    def load_crops(self, keys: np.ndarray) -> Batch:
        """Return a batch of crops. Each key is the index of a training image and the seed of its crop."""
        examples = [self.cropper.examples[index] for index in keys[:, 0]]
        crops = [self.cropper(example, np.random.default_rng(key)) for example, key in zip(examples, keys)]
        clear = torch.tensor([example.clear for example in examples])
        return _padded([crop.objects for crop in crops]) | {
            "pixels": torch.from_numpy(np.stack([crop.pixels for crop in crops])),
            "clear": clear,
            "unboxed": clear[:, None] & torch.tensor([at == self.cropper.person for at in range(len(self.classes))]),
        }

    def load_images(self, indices: np.ndarray) -> Batch:
        """Return a batch of whole validation images, each under a name of its own since their sizes differ."""
        examples = [self.held_out[index] for index in indices]
        views = [View.of(example.rows(), example.white_level, 1 / FINER) for example in examples]
        objects = [Objects.of(example, np.diag([*view.scale, 0])[:2]) for example, view in zip(examples, views)]
        images = [network_input(view.pixels, view.white_level, self.cropper.pad_value) for view in views]
        return _padded(objects) | {f"image{index}": torch.from_numpy(image) for index, image in enumerate(images)}

    def predict(self, module: nn.Module, batch: Batch) -> Tensor:
        """Return (images, 30, 7) rows of a box, its score, its class and the image's loss. Padding rows score 0."""
        network: FasterRCNN = module.get_submodule("average.network")  # type: ignore[assignment]
        predictions = np.zeros((len(batch["classes"]), _KEPT, 7), np.float32)
        for index, rows in enumerate(predictions):
            image = batch[f"image{index}"]
            features = network.features(image)
            proposals = network.propose(features)
            xyxy, scores = (output.cpu().numpy() for output in network.detect(features, proposals))
            found = candidates(xyxy, scores, *image.shape[1:3]).merged(most=_KEPT)
            rows[: len(found), :6] = np.column_stack([found.xyxy, found.scores, found.classes])
            truth = {name: batch[name][index, None] for name in ("xyxy", "classes", "angles")}
            truth["unboxed"] = image.new_zeros((1, len(self.classes)), dtype=torch.bool)
            rows[:, 6] = float(sum(training_pass(network, features, proposals, truth).losses.values()))
        return torch.from_numpy(predictions)

    def measure(self, predictions: np.ndarray) -> dict[str, float]:
        found = [Detections(rows[:, :4] * FINER, rows[:, 4], rows[:, 5].astype(int)) for rows in predictions]
        truths = [(example.xyxy, example.classes, example.classes < 0) for example in self.held_out]
        precision = average_precision(
            truths, [detections[detections.scores > 0] for detections in found], len(self.classes)
        )
        return {"loss": float(predictions[:, 0, 6].mean()), "ap50": precision.ap50 or 0.0}

    def end_step(self, module: nn.Module) -> None:
        """Update the EMA of the weights."""
        assert isinstance(module, Learner)
        module.average.update(module.network)


def _padded(objects: Sequence[Objects]) -> Batch:
    """Return the boxes, classes and angles of a batch, padded to one length with empty boxes of class -1."""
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
    return {"xyxy": torch.from_numpy(xyxy), "classes": torch.from_numpy(classes), "angles": torch.from_numpy(angles)}
