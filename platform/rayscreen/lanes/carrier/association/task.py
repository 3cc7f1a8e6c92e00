"""Training the two pair networks."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rayscreen.evaluation.metrics import log_loss
from rayscreen.io.images import read_picture
from rayscreen.lanes.carrier.association import inputs
from rayscreen.lanes.carrier.association.config import CarrierConfig
from rayscreen.lanes.carrier.association.ehfpl import EHFPL, SaliencyDecoder, saliency_maps
from rayscreen.lanes.carrier.association.network import Rivals
from rayscreen.lanes.carrier.metrics import CARRIED
from rayscreen.lanes.carrier.pairs import Photo
from rayscreen.training import workers
from rayscreen.training.loading import Records
from rayscreen.training.task import Batch, Dataset, StepOutput, Task

VALIDATION_ONLY = -1  # the fold of photos that were given for validation
_MEMBERS_PER_FOLD = 2
_MOST_PASSES, _OBJECTS_PER_PASS = 5, 500  # an epoch makes one pass over the data for each 500 objects, up to five
_LEAST_EPOCH_ROWS = 400
_JITTER = 0.05  # of a box's sides, as a detector's boxes would stray


class PairTask(Task):
    """The base task of both pair networks. Its table has a row for each object, with its 12 candidate carriers."""

    monitored = ("log_loss", "min")

    def __init__(
        self, config: CarrierConfig, association: inputs.Association, photos: Sequence[Photo], folds: np.ndarray
    ) -> None:
        self.config, self.urls = config, [photo.url for photo in photos]
        nearest = [inputs.candidates(photo.people, photo.objects) for photo in photos]
        self.photo = np.repeat(np.arange(len(photos)), [len(photo.objects) for photo in photos])
        self.order, present = (np.concatenate(column) for column in zip(*nearest))
        carried = [np.take_along_axis(photo.carried, order, axis=1) for photo, (order, _) in zip(photos, nearest)]
        self.table: dict[str, np.ndarray] = {
            "people": np.concatenate(
                [photo.people[order] for photo, (order, _) in zip(photos, nearest)], dtype=np.float32
            ),
            "present": present,
            "objects": np.concatenate([photo.objects for photo in photos], dtype=np.float32),
            "groups": association.group_of([name for photo in photos for name in photo.names]),
            "carried": np.where(present, np.concatenate(carried), -1),
            "fold": folds[self.photo],
        }

    @abstractmethod
    def validation_scores(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the table rows of the validation objects, and their (objects, 12) scores."""

    @abstractmethod
    def examples(self) -> list[tuple[np.ndarray, ...]]:
        """Return example inputs to export the network with."""

    @property
    @abstractmethod
    def graph_inputs(self) -> dict[str, tuple[int, ...]]:
        """Return the names of the network's inputs, each with its axes that may have any length."""

    def measure(self, predictions: np.ndarray) -> dict[str, float]:
        """Return the log loss and the accuracy on the listed validation pairs."""
        objects, scores = self.validation_scores(predictions)
        carried = self.table["carried"][objects]
        listed, verdicts = carried >= 0, inputs.one_carrier(scores) >= CARRIED
        return {
            "log_loss": log_loss(carried[listed], scores[listed].astype(float).clip(1e-6, 1 - 1e-6)),
            "accuracy": float((verdicts == carried)[listed].mean()),
        }


class _RivalsLoss(nn.Module):
    def __init__(self, network: Rivals, folds: int) -> None:
        super().__init__()
        self.network, self.folds = network, folds

    def outputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return each member's log probabilities, and whether each object is in the fold that it leaves out."""
        shown = [batch[name] for name in ("people", "present", "objects", "groups", "appearance") if name in batch]
        logs = self.network.members(*shown)[..., 1:]
        return logs, batch["fold"] == (torch.arange(len(logs), device=logs.device) % self.folds)[:, None]

    def forward(self, batch: Batch) -> StepOutput:
        logs, left_out = self.outputs(batch)
        likelihoods = torch.where(batch["carried"] == 1, logs, torch.log1p(-logs.exp().clamp(max=1 - 1e-6)))
        counted = (batch["carried"] >= 0) & ~left_out[..., None]
        return StepOutput({"log_loss": -(likelihoods * counted).sum() / workers.divisor(counted.sum())}, {})


class FastTask(PairTask):
    """Trains the fast ensemble. Each member leaves out one fold, so all data is both trained and validated on."""

    appearance: Records | None = None  # a file for each photo, with a record for each object
    centre: np.ndarray | None = None

    def build(self) -> nn.Module:
        centre = None if self.centre is None else torch.from_numpy(self.centre.astype(np.float32))
        members = _MEMBERS_PER_FOLD * self.config.folds
        return _RivalsLoss(Rivals(members, self.table["groups"].shape[1], centre), self.config.folds)

    def training_data(self, rng: np.random.Generator) -> Dataset:
        """Return one epoch, of up to five passes over the objects.

        A few hundred objects get only one pass. Still fewer are repeated, so that an epoch has a few steps.
        """
        rows = np.flatnonzero(self.table["fold"] != VALIDATION_ONLY)
        passes = max(min(len(rows) // _OBJECTS_PER_PASS, _MOST_PASSES), math.ceil(_LEAST_EPOCH_ROWS / len(rows)))
        return Dataset(np.tile(rows, passes), self.load)

    def validation_data(self) -> Dataset:
        given = self.table["fold"] == VALIDATION_ONLY
        return Dataset(np.flatnonzero(given) if given.any() else np.arange(len(given)), self.load)

    def load(self, rows: np.ndarray) -> Batch:
        """Return these rows of the table as a batch, with their appearance features if there are any."""
        batch = {name: torch.from_numpy(column[rows]) for name, column in self.table.items()}
        if self.appearance:
            batch |= self.appearance.read(zip(self.photo[rows], rows - np.searchsorted(self.photo, self.photo[rows])))
        return batch

    def augment(self, batch: Batch) -> Batch:
        """Return the batch with its boxes jittered."""

        def jittered(xyxy: Tensor) -> Tensor:
            return xyxy + _JITTER * torch.randn_like(xyxy) * torch.cat([xyxy[..., 2:] - xyxy[..., :2]] * 2, -1)

        return batch | {name: jittered(batch[name]) for name in ("people", "objects")}

    def predict(self, module: nn.Module, batch: Batch) -> Tensor:
        """Return (objects, 12) scores, each averaged over the members that did not train on that object."""
        assert isinstance(module, _RivalsLoss)
        logs, left_out = module.outputs(batch)
        unseen = (left_out | (batch["fold"] == VALIDATION_ONLY))[..., None]
        return (logs.exp() * unseen).sum(0) / unseen.sum(0)

    def validation_scores(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.validation_data().keys, predictions

    def examples(self) -> list[tuple[np.ndarray, ...]]:
        crowded = np.argsort(-self.table["present"].sum(axis=1), kind="stable")
        batches = [self.load(rows) for rows in (crowded[:3], crowded[-1:], crowded[:40])]
        arrays = [[batch[name].numpy() for name in self.graph_inputs] for batch in batches]
        return [
            tuple(array if array.dtype == bool else array.astype(np.float32) for array in shown) for shown in arrays
        ]

    @property
    def graph_inputs(self) -> dict[str, tuple[int, ...]]:
        names = ["people", "present", "objects", "groups"]
        return dict.fromkeys([*names, "appearance"] if self.appearance else names, (0,))


class _PaperLoss(nn.Module):
    def __init__(self, config: CarrierConfig, groups: int) -> None:
        super().__init__()
        self.network, self.weight = EHFPL(config, groups), config.saliency_weight
        self.decoder = SaliencyDecoder(self.network.channels, groups) if self.weight else None

    def forward(self, batch: Batch) -> StepOutput:
        """Return the batch's losses. Paired boxes keep their own shapes, so they go through one at a time."""
        logits, saliency_losses = [], []
        for shown in _each(batch):
            features = self.network.encode(*shown)
            logits.append(self.network.classify(features))
            saliency_losses += [self.decoder.loss(features, saliency_maps(*shown))] if self.decoder else []
        losses = {"log_loss": F.binary_cross_entropy_with_logits(torch.cat(logits), batch["carried"].float())}
        return StepOutput(
            losses | ({"saliency": self.weight * torch.stack(saliency_losses).mean()} if saliency_losses else {}), {}
        )


def _each(batch: Batch) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Return the image, the boxes and the group of each pair in a batch."""
    return [(batch[f"image{at}"], batch["xyxy"][at], batch["groups"][at]) for at in range(len(batch["xyxy"]))]


class PaperTask(PairTask):
    """Trains E-HFPL on single pairs. A pair's key is its object's row times 12, plus its candidate's position."""

    fixed_shapes = sync_batch_norm = False  # since paired boxes go through one at a time

    def build(self) -> nn.Module:
        return _PaperLoss(self.config, self.table["groups"].shape[1])

    def _rows(self, held_out: bool) -> np.ndarray:
        fold = self.table["fold"]
        mine = (fold == (VALIDATION_ONLY if (fold == VALIDATION_ONLY).any() else fold.max())) == held_out
        return np.flatnonzero((self.table["carried"] >= 0) & mine[:, None])

    def training_data(self, rng: np.random.Generator) -> Dataset:
        return Dataset(self._rows(held_out=False), self.load)

    def validation_data(self) -> Dataset:
        return Dataset(self._rows(held_out=True), self.load)

    def load(self, rows: np.ndarray) -> Batch:
        """Return a batch of these pairs. Each crop has a key of its own, since their sizes differ."""
        objects, places = np.divmod(rows, inputs.CANDIDATES)
        images, xyxy = zip(
            *(
                inputs.paired_box(
                    read_picture(self.urls[self.photo[at]]).pixels,
                    self.table["people"][at, place],
                    self.table["objects"][at],
                    self.config.size,
                )
                for at, place in zip(objects, places)
            )
        )
        arrays = {f"image{at}": image for at, image in enumerate(images)} | {
            "xyxy": np.stack(xyxy),
            "groups": self.table["groups"][objects],
            "carried": self.table["carried"][objects, places],
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def augment(self, batch: Batch) -> Batch:
        """Mirror each crop and its boxes with a probability of one half, in place, and return the batch."""
        for at in np.flatnonzero(torch.rand(len(batch["xyxy"])).numpy() < 0.5):
            batch[f"image{at}"] = batch[f"image{at}"].flip(2)
            batch["xyxy"][at, :, ::2] = batch[f"image{at}"].shape[2] - batch["xyxy"][at, :, ::2].flip(1)
        return batch

    def begin_epoch(self, module: nn.Module, epochs_left: int) -> None:
        """Freeze the batch norm statistics of a pretrained encoder."""
        if self.config.weights:  # one image at a time gives no useful batch norm statistics
            module.get_submodule("network.encoder").eval()

    def predict(self, module: nn.Module, batch: Batch) -> Tensor:
        return torch.cat([module.get_submodule("network")(*shown) for shown in _each(batch)])

    def validation_scores(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, rows = np.zeros(math.prod(self.order.shape)), self.validation_data().keys
        scores[rows] = predictions
        objects = np.unique(rows // inputs.CANDIDATES)
        return objects, scores.reshape(self.order.shape)[objects]

    def examples(self) -> list[tuple[np.ndarray, ...]]:
        return [
            tuple(tensor.numpy() for tensor in shown) for shown in _each(self.load(self.validation_data().keys[:3]))
        ]

    @property
    def graph_inputs(self) -> dict[str, tuple[int, ...]]:
        return {"image": (1, 2), "boxes": (), "group": ()}
