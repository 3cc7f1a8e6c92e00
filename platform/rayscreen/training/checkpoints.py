"""What a fit stores after each epoch: its state, as one safetensors file that is replaced whole, and its curves."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from rayscreen.artifacts.migrations import CHECKPOINT
from rayscreen.errors import InputError
from rayscreen.io import storage

_LAST, _BEST = "checkpoint.safetensors", "best.safetensors"


def strip_prefix(weights: dict[str, Tensor], module: str) -> dict[str, Tensor]:
    """Return a submodule's weights, with the submodule's name removed from their keys."""
    prefix = f"{module}."
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


@dataclass(frozen=True)
class Checkpoint:
    """A fit's weights, optimiser state, validation predictions and history after an epoch."""

    weights: dict[str, Tensor]
    optimizer: dict[int, dict[str, Tensor]]  # by the index of the parameter
    predictions: np.ndarray  # for the validation rows
    history: list[dict[str, float]]  # one entry for each epoch done

    def write(self, folder: str, best: bool = False) -> None:
        """Store this as a fit's last checkpoint, or as its best."""
        record = json.dumps({"format_version": CHECKPOINT.version, "history": self.history}).encode()
        tensors = {f"weights/{name}": tensor for name, tensor in self.weights.items()}
        tensors |= {f"optimizer/{i}/{k}": v for i, state in self.optimizer.items() for k, v in state.items()}
        tensors["predictions"] = torch.from_numpy(self.predictions)
        tensors["record"] = torch.frombuffer(bytearray(record), dtype=torch.uint8)
        # They are copied, since safetensors refuses tied weights.
        copies = {
            name: t.detach().to("cpu", memory_format=torch.contiguous_format, copy=True) for name, t in tensors.items()
        }
        data = safetensors.torch.save(copies)
        storage.write(storage.join(folder, _BEST if best else _LAST), data)

    @classmethod
    def read(cls, folder: str, best: bool = False) -> Checkpoint | None:
        """Return a fit's last checkpoint or its best, or None if it has none."""
        url = storage.join(folder, _BEST if best else _LAST)
        if not storage.exists(url):
            return None
        try:
            tensors = safetensors.torch.load(storage.read_bytes(url))
        except safetensors.SafetensorError as error:
            raise InputError(f"is damaged ({error}); remove it to train this fit afresh", url) from None
        record = CHECKPOINT.migrate(json.loads(tensors.pop("record").numpy().tobytes()), url)
        checkpoint = cls({}, {}, tensors.pop("predictions").numpy(), record["history"])
        for key, tensor in tensors.items():
            match key.split("/"):
                case ["weights", name]:
                    checkpoint.weights[name] = tensor
                case ["optimizer", index, name]:
                    checkpoint.optimizer.setdefault(int(index), {})[name] = tensor
        return checkpoint


def write_epoch(folder: str, epoch: int, entry: dict[str, float]) -> None:
    """Write an epoch's metrics as a TensorBoard event file.

    Each epoch has its own file, since S3 cannot append. An epoch that is trained again replaces its file.
    """
    with event_file(storage.join(folder, f"events.out.tfevents.{epoch:06}")) as writer:
        for name, value in entry.items():
            writer.add_scalar(curve_name(name), value, epoch)


def curve_name(metric: str) -> str:
    """Return the name under which trackers show one of an epoch's metrics."""
    return metric.replace("train_", "train/").replace("val_", "validation/")


@contextmanager
def event_file(url: str) -> Iterator[Any]:
    """Yield a TensorBoard writer, whose events are then stored as one whole file."""
    from tensorboardX import SummaryWriter

    with tempfile.TemporaryDirectory(prefix="rayscreen-") as scratch:
        with SummaryWriter(scratch) as writer:
            yield writer
        storage.write(url, next(Path(scratch).iterdir()).read_bytes())
