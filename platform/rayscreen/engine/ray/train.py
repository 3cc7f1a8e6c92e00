"""Run fits with Ray Train: each on its own group of DDP workers, side by side as far as there is room."""

import os
import queue
import time
import traceback
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import ray
import torch
from ray.util.metrics import Gauge

from rayscreen import cores
from rayscreen.artifacts.device import why_no_gpu
from rayscreen.engine.executor import FitFunction, Hardware
from rayscreen.engine.ray import capacity, cluster, preflight
from rayscreen.engine.ray.capacity import Node
from rayscreen.errors import Failure, InputError, Outage, WorkerError, one_line, some
from rayscreen.io import progress
from rayscreen.training.callbacks import Callback, Progress, ProgressListener, ReportProgress

RESTARTS = 3  # of a worker group; a fit carries on from its own last checkpoint
_CLOSING_S = 30
_LOST_NODES_S = 120  # how long to wait for lost nodes, if the remaining ones are too few
# A fit makes no use of notices of preemption, whose watcher is one more process.
_SWITCHES = {"RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0", "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1"}
_DASHBOARD_SWITCHES = {"RAY_TRAIN_ENABLE_STATE_TRACKING": "1"}
_PEER_ERRORS = ("gloo", "NCCL", "DistNetworkError", "DistStoreError")  # which follow from another worker's end


@dataclass(frozen=True)
class _Finished:
    fit: int


type _Event = Progress | _Finished | Exception


class _Coordinator:
    """An actor that owns a run's trainers, as a Tune trial does, so that killing it ends them all.

    It also carries their workers' events to the driver.
    """

    def __init__(self, switches: dict[str, str]) -> None:
        import ray.train.torch  # noqa: F401  (before several threads need it)

        os.environ.update(switches | dict(os.environ))
        self._events = queue.SimpleQueue[_Event]()

    def post(self, event: _Event) -> None:
        self._events.put(event)

    def next_event(self) -> _Event | None:
        try:
            return self._events.get(timeout=1)
        except queue.Empty:
            return None

    def train(self, loop: _WorkerLoop, workers: int, share: Node, restarts: int) -> None:
        from ray.train import FailureConfig, RunConfig, ScalingConfig, WorkerGroupError
        from ray.train.torch import TorchTrainer

        from rayscreen.engine.ray.rendezvous import Rendezvous

        try:
            TorchTrainer(
                lambda: loop(),
                torch_config=Rendezvous(),
                scaling_config=ScalingConfig(
                    num_workers=workers, use_gpu=bool(share.gpus), resources_per_worker={"CPU": share.cpus}
                ),
                # The name is always new, since Ray silently resumes one that it knows, whatever the data or config.
                run_config=RunConfig(f"rayscreen-{uuid.uuid4().hex}", failure_config=FailureConfig(restarts)),
            ).fit()
        except WorkerGroupError as error:
            self.post(own_error(error.worker_failures.values() or [error]))
        except Exception as error:  # such as workers that could not be started or joined
            self.post(WorkerError(f"Ray Train could not run the workers: {one_line(error)}"))


class _ReportToRay(Callback):
    """Reports each epoch to Ray Train, and as the gauge `ray_rayscreen_training` to the cluster's metrics."""

    def __init__(self, fit: int) -> None:
        self._gauge = Gauge("rayscreen_training", "The last epoch's losses and metrics.", ("run", "fit", "metric"))
        self._gauge.set_default_tags({"run": ray.train.get_context().get_experiment_name(), "fit": str(fit)})

    def on_epoch_end(self, epoch: int, metrics: dict[str, float]) -> None:
        ray.train.report(metrics | {"epoch": epoch})
        if ray.train.get_context().get_world_rank() == 0:
            for name, value in (metrics | {"epoch": epoch}).items():
                self._gauge.set(value, {"metric": name})


@dataclass(frozen=True)
class _WorkerLoop:
    index: int
    fit: FitFunction = field(repr=False)  # Ray would keep these two in its records of the run.
    requirements: preflight.StorageRequirements = field(repr=False)
    threads: int
    coordinator: Any

    def __call__(self) -> None:
        import ray.train.torch

        torch.set_num_threads(min(self.threads, cores.usable()))
        try:
            self.requirements.verify()
            self.fit(ray.train.torch.get_device(), [ReportProgress(self.index, self._post), _ReportToRay(self.index)])
        except InputError as error:  # No restart can mend this, so the driver hears of it at once.
            self._post(error)
            raise
        except Outage:
            raise
        except Exception:
            node = ray.util.get_node_ip_address()
            raise WorkerError(f"a training worker on {node} failed:\n{traceback.format_exc()}") from None
        torch.distributed.barrier()
        if torch.distributed.get_rank() == 0:
            self._post(_Finished(self.index))

    def _post(self, event: _Event) -> None:
        ray.get(self.coordinator.post.remote(event))


def fit_all(
    fits: Sequence[FitFunction],
    hardware: Hardware,
    listener: ProgressListener,
    reads: Iterable[str] = (),
    writes: Iterable[str] = (),
) -> None:
    """Call each fit on each of its workers, and return once all have finished. No fit outlives an error."""
    share = capacity.worker_share(working_hardware(hardware), len(fits), capacity.nodes())
    capacity.wait_for_room(share, hardware.workers)
    threads = share.threads if cluster.is_joined() else min(share.threads, cores.allowed())
    with preflight.requirements(reads, writes) as requirements:
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        actor: Any = ray.remote(num_cpus=0, label_selector=here)(_Coordinator)
        switches = _SWITCHES | (_DASHBOARD_SWITCHES if cluster.is_joined() else {})
        coordinator = actor.options(max_concurrency=len(fits) + 4).remote(switches)
        try:
            loops = (_WorkerLoop(index, fit, requirements, threads, coordinator) for index, fit in enumerate(fits))
            calls = [coordinator.train.remote(loop, hardware.workers, share, RESTARTS) for loop in loops]
            _follow(coordinator, calls, hardware.workers, share, listener)
            # The dashboard would call a run aborted if the job ended before Ray Train had closed it. A private cluster
            # has no dashboard, for which closing a run waits ten seconds, so there the export goes ahead meanwhile.
            if cluster.is_joined():
                ray.wait(calls, num_returns=len(calls), timeout=_CLOSING_S)
        except BaseException:
            ray.kill(coordinator)
            raise


def working_hardware(hardware: Hardware) -> Hardware:
    """Return the hardware to train on. Ray also counts GPUs that PyTorch cannot use, such as Apple's."""
    nodes = [node for node in capacity.live_nodes() if Node.of(node["Resources"]).gpus and hardware.gpu is not False]
    answers = zip(nodes, preflight.on_nodes(_why_no_gpu, nodes))
    faults = [f"{node['NodeManagerAddress']}: {why}" for node, why in answers if isinstance(why, str)]
    if not faults:
        return hardware
    cause = f"PyTorch cannot use the GPUs that Ray counts ({some(faults, 3)})"
    if hardware.gpu or len(faults) < len(nodes):
        raise InputError(f"{cause}; mend that, or train with --no-gpu")
    progress.note(f"Training on the CPU, since {cause}.")
    return replace(hardware, gpu=False)


def _why_no_gpu() -> str | None:
    return why_no_gpu()  # This task holds no GPU, so a busy node answers too.


def _follow(coordinator: Any, calls: list[Any], workers: int, share: Node, listener: ProgressListener) -> None:
    """Pass the fits' progress to `listener` until all have finished, and raise the first error that arrives."""
    running, had_room = set(range(len(calls))), time.monotonic()
    while running:
        try:
            event = ray.get(coordinator.next_event.remote())
            ray.get(ray.wait(calls, num_returns=len(calls), timeout=0)[0])
        except ray.exceptions.RayTaskError as error:  # such as a fit that cannot be unpickled there
            raise WorkerError(f"Ray Train could not be started: {one_line(error)}") from None
        except ray.exceptions.RayActorError:
            raise Outage("the process that coordinates the training has died; --resume carries on") from None
        match event:
            case Exception():
                raise event
            case _Finished(fit):
                running.discard(fit)
            case Progress():
                listener(event)
        if event or capacity.live_room(share) >= workers:
            had_room = time.monotonic()
        elif sum(node.room_for(share) for node in capacity.nodes()) >= workers:
            capacity.wait_for_room(share, workers)
        elif time.monotonic() - had_room > _LOST_NODES_S:
            raise Outage("the cluster has lost nodes that this run needs; --resume carries on, on those it has")


def _is_peer_error(error: Exception) -> bool:
    last_line = str(error).strip().rpartition("\n")[2]
    return any(word in last_line for word in _PEER_ERRORS)


def own_error(failures: Iterable[Exception]) -> Exception:
    """Return the root cause among a worker group's errors, passing over those that follow from losing a peer."""
    error = min(failures, key=_is_peer_error)
    return error if isinstance(error, Failure | WorkerError) else WorkerError(f"a training worker was lost: {error}")
