"""What the training loop needs to know about a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from torch import Tensor, nn

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Dataset:
    """Examples that are read on demand. `keys` has a row for each, and `load` turns some of those rows into a batch."""

    keys: np.ndarray
    load: Callable[[np.ndarray], Batch]


class StepOutput(NamedTuple):
    """What a task's module returns for a batch.

    The losses are summed and minimised, and the metrics are only logged. A metric named `loss` is shown in the place of
    the sum. A mean over anything but the batch's examples must divide by `workers.divisor`.
    """

    losses: dict[str, Tensor]
    metrics: dict[str, Tensor]


class Task(ABC):
    """A model to train, with its data and its validation. A task is sent to every worker, so it must stay small."""

    monitored: ClassVar[tuple[str, Literal["min", "max"]]]  # the validation metric that chooses the best epoch
    max_gradient_norm: float | None = None
    fixed_shapes = True  # of what its convolutions see in training, so that it pays to time cuDNN's kernels
    sync_batch_norm = True  # unless the module normalises each example by itself
    loads_alike = True  # A key gives the same example in every epoch, so loader processes may outlive one.
    compiled: tuple[str, ...] = ()  # the submodules whose inputs have fixed shapes in training

    @abstractmethod
    def build(self) -> nn.Module:
        """Return a new module whose forward pass takes a batch and returns a `StepOutput`."""

    @abstractmethod
    def training_data(self, rng: np.random.Generator) -> Dataset:
        """Return one epoch's examples, with any resampling. Every epoch has equally many."""

    @abstractmethod
    def validation_data(self) -> Dataset:
        """Return the examples to validate on."""

    def augment(self, batch: Batch) -> Batch:
        """Return a changed copy of a training batch, on its device.

        An example's chances must not depend on the size of the batch, which several workers share out.
        """
        return batch

    @abstractmethod
    def predict(self, module: nn.Module, batch: Batch) -> Tensor:
        """Return one prediction for each example of a validation batch."""

    @abstractmethod
    def measure(self, predictions: np.ndarray) -> dict[str, float]:
        """Return the metrics of the predictions for all of the validation data, which come in its order."""

    def on_node(self) -> AbstractContextManager[object]:
        """Return a context in which a worker trains, for whatever the task keeps on the worker's machine meanwhile."""
        return nullcontext()

    def begin_epoch(self, module: nn.Module, epochs_left: int) -> None:  # noqa: B027
        """Freeze or thaw parts of the module, which is in training mode, or prepare what `training_data` needs."""

    def end_step(self, module: nn.Module) -> None:  # noqa: B027
        """Do whatever must follow each change to the weights, such as updating their average."""
