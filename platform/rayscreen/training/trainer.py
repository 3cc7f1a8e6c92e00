"""The one training loop. It runs alone, or as one rank of a `torch.distributed` group that someone else made."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.training import workers
from rayscreen.training.callbacks import Callback
from rayscreen.training.checkpoints import Checkpoint, write_epoch
from rayscreen.training.loading import Loader
from rayscreen.training.optimizer import Optimizer
from rayscreen.training.schedule import Schedule
from rayscreen.training.task import Batch, Task

_OWN_FILE = re.compile(r"(checkpoint|best)\.safetensors|progress\.txt|events\.out\.tfevents\.[0-9]{6}")


def remove_fit(folder: str) -> None:
    """Remove the files that a fit wrote into its folder, and no others."""
    for name in filter(_OWN_FILE.fullmatch, storage.listing(folder)[1]):
        storage.remove(storage.join(folder, name))
    storage.sweep(folder)
    if not any(storage.listing(folder, ignore=lambda _: False)):
        storage.remove(folder)


@dataclass(frozen=True)
class Fit:
    """One model to train. It carries on from the checkpoint in `folder`, if there is one."""

    task: Task
    schedule: Schedule
    folder: str

    def __call__(self, device: torch.device | str = "cpu", callbacks: Sequence[Callback] = ()) -> None:
        """Train on this device until the last epoch is checkpointed."""
        with self.task.on_node():
            Trainer(self, torch.device(device), callbacks).run()

    def outcome(self) -> Checkpoint:
        """Return the weights and predictions of the epoch that the schedule keeps, with the history of all epochs."""
        last = Checkpoint.read(self.folder)
        kept = Checkpoint.read(self.folder, best=True) if self.schedule.keep == "best" else last
        if last is None or kept is None:
            raise InputError("training left no checkpoint here; do all nodes share this folder?", self.folder)
        return Checkpoint(kept.weights, {}, kept.predictions, last.history)


class Trainer:
    """Trains one fit on one device, in mixed precision where the hardware has it, with a checkpoint for each epoch."""

    def __init__(self, fit: Fit, device: torch.device, callbacks: Sequence[Callback] = ()) -> None:
        self.device, self.callbacks = device, callbacks
        self.rank, self.world = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        self.task, self.schedule, self.folder = fit.task, fit.schedule.for_workers(self.world), fit.folder
        torch.manual_seed(self.schedule.seed)
        self.module = self.task.build().to(device)
        for name in self.task.compiled if self.schedule.compile else ():
            self.module.get_submodule(name).compile(dynamic=False)
        self.optimizer = Optimizer(self.module, self.schedule)
        mixed = _mixed_type(device) if self.schedule.precision == "auto" else None
        self.autocast = torch.autocast(device.type, mixed, enabled=mixed is not None)
        self.scaler = torch.amp.GradScaler(device.type, enabled=mixed == torch.float16)
        is_synced = self.world > 1 and self.task.sync_batch_norm and not self.schedule.compile
        self.batch_norm = workers.SyncBatchNorm() if is_synced else nullcontext()
        self.load = Loader(device, torch.get_num_threads() - 1 if device.type == "cuda" else 0)
        self.samples, self.waited_s = 0, 0.0  # in this epoch
        self.history: list[dict[str, float]] = []

    def run(self) -> None:
        """Train and validate the epochs that the checkpoint lacks."""
        if checkpoint := Checkpoint.read(self.folder):
            self.module.load_state_dict(checkpoint.weights)
            self.optimizer.restore(checkpoint.optimizer)
            self.history = checkpoint.history
        for epoch in range(len(self.history), self.schedule.epochs):
            started = time.perf_counter()
            metrics = self._train(epoch)
            metrics |= {"samples": self.samples, "data_wait": self.waited_s / (time.perf_counter() - started)}
            with torch.compiler.set_stance("force_eager") if self.schedule.compile else nullcontext():
                predictions = self.validate()
            if self.rank == 0:
                metrics |= {f"val_{name}": value for name, value in self.task.measure(predictions).items()}
                metrics["seconds"] = time.perf_counter() - started
                self._save(metrics, predictions)
            for callback in self.callbacks:
                callback.on_epoch_end(epoch + 1, metrics)

    def steps(self, epoch: int) -> Iterator[dict[str, Tensor]]:
        """Make an epoch's steps, and yield this worker's losses and metrics after each."""
        # Seeded by the epoch, so that a resumed fit makes the very steps of an undisturbed one.
        rng = np.random.default_rng([self.schedule.seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)) + self.rank)
        self.module.train()
        self.task.begin_epoch(self.module, self.schedule.epochs - epoch)
        if not self.task.loads_alike:
            self.load.forget()
        data, pieces = self.task.training_data(rng), self.schedule.accumulation
        keys = rng.permutation(data.keys)
        share = math.ceil(self.schedule.batch_size / (self.world * pieces))
        steps = math.ceil(len(keys) / (share * self.world * pieces))
        shape = (steps * pieces, self.world, share, *keys.shape[1:])
        batches = self.load(data, list(np.resize(keys, shape)[:, self.rank]))  # wraps round

        torch.backends.cudnn.benchmark = self.task.fixed_shapes
        replica: nn.Module = self.module
        if self.world > 1:  # DDP fixes which parameters it averages when it is made; `begin_epoch` may change them
            replica = nn.parallel.DistributedDataParallel(
                replica, forward_sync_buffers=False, gradient_as_bucket_view=True
            )
        self.samples, self.waited_s, idle = 0, 0.0, time.perf_counter()
        for step, batch in enumerate(batched(batches, pieces, strict=True), start=1):
            self.waited_s += time.perf_counter() - idle
            done = epoch + step / steps
            self.optimizer.set_rate(self.schedule.rate((done - 0.5 / steps) / self.schedule.epochs))
            logged = self._step(replica, batch)
            self.samples += share * self.world * pieces
            for callback in self.callbacks:
                callback.on_step_end(done)
            yield logged
            idle = time.perf_counter()

    def _step(self, replica: nn.Module, pieces: Sequence[Batch]) -> dict[str, Tensor]:
        self.optimizer.zero_grad()
        logged: dict[str, Tensor] = {}
        for piece in pieces:
            augmented = self.task.augment(piece)
            is_early = isinstance(replica, nn.parallel.DistributedDataParallel) and piece is not pieces[-1]
            with replica.no_sync() if is_early else nullcontext():  # type: ignore[operator]
                with self.autocast, self.batch_norm:
                    losses, metrics = replica(augmented)
                total = torch.stack(list(losses.values())).sum()
                self.scaler.scale(total / len(pieces)).backward()
            for name, value in ({"loss": total} | losses | metrics).items():
                logged[name] = logged.get(name, 0) + value.detach() / len(pieces)
        if self.task.max_gradient_norm:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.module.parameters(), self.task.max_gradient_norm, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.task.end_step(self.module)
        return logged

    def _train(self, epoch: int) -> dict[str, float]:
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=self.device))
        steps = 0
        for losses in self.steps(epoch):
            steps += 1
            for name, loss in losses.items():
                totals[name] += loss
        means = {f"train_{name}": workers.mean(total).item() / steps for name, total in totals.items()}
        if not np.isfinite(list(means.values())).all():
            raise InputError(f"the loss stopped being finite in epoch {epoch + 1}; lower learning_rate")
        return means

    @torch.no_grad()
    def validate(self) -> np.ndarray:
        """Predict each validation example once, with the first worker's weights and in float32, as the export will."""
        self.module.eval()
        torch.backends.cudnn.benchmark = False
        if self.world > 1:
            for buffer in self.module.buffers():
                dist.broadcast(buffer, 0)
        data, size = self.task.validation_data(), math.ceil(self.schedule.batch_size / self.schedule.accumulation)
        keys = np.array_split(data.keys, self.world)[self.rank]
        shard = [keys[start : start + size] for start in range(0, len(keys), size)]
        batches = self.load(data, shard)
        everyone = [[self.task.predict(self.module, batch).float().cpu().numpy() for batch in batches]] * self.world
        if self.world > 1:
            dist.all_gather_object(everyone, everyone[0])
        return np.concatenate([part for rank in everyone for part in rank])

    def _save(self, metrics: dict[str, float], predictions: np.ndarray) -> None:
        self.history.append(metrics)
        write_epoch(self.folder, len(self.history), metrics)
        weights = self.module.state_dict()
        if self.schedule.keep == "best":
            name, mode = self.task.monitored
            errors = np.array([epoch[f"val_{name}"] for epoch in self.history]) * (1 if mode == "min" else -1)
            if np.nan_to_num(errors, nan=np.inf).argmin() == len(errors) - 1:
                Checkpoint(weights, {}, predictions, self.history).write(self.folder, best=True)
        Checkpoint(weights, self.optimizer.saved(), predictions, self.history).write(self.folder)


def _mixed_type(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None
