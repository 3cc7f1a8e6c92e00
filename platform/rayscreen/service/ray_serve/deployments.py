"""The Ray Serve graph: one ingress, and behind it a deployment for each lane, and one for the GPUs."""

import asyncio
import math
import time
import warnings
from functools import cache
from typing import Any, NamedTuple

from ray import serve
from ray.serve.config import AutoscalingConfig
from ray.serve.handle import DeploymentHandle

from rayscreen.engine.ray import capacity, preflight
from rayscreen.errors import InputError, require
from rayscreen.screening.results import Result
from rayscreen.service.access import RETRY_AFTER_S
from rayscreen.service.config import Limits, Scaling, ServiceConfig
from rayscreen.service.context import TOKEN, ServiceContext, find_token
from rayscreen.service.handler import RequestHandler
from rayscreen.service.ray_serve.replica import StageReplica
from rayscreen.service.routes import create_app
from rayscreen.service.stage import Chunks, Done, stage_name

_STATUS_EVERY_S, _STATUS_WITHIN_S = 1, 10
_GPU, _REPLICAS_PER_GPU = "gpu", 2  # One gathers its batch while the other computes.
_CPU_LOAD = 1.5  # requests for each replica, above which there are more replicas

Placement = dict[str, dict[str, list[str]]]  # the stages in each deployment, by their lanes


class Handles:
    """The `Stages` protocol, implemented with Ray Serve deployment handles."""

    def __init__(self, handles: dict[str, DeploymentHandle], placed: Placement) -> None:
        self._handles = {
            stage_name(lane, stage): handles[name]
            for name, lanes in placed.items()
            for lane, stages in lanes.items()
            for stage in stages
        }
        self._run_of = cache(lambda stage: self._handles[stage].run)  # made once, and within the event loop
        self._counting: asyncio.Task[dict[str, int]] | None = None
        self._asked = 0.0

    async def run(self, stage: str, pickled_screener: bytes, item: Any, use_all_cores: bool) -> Done:
        """Run one item through a stage. Cancelling this call cancels the replica's work too."""
        response = self._run_of(stage).remote(stage, pickled_screener, item, use_all_cores)
        try:
            return await response
        except asyncio.CancelledError:
            response.cancel()  # so that no replica works for a caller who has left
            raise

    async def image_to_keep(self, stage: str, pickled_screener: bytes, data: Chunks, result: Result) -> bytes | None:
        """Decode an image on one of a stage's replicas, and return it as it may be kept, if it may."""
        return await self._handles[stage].image_to_keep.remote(stage, pickled_screener, data, result)

    async def replicas(self) -> dict[str, int]:
        """Return the number of running replicas of each stage, or zeros if the controller does not answer.

        The controller gets one query at a time and at most one a second, since anyone may ask for readiness.
        """
        if self._counting is None or (self._counting.done() and time.monotonic() - self._asked > _STATUS_EVERY_S):
            self._counting, self._asked = asyncio.create_task(asyncio.to_thread(self._count)), time.monotonic()
        try:
            return await asyncio.wait_for(asyncio.shield(self._counting), _STATUS_WITHIN_S)
        except Exception:  # the cluster is gone
            return dict.fromkeys(self._handles, 0)

    def _count(self) -> dict[str, int]:
        applications = serve.status().applications
        states: dict[str, Any] = {
            stage: applications[handle.app_name].deployments[handle.deployment_name].replica_states
            for stage, handle in self._handles.items()
        }
        return {stage: counts.get("RUNNING", 0) for stage, counts in states.items()}


@serve.ingress()
class Ingress:
    """The routes as a deployment behind Serve's proxy, for `serve run`."""

    def __init__(self, context: ServiceContext, handles: dict[str, DeploymentHandle], placed: Placement) -> None:
        self._handler = RequestHandler(context, Handles(handles, placed))

    def __serve_build_asgi_app__(self) -> Any:
        return create_app(self._handler)


def application(arguments: dict[str, Any]) -> serve.Application:
    """Build the Serve application from a Ray Serve config file's `args`. This is the file's `import_path`."""
    config = ServiceConfig().changed(arguments)
    token = find_token(config)
    if token is None:
        raise InputError(f"set {TOKEN} where the cluster's head starts, or name a token_file in args")
    context, queued = ServiceContext.open(config, token), config.limits.queued_requests
    return serve.deployment(
        Ingress,
        name="ingress",
        # On the head, beside the proxy and the audit log.
        ray_actor_options={"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}},
        # The proxy holds whole bodies for as long as it queues them, so requests go on to be refused here.
        max_ongoing_requests=max(1000, 2 * queued),
        max_queued_requests=max(100, queued),
        backpressure_config={"retry_after_s": RETRY_AFTER_S},
        **_common_options(config.limits),
    ).bind(context, bind_stages(context, placed := placement(context, capacity.total("GPU") > 0)), placed)


def placement(context: ServiceContext, has_gpus: bool) -> Placement:
    """Return the stages that each deployment hosts, by their lanes.

    A lane's stages share one deployment, but for those that can use the cluster's GPUs, which all share another.
    """
    has_gpus, placed = has_gpus and context.config.scaling.gpus != 0, Placement()
    for lane, screener in context.lanes.items():
        for name, stage in screener.stages.items():
            placed.setdefault(_GPU if has_gpus and stage.gpu and not stage.feeds else lane, {}).setdefault(
                lane, []
            ).append(name)
    return placed


def bind_stages(context: ServiceContext, placed: Placement) -> dict[str, serve.Application]:
    """Return each deployment, bound to its stages. Raise `InputError` if the cluster is too small."""
    scaling, limits = context.config.scaling, context.config.limits
    preflight.require(reads=[screener.model.card_url for screener in context.lanes.values()])
    requirements = preflight.StorageRequirements(environ=preflight.store_settings())
    most = scaling.max_replicas or max(int(capacity.total("CPU")), scaling.min_replicas)
    sizes = dict.fromkeys(placed, _Size(scaling.min_replicas, most, _CPU_LOAD))
    if _GPU in placed:
        sizes[_GPU] = _gpu_size(scaling)
    cpus = _cpu_share(sum(size.most for size in sizes.values())) if scaling.cpus is None else scaling.cpus
    for name in ("CPU", "GPU"):
        needed = sum(size.least * (cpus if name == "CPU" else size.gpus) for size in sizes.values())
        held = capacity.total(name)
        require(needed <= held, f"the stages' first replicas need {needed:g} {name}s, and the cluster has {held:g}")
    with warnings.catch_warnings():
        # This option is deprecated, but its successor does nothing yet.
        warnings.filterwarnings("ignore", ".*metrics_interval_s")
        return {
            name: serve.deployment(
                StageReplica,
                name=name,
                ray_actor_options={"num_cpus": cpus, "num_gpus": size.gpus},
                max_ongoing_requests=2 * scaling.batch,
                autoscaling_config=_autoscaling(scaling, size),
                **_common_options(limits, surge=not size.gpus),
            ).bind(placed[name], context.pickled, scaling.batch, (scaling.batch + 1) * limits.screening_s, requirements)
            for name, size in sizes.items()
        }


class _Size(NamedTuple):
    """A deployment's numbers of replicas, the requests that each should have, and each one's share of a GPU."""

    least: int
    most: int
    load: float
    gpus: float = 0


def _gpu_size(scaling: Scaling) -> _Size:
    """Return the size of the GPUs' deployment, which grows only when its batches are full.

    Ray fills one GPU with fractions before it takes the next, so only large shares spread replicas over them all. They
    leave no room for a second set, so an update replaces them in turn, and there are at least two.
    """
    share = scaling.gpus or 1 / _REPLICAS_PER_GPU
    room = max(sum(int(node.gpus) for node in capacity.nodes()) * int(1 / share), 1)
    most = min(scaling.max_replicas or room, room)
    least = max(scaling.min_replicas, min(_REPLICAS_PER_GPU, most))
    return _Size(least, max(most, least), scaling.batch, share)


def _common_options(limits: Limits, surge: bool = True) -> dict[str, Any]:
    return {
        "max_surge_percent": 100 if surge else 0,  # in an update, old replicas serve until the new ones are ready
        "health_check_period_s": 2,
        "graceful_shutdown_wait_loop_s": 0.5,
        "graceful_shutdown_timeout_s": limits.upload_s + limits.screening_s,
        "logging_config": {"enable_access_log": False},
    }


def _cpu_share(replicas: int) -> float:
    """Return the share of a CPU for one replica, which is at most 1.

    It leaves room for a second set of replicas during an update.
    """
    held = capacity.total("CPU")
    return min(math.floor(1000 * held / (2 * replicas + held + 1)) / 1000, 1)


def _autoscaling(scaling: Scaling, size: _Size) -> AutoscalingConfig:
    return AutoscalingConfig(
        min_replicas=size.least,
        max_replicas=size.most,
        target_ongoing_requests=size.load,
        metrics_interval_s=1,
        look_back_period_s=3,
        upscale_delay_s=scaling.upscale_delay_s,
        downscale_delay_s=scaling.downscale_delay_s,
    )
