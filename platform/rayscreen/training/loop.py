"""The one training loop. It runs alone, or as one rank of a `torch.distributed` group that someone else made."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.training.checkpoints import Checkpoint
from rayscreen.training.schedule import Schedule
from rayscreen.training.task import Batch, Task

_PROGRESS = "progress.txt"
_PROGRESS_EVERY_S = 2


@dataclass(frozen=True)
class Fit:
    """One model to train. It carries on from the checkpoint in `folder`, if there is one."""

    task: Task
    schedule: Schedule
    folder: str

    def __call__(self, device: torch.device | str = "cpu") -> None:
        _Trainer(self, torch.device(device)).run()

    def progress(self) -> float:
        """The share of steps made, as any process sees it."""
        url = storage.join(self.folder, _PROGRESS)
        return min(float(storage.read_range(url, 0, 32)) / self.schedule.epochs, 1) if storage.exists(url) else 0

    def outcome(self) -> Checkpoint:
        checkpoint = Checkpoint.read(self.folder)
        if checkpoint is None:
            raise InputError("training left no checkpoint here; do all nodes share this folder?", self.folder)
        return checkpoint


class _Trainer:
    def __init__(self, fit: Fit, device: torch.device) -> None:
        self.task, self.schedule, self.folder, self.device = fit.task, fit.schedule, fit.folder, device
        self.rank, self.world = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        torch.manual_seed(self.schedule.seed)
        self.module = self.task.build().to(device)
        self.optimizer = torch.optim.AdamW(
            self.module.parameters(), weight_decay=self.schedule.weight_decay, fused=True
        )
        mixed = self.schedule.precision == "auto" and _computes_in_bfloat16(device)
        self.autocast = torch.autocast(device.type, torch.bfloat16, enabled=mixed)
        self.reported = 0.0

    def run(self) -> None:
        history: list[dict[str, float]] = []
        if checkpoint := Checkpoint.read(self.folder):
            self.module.load_state_dict(checkpoint.weights)
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": checkpoint.optimizer})
            _match_layouts(self.optimizer)
            history = checkpoint.history
        for epoch in range(len(history), self.schedule.epochs):
            started = time.perf_counter()
            entry = self._train(epoch)
            predictions = self._validate()
            entry |= {f"val_{name}": value for name, value in self.task.measure(predictions).items()}
            history.append(entry | {"seconds": time.perf_counter() - started})
            if self.rank == 0:
                state = self.optimizer.state_dict()["state"]
                Checkpoint(self.module.state_dict(), state, predictions, history).write(self.folder)
        self._report(self.schedule.epochs, always=True)

    def _train(self, epoch: int) -> dict[str, float]:
        # Seeded by the epoch, so that a resumed fit makes the very steps of an undisturbed one.
        rng = np.random.default_rng([self.schedule.seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)) + self.rank)
        rows = rng.permutation(self.task.training_rows(rng))
        share = math.ceil(self.schedule.batch_size / self.world)
        steps = math.ceil(len(rows) / (share * self.world))
        batches = np.resize(rows, (steps, self.world, share))[:, self.rank]  # the last wraps round

        self.module.train()
        self.task.begin_epoch(self.module, self.schedule.epochs - epoch)
        # DDP fixes which parameters it averages when it is made, and `begin_epoch` may have changed them.
        replica = nn.parallel.DistributedDataParallel(self.module) if self.world > 1 else self.module
        totals: dict[str, torch.Tensor] = defaultdict(lambda: torch.zeros((), device=self.device))
        for step, batch in enumerate(self._prefetched(batches), start=1):
            done = epoch + step / steps
            self.optimizer.param_groups[0]["lr"] = self.schedule.rate((done - 0.5 / steps) / self.schedule.epochs)
            batch = self.task.augment(batch)
            with self.autocast:
                losses = replica(batch)
            self.optimizer.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            if self.task.max_gradient_norm:
                nn.utils.clip_grad_norm_(self.module.parameters(), self.task.max_gradient_norm, foreach=True)
            self.optimizer.step()
            self.task.end_step(self.module)
            for name, loss in losses.items():
                totals[name] += loss.detach()
            self._report(done)

        ranks = self._gather({name: total.item() / steps for name, total in totals.items()})
        means = {f"train_{name}": float(np.mean([rank[name] for rank in ranks])) for name in totals}
        if not np.isfinite(list(means.values())).all():
            raise InputError(f"the loss stopped being finite in epoch {epoch + 1}; lower learning_rate")
        return means | {"samples": batches.size * self.world}

    @torch.no_grad()
    def _validate(self) -> np.ndarray:
        """In float32, as the exported model computes. Each row is predicted once, by rank 0's weights."""
        self.module.eval()
        if self.world > 1:
            for buffer in self.module.buffers():
                dist.broadcast(buffer, 0)
        rows, size = (np.array_split(self.task.validation_rows(), self.world)[self.rank], self.schedule.batch_size)
        batches = self._prefetched([rows[start : start + size] for start in range(0, len(rows), size)])
        mine = [self.task.predict(self.module, batch).float().cpu().numpy() for batch in batches]
        return np.concatenate([part for rank in self._gather(mine) for part in rank])

    def _prefetched(self, batches: Sequence[np.ndarray] | np.ndarray) -> Iterator[Batch]:
        with ThreadPoolExecutor(1) as reader:
            coming = [reader.submit(self.task.load, rows) for rows in batches[:2]]
            for index in range(len(batches)):
                coming += [reader.submit(self.task.load, rows) for rows in batches[index + 2 : index + 3]]
                yield {name: tensor.to(self.device) for name, tensor in coming.pop(0).result().items()}

    def _gather(self, mine: object) -> list:
        everyone = [mine] * self.world
        if self.world > 1:
            dist.all_gather_object(everyone, mine)
        return everyone

    def _report(self, epochs_done: float, always: bool = False) -> None:
        if self.rank == 0 and (always or time.monotonic() - self.reported > _PROGRESS_EVERY_S):
            storage.write(storage.join(self.folder, _PROGRESS), str(epochs_done).encode())
            self.reported = time.monotonic()


def _match_layouts(optimizer: torch.optim.Optimizer) -> None:
    """Checkpoints are contiguous, but the fused step walks a parameter and its moments in memory order."""
    for parameter, state in optimizer.state.items():
        for name in ("exp_avg", "exp_avg_sq"):
            state[name] = torch.empty_like(parameter).copy_(state[name])


def _computes_in_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
