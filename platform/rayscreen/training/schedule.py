"""How long and how fast to train."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from rayscreen.errors import require


@dataclass(frozen=True)
class Schedule:
    """The hyperparameters of the training loop: epochs, batch size, learning-rate schedule and precision."""

    epochs: int
    batch_size: int  # of all workers together, so that their number changes speed and not the recipe
    learning_rate: float
    final_learning_rate: float = 0.0
    warm_up: float = 0.05  # the share of all steps over which the rate rises from 0
    decay_from: float = 0.05  # the share of all steps after which it begins to fall
    decay_until: float = 1.0  # the share after which it stays at the final rate
    weight_decay: float = 0.0
    precision: Literal["auto", "float32"] = "auto"  # auto is bfloat16 where hardware has it; on older GPUs, float16
    seed: int = 0
    accumulation: int = 1  # the pieces that a batch goes through in, to save memory; BatchNorm sees one at a time
    learning_rate_scales: dict[str, float] = field(
        default_factory=dict
    )  # by module, such as backbone: 0.1; 0 freezes it
    keep: Literal["last", "best"] = "last"  # the epoch whose weights become the model
    optimizer: Literal["adamw", "muon"] = "adamw"  # muon trains the large weight matrices, and AdamW the rest
    batch_per_worker: int | None = None  # in the place of a share of `batch_size`, with the rate scaled to match
    compile: bool = False  # the network's convolutions, with `torch.compile`; BatchNorm is then each worker's own

    def __post_init__(self) -> None:
        require(self.epochs >= 1, "epochs must be 1 or more")
        require(self.batch_size >= 2, "batch_size must be 2 or more")
        require(
            0 <= self.final_learning_rate <= self.learning_rate <= 10,
            "learning_rate must be from final_learning_rate to 10",
        )
        require(
            0 <= self.warm_up <= self.decay_from < self.decay_until <= 1,
            "warm_up, decay_from and decay_until must rise from 0 to 1",
        )
        require(self.weight_decay >= 0 and self.seed >= 0, "weight_decay and seed must not be negative")
        require(self.batch_per_worker is None or self.batch_per_worker >= 2, "batch_per_worker must be 2 or more")
        require(1 <= self.accumulation <= self.batch_size, "accumulation must be from 1 to batch_size")
        require(min(self.learning_rate_scales.values(), default=0) >= 0, "learning_rate_scales must not be negative")

    def for_workers(self, count: int) -> Schedule:
        """Return the schedule that so many workers follow, in which `batch_size` is that of all of them together.

        With `batch_per_worker`, the rates grow with the square root of the batch, as is usual for Adam.
        """
        if self.batch_per_worker is None:
            return self
        gain = math.sqrt((size := count * self.batch_per_worker) / self.batch_size)
        rates = {name: gain * getattr(self, name) for name in ("learning_rate", "final_learning_rate")}
        return replace(self, batch_size=size, batch_per_worker=None, **rates)

    def rate(self, done: float) -> float:
        """Return the learning rate after the share `done` of all steps.

        It warms up linearly, stays flat, decays along a half cosine, and then stays at `final_learning_rate`.
        """
        if done < self.warm_up:
            return self.learning_rate * done / self.warm_up
        decayed = min(max((done - self.decay_from) / (self.decay_until - self.decay_from), 0), 1)
        span = self.learning_rate - self.final_learning_rate
        return self.final_learning_rate + span * (1 + math.cos(math.pi * decayed)) / 2
