"""A few steps of a fit, to try out the workers that would train it."""

import time
from itertools import chain, count, islice

import numpy as np
import torch
import torch.distributed as dist

from rayscreen.training.checkpoints import Checkpoint
from rayscreen.training.trainer import Fit, Trainer

_GPU_STEPS = 20  # to warm up, and as many that are timed


def check_all_reduce(device: torch.device) -> str:
    """Check that an all-reduce sums a number from every worker, and return a line that names the backend."""
    total = torch.tensor([dist.get_rank() + 1.0], device=device)
    dist.all_reduce(total)
    world = dist.get_world_size()
    if total.item() != world * (world + 1) / 2:
        raise ArithmeticError(f"the workers' numbers add up to {total.item():g}")
    return f"{dist.get_backend().upper()} joins {world} workers"


def check_training(fit: Fit, device: torch.device) -> str:
    """Take a few steps, validate, write a checkpoint and read it back, and return a line with the pace.

    Raise `ArithmeticError` unless the steps change the weights and leave every worker with the same finite ones.
    """
    trainer = Trainer(fit, device)

    def weights() -> torch.Tensor:
        return torch.nn.utils.parameters_to_vector(
            weight.detach().contiguous() for weight in trainer.module.parameters()
        )

    trainer.scaler = torch.amp.GradScaler(device.type, 1.0, enabled=trainer.scaler.is_enabled())  # skips no step
    before, marks = weights(), []
    steps = chain.from_iterable(map(trainer.steps, count()))
    for logged in islice(steps, 2 * (half := _GPU_STEPS if device.type == "cuda" else 1)):
        marks.append((float(logged["loss"]), time.perf_counter()))  # Reading the loss waits for a GPU.
    after, first = weights(), weights()
    dist.broadcast(first, 0)
    if not (after.isfinite().all() and (after != before).any() and torch.allclose(after, first)):
        raise ArithmeticError("a step left the weights as they were, not finite, or unlike the other workers'")
    if not np.isfinite(predictions := trainer.validate()).all():
        raise ArithmeticError("validation gave predictions that are not finite")
    if dist.get_rank() == 0:
        saved = Checkpoint(trainer.module.state_dict(), trainer.optimizer.saved(), predictions, [])
        saved.write(fit.folder)
        if (read := Checkpoint.read(fit.folder)) is None or not np.array_equal(read.predictions, predictions):
            raise ArithmeticError("a checkpoint did not read back as it was written")
    pace = half * trainer.schedule.batch_size / (marks[-1][1] - marks[half - 1][1])
    return f"{pace:,.0f} samples a second on {device.type}, with a loss of {marks[-1][0]:.3g}"


def is_first_once_all_are_done() -> bool:
    """Wait for the other workers, and return whether this one is rank 0."""
    dist.barrier()
    return dist.get_rank() == 0
