"""The gradients of a fit's first step, with nothing left to chance. As a program, one of several DDP workers."""

import copy
import pickle
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import torch.distributed as dist

from rayscreen.training.task import Dataset
from rayscreen.training.trainer import Fit, Trainer


def _same_in_every_row(like: torch.Tensor) -> torch.Tensor:
    return (7 * torch.arange(like[0].numel()) % 10 / 10).view_as(like[0]).expand_as(like)


def _unchanged(tensor: torch.Tensor, *_, **__) -> torch.Tensor:
    return tensor


def first_gradients(fit: Fit, with_objects: int, count: int) -> torch.Tensor:
    """Of a detector's `count` rows, only the first `with_objects` keep theirs."""
    task = copy.copy(fit.task)
    data = task.training_data(np.random.default_rng(0))
    rows = np.unique(data.keys, axis=0)
    rows = rows[:: len(rows) // count][:count]

    def load(places):
        batch = data.load(rows[places])
        if "classes" in batch:
            empty = torch.tensor(places >= with_objects)
            batch["classes"][empty], batch["xyxy"][empty] = -1, 0
        if "frame" in batch:  # the pose network's, which its augmentation would resize
            batch["frame"] = batch["frame"][:, :128, :96]
        return batch

    task.training_data, task.augment = lambda rng: Dataset(np.arange(count), load), lambda batch: batch
    task.max_gradient_norm = None
    schedule = replace(fit.schedule, batch_size=count, precision="float32")
    trainer = Trainer(Fit(task, schedule, fit.folder), torch.device("cpu"))
    # Rounding can tip one of a ReLU's inputs over 0. The pose network's coarse level is small enough for that to show.
    is_pose = "frame" in load(np.arange(1))
    with (
        patch("torch.nn.functional.relu", torch.nn.functional.silu) if is_pose else nullcontext(),
        patch.multiple(torch, randn_like=torch.zeros_like, randperm=torch.arange, rand_like=_same_in_every_row),
        patch.multiple(
            torch.nn.functional, dropout=_unchanged, dropout1d=_unchanged, dropout2d=_unchanged, dropout3d=_unchanged
        ),
    ):
        next(trainer.steps(0))
    return torch.cat([it.grad.flatten() for it in trainer.module.parameters() if it.requires_grad])


if __name__ == "__main__":
    folder, rank, world = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    dist.init_process_group("gloo", f"file://{folder}/meeting", world_size=world, rank=rank)
    cases = pickle.loads((folder / "cases").read_bytes())
    torch.save({name: first_gradients(*case) for name, case in cases.items()}, folder / f"rank{rank}")
