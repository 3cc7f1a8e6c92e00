"""Run fits with Ray Train: each on its own group of DDP workers, side by side as far as there is room."""

import logging
import math
import tempfile
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from dataclasses import dataclass
from typing import Any

from rayscreen.config import require
from rayscreen.distributed import cluster
from rayscreen.io.errors import InputError

_RESTARTS = 2  # of a worker group; a fit carries on from its own last checkpoint
_LEAST_CPU = 0.5  # three fits that share two cores end sooner than two and then one


@dataclass(frozen=True)
class Hardware:
    workers: int = 1  # for each fit
    gpu: bool | None = None  # by default, wherever the cluster has GPUs

    def __post_init__(self) -> None:
        require(self.workers >= 1, "--workers must be 1 or more")


def fit_all(fits: Sequence[Callable[[Any], None]], hardware: Hardware, tick: Callable[[], None]) -> None:
    """Call each fit with its device on each of its workers. `tick` is called here about once a second."""
    cluster.connect()
    from rayscreen.distributed.rendezvous import Rendezvous  # and with it Ray Train, before any thread needs it

    scaling = _scaling(hardware, len(fits))
    with tempfile.TemporaryDirectory(prefix="rayscreen-", ignore_cleanup_errors=True) as scratch:
        running = {_in_thread(_run, fit, scaling, Rendezvous(scratch=scratch)) for fit in fits}
        while running:
            done, running = wait(running, timeout=1, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
            tick()


def _scaling(hardware: Hardware, fits: int) -> Any:
    from ray.train import ScalingConfig

    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    cpus, gpus = cluster.capacity("CPU") or [1], sum(cluster.capacity("GPU"))
    gpu = gpus > 0 if hardware.gpu is None else hardware.gpu
    require(
        not gpu or gpus >= hardware.workers,
        f"--workers {hardware.workers} needs a GPU for each, and the cluster has {gpus:g}",
    )
    most = sum(math.floor(count / _LEAST_CPU) for count in cpus)
    require(
        hardware.workers <= most, f"--workers {hardware.workers} is more than the {most} that the cluster has CPUs for"
    )
    share = min(sum(cpus) / (fits * hardware.workers), min(cpus), 1 if gpu else math.inf)
    cpu = math.floor(share) if share >= 1 else _LEAST_CPU
    return ScalingConfig(num_workers=hardware.workers, use_gpu=gpu, resources_per_worker={"CPU": cpu})


def _in_thread(function: Callable[..., object], *arguments: Any) -> Future:
    """A daemon thread, unlike an executor's, lets an error or Ctrl-C end the program."""
    future: Future = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _run(fit: Callable[[Any], None], scaling: Any, backend: Any) -> None:
    from ray.train import FailureConfig, RunConfig, WorkerGroupError
    from ray.train.torch import TorchTrainer

    # A new name every time: Ray silently resumes a name it knows, whatever the data or config.
    run = RunConfig(f"fit-{uuid.uuid4().hex}", backend.scratch, failure_config=FailureConfig(max_failures=_RESTARTS))
    config = {"fit": fit, "threads": math.ceil(scaling.resources_per_worker["CPU"])}
    try:
        TorchTrainer(
            _work, train_loop_config=config, torch_config=backend, scaling_config=scaling, run_config=run
        ).fit()
    except WorkerGroupError as error:
        for failure in error.worker_failures.values():
            if isinstance(failure, InputError):
                raise failure from None
        raise


def _work(config: dict[str, Any]) -> None:
    import ray.train.torch
    import torch

    torch.set_num_threads(config["threads"])
    config["fit"](ray.train.torch.get_device())
