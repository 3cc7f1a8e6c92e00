"""Training one fold of RaadNet."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rayscreen.config import fingerprint
from rayscreen.evaluation.metrics import log_loss, sigmoid
from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.raadnet import features
from rayscreen.lanes.body.raadnet.augmentation import augment
from rayscreen.lanes.body.raadnet.config import RaadNetConfig
from rayscreen.lanes.body.raadnet.data import TrainingScan
from rayscreen.lanes.body.raadnet.heads import FAST_HEADS, PaperHead
from rayscreen.lanes.body.raadnet.inputs import slots
from rayscreen.lanes.body.raadnet.network import RaadNet
from rayscreen.lanes.body.raadnet.stem import Stem
from rayscreen.lanes.body.zones.crops import STORED, without_margin
from rayscreen.lanes.body.zones.views import TOUCHING, TSA, ViewSet
from rayscreen.training.checkpoints import strip_prefix
from rayscreen.training.loading import Records
from rayscreen.training.node_cache import NodeCache
from rayscreen.training.task import Batch, Dataset, StepOutput, Task

Weights = dict[str, Tensor]

_DROPPED_CHANNELS, _DROPPED_VIEWS = 0.1, 4 / 15  # as shares
_LEAST_NEGATIVES = 2500  # in an epoch, where there are as many
_BESIDE_THREAT = 4  # how much likelier such a clear zone is drawn
_NOT_PROJECTED = 4  # how much oftener a labelled threat is drawn than a projected one
_CROP = np.dtype([("pixels", "u1", (STORED, STORED)), ("masks", "u1", (STORED, STORED)), ("rcv", "f4", len(ZONES))])


@dataclass
class ZoneTask(Task):
    """Trains one fold of RaadNet. An example is one zone of one scan."""

    monitored = ("log_loss", "min")
    config: RaadNetConfig
    labels: np.ndarray  # (scans, 17)
    held_out: np.ndarray  # (scans,) bool
    start: Weights | None = field(default=None, kw_only=True)  # from `member`
    projected: int = field(default=0, kw_only=True)  # how many scans, at the end, are copies that only train

    @property
    def validated(self) -> np.ndarray:
        """Return which of the scans are held out, without the projected copies."""
        return self.held_out[: len(self.held_out) - self.projected]

    def build(self) -> _Losses:
        return self.untrained().restored(self.start) if self.start else self.untrained()

    def training_data(self, rng: np.random.Generator) -> Dataset:
        """Return one epoch's zones, with threats oversampled and clear zones subsampled.

        Most clear zones are easy. Those beside a threat are hard, because it shows in their crops too, so they are
        drawn more often.
        """
        labels, rows = self.labels[~self.held_out], self._rows(~self.held_out)
        clear, positives = np.flatnonzero(labels == 0), labels.sum(axis=0)
        drawn = min(max(round(self.config.negatives * len(clear)), _LEAST_NEGATIVES), len(clear))
        wanted = self.config.balance * drawn / len(clear) * (len(labels) - positives)
        counts = np.where(labels > 0, np.rint(wanted / np.maximum(positives, 1)).clip(1), drawn == len(clear)).ravel()
        if self.projected:
            labelled = np.repeat(np.flatnonzero(~self.held_out) < len(self.labels) - self.projected, len(ZONES))
            counts[labelled & (labels.ravel() > 0)] *= _NOT_PROJECTED
        if drawn < len(clear):
            chances = np.where(labels @ TOUCHING, _BESIDE_THREAT, 1).ravel()[clear]
            counts[rng.choice(clear, drawn, replace=False, p=chances / chances.sum())] = 1
        return Dataset(np.repeat(rows, counts.astype(int)), self.load)

    def validation_data(self) -> Dataset:
        return Dataset(self._rows(self.validated), self.load)

    def load(self, rows: np.ndarray) -> Batch:
        """Return a batch of network inputs and labels. A row's number is 17 times its scan plus its zone index."""
        scans, zones = np.divmod(rows, len(ZONES))
        return self.read(scans, zones) | {"label": torch.tensor(self.labels[scans, zones], dtype=torch.float32)}

    def predict(self, module: nn.Module, batch: Batch) -> Tensor:
        """Return one logit for each zone in the batch."""
        assert isinstance(module, _Losses)
        return module.logits(batch)

    def measure(self, predictions: np.ndarray) -> dict[str, float]:
        return {"log_loss": log_loss(self.labels[np.flatnonzero(self.validated)].ravel(), sigmoid(predictions))}

    @abstractmethod
    def untrained(self) -> _Losses:
        """Return a new module for this fold, without the weights in `start`."""

    @abstractmethod
    def member(self, ensemble: Weights, fold: int) -> Weights:
        """Return one fold's weights out of an exported ensemble's, under the names that this task's module uses."""

    @abstractmethod
    def read(self, scans: np.ndarray, zones: np.ndarray) -> Batch:
        """Return a batch of network inputs for these pairs of a scan index and a zone index."""

    @abstractmethod
    def members(self, stem: Stem, folds: list[Weights]) -> list[RaadNet]:
        """Return the ensemble's networks, built from the pretrained stem and each fold's trained weights."""

    @staticmethod
    def _rows(chosen_scans: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.repeat(chosen_scans, len(ZONES)))


class _Losses(nn.Module):
    @abstractmethod
    def logits(self, batch: Batch) -> Tensor: ...

    def forward(self, batch: Batch) -> StepOutput:
        return StepOutput(
            {"log_loss": F.binary_cross_entropy_with_logits(self.logits(batch).float(), batch["label"])}, {}
        )

    def restored(self, weights: Weights) -> Self:
        self.load_state_dict(weights)
        return self


class HeadLosses(_Losses):
    """A head of the fast architecture with its loss, for training on cached features."""

    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    def logits(self, batch: Batch) -> Tensor:
        """Return one logit for each zone in a batch of cached features."""
        return self.head(batch["features"].float().permute(0, 1, 4, 2, 3), batch["masks"] / 255, batch["rcv"])


@dataclass
class FastTask(ZoneTask):
    """Trains one fold's head on cached features of the frozen stem."""

    compiled = ("head",)
    feature_files: list[str]  # one for each scan
    views: ViewSet = TSA

    def untrained(self) -> HeadLosses:
        return HeadLosses(FAST_HEADS[self.config.head](self.config.width))

    def member(self, ensemble: Weights, fold: int) -> Weights:
        return {f"head.{name}": tensor for name, tensor in strip_prefix(ensemble, f"members.0.heads.{fold}").items()}

    def read(self, scans: np.ndarray, zones: np.ndarray) -> Batch:
        return Records(self.feature_files, features.record("fast", self.views)).read(zip(scans, zones))

    def augment(self, batch: Batch) -> Batch:
        """Return the batch with some views and some feature channels dropped at random."""
        count = batch["rcv"].shape[1]
        shown = torch.randperm(count)[: count - int(_DROPPED_VIEWS * count)].sort().values
        batch = batch | {name: batch[name][:, shown] for name in ("features", "masks", "rcv")}
        cached = batch["features"]
        kept = F.dropout(cached.new_ones(*cached.shape[:2], 1, 1, cached.shape[4]), _DROPPED_CHANNELS)
        return batch | {"features": cached * kept}

    def members(self, stem: Stem, folds: list[Weights]) -> list[RaadNet]:
        return [RaadNet(stem, [self.untrained().restored(weights).head for weights in folds])]


class _PaperLosses(_Losses):
    def __init__(self, stem: Stem, width: int) -> None:
        super().__init__()
        head = PaperHead(width)
        self.network, self.penalty = RaadNet(stem, [head]), head.penalty

    def logits(self, batch: Batch) -> Tensor:
        if "gain" not in batch:
            return self.network(without_margin(batch["pixels"]), without_margin(batch["masks"]), batch["rcv"])[0]
        return self.network(batch["pixels"], batch["masks"], batch["rcv"], (batch["gain"], batch["offset"]))[0]

    def forward(self, batch: Batch) -> StepOutput:
        return StepOutput(super().forward(batch).losses | {"l2": self.penalty()}, {})


@dataclass
class PaperTask(ZoneTask):
    """Trains one fold of the paper's architecture on crops from a crop store."""

    compiled = ("network",)
    scans: list[TrainingScan]
    stem_weights: Weights

    def __post_init__(self) -> None:
        self._cache = NodeCache(fingerprint([(scan.store.url, scan.entry.digest) for scan in self.scans]))

    def on_node(self) -> AbstractContextManager[object]:
        """Keep each scan's crops on the machine once they are decoded, for all epochs, folds and workers there."""
        return self._cache.open()

    def untrained(self) -> _PaperLosses:
        stem = Stem.untrained(self.config.backbone)
        stem.load_state_dict(self.stem_weights)
        return _PaperLosses(stem, self.config.width)

    def member(self, ensemble: Weights, fold: int) -> Weights:
        return {f"network.{name}": tensor for name, tensor in strip_prefix(ensemble, f"members.{fold}").items()}

    def begin_epoch(self, module: nn.Module, epochs_left: int) -> None:
        """Freeze the stem's weights until the last `thawed_epochs`. Its batch norm statistics never change."""
        module.get_submodule("network.stem").eval().requires_grad_(epochs_left <= self.config.thawed_epochs)

    def read(self, scans: np.ndarray, zones: np.ndarray) -> Batch:
        used, places = _paper_crops(self.scans[0].entry.views)
        shape = len(scans), places.shape[1]
        batch = {name: np.empty((*shape, *_CROP[name].shape), _CROP[name].base) for name in _CROP.names or ()}
        for row, (scan, zone) in enumerate(zip(scans.tolist(), zones)):
            records = self._cache.mapped(str(scan), _CROP, partial(_decoded, self.scans[scan], used))
            for name, column in batch.items():
                column[row] = records[name][places[zone]]
        return {name: torch.from_numpy(column) for name, column in (batch | {"zone": zones}).items()}

    def augment(self, batch: Batch) -> Batch:
        return batch | dict(
            zip(("pixels", "masks", "gain", "offset"), augment(batch["pixels"], batch["masks"], batch["zone"]))
        )

    def members(self, stem: Stem, folds: list[Weights]) -> list[RaadNet]:
        return [self.untrained().restored(weights).network for weights in folds]


@cache
def _paper_crops(views: ViewSet) -> tuple[np.ndarray, np.ndarray]:
    """Return the crops that the paper's network uses, and each zone's slots as places among those."""
    return np.unique(slots("paper", views), return_inverse=True)


def _decoded(scan: TrainingScan, used: np.ndarray) -> np.ndarray:
    crops, records = scan.read(), np.empty(len(used), _CROP)
    records["pixels"], records["masks"], records["rcv"] = crops.pixels[used], crops.masks(used), crops.rcv[used]
    return records
