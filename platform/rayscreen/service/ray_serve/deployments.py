"""The Ray Serve graph: one ingress, and behind it a deployment for each stage of each lane."""

import asyncio
import math
import time
import warnings
from functools import cache
from typing import Any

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
from rayscreen.service.stage import Chunks, stage_name

_STATUS_EVERY_S, _STATUS_WITHIN_S = 1, 10


class Handles:
    """The `Stages` protocol, implemented with Ray Serve deployment handles."""

    def __init__(self, handles: dict[str, DeploymentHandle]) -> None:
        self._handles = handles
        self._run_of = cache(lambda stage: handles[stage].run)  # made once, and within the event loop
        self._counting: asyncio.Task[dict[str, int]] | None = None
        self._asked = 0.0

    async def run(self, stage: str, pickled_screener: bytes, item: Any, use_all_cores: bool) -> Any:
        """Run one item through a stage. Cancelling this call cancels the replica's work too."""
        response = self._run_of(stage).remote(pickled_screener, item, use_all_cores)
        try:
            return await response
        except asyncio.CancelledError:
            response.cancel()  # so that no replica works for a caller who has left
            raise

    async def image_to_keep(self, stage: str, pickled_screener: bytes, data: Chunks, result: Result) -> bytes | None:
        """Decode an image on one of a stage's replicas, and return it as it may be kept, if it may."""
        return await self._handles[stage].image_to_keep.remote(pickled_screener, data, result)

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
            stage: applications[handle.app_name].deployments[stage].replica_states
            for stage, handle in self._handles.items()
        }
        return {stage: counts.get("RUNNING", 0) for stage, counts in states.items()}


@serve.ingress()
class Ingress:
    """The routes as a deployment behind Serve's proxy, for `serve run`."""

    def __init__(self, context: ServiceContext, handles: dict[str, DeploymentHandle]) -> None:
        self._handler = RequestHandler(context, Handles(handles))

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
    ).bind(context, bind_stages(context))


def bind_stages(context: ServiceContext) -> dict[str, serve.Application]:
    """Return a bound deployment for each stage of each lane. Raise `InputError` if the cluster is too small."""
    scaling, limits = context.config.scaling, context.config.limits
    preflight.require(reads=[screener.model.card_url for screener in context.lanes.values()])
    requirements = preflight.StorageRequirements(environ=preflight.store_settings())
    stages = [
        (lane, name, stage.gpu) for lane, screener in context.lanes.items() for name, stage in screener.stages.items()
    ]
    num_gpu_stages = sum(1 for *_, gpu in stages if gpu)
    most = scaling.max_replicas or max(int(capacity.total("CPU")), scaling.min_replicas)
    cpus = _share("CPU", len(stages) * most) if scaling.cpus is None else scaling.cpus
    gpus = _share("GPU", num_gpu_stages * most) if scaling.gpus is None else scaling.gpus
    for name, needed in (("CPU", cpus * len(stages)), ("GPU", gpus * num_gpu_stages)):
        needed, held = needed * scaling.min_replicas, capacity.total(name)
        require(needed <= held, f"the stages' first replicas need {needed:g} {name}s, and the cluster has {held:g}")
    with warnings.catch_warnings():
        # This option is deprecated, but its successor does nothing yet.
        warnings.filterwarnings("ignore", ".*metrics_interval_s")
        return {
            stage_name(lane, name): serve.deployment(
                StageReplica,
                name=stage_name(lane, name),
                ray_actor_options={"num_cpus": cpus, "num_gpus": gpus if gpu else 0.0},
                max_ongoing_requests=2 * scaling.batch,
                autoscaling_config=_autoscaling(scaling, most),
                **_common_options(limits),
            ).bind(name, context.pickled[lane], scaling.batch, (scaling.batch + 1) * limits.screening_s, requirements)
            for lane, name, gpu in stages
        }


def _common_options(limits: Limits) -> dict[str, Any]:
    return {
        "max_surge_percent": 100,  # in an update, old replicas serve until the new ones are ready
        "health_check_period_s": 2,
        "graceful_shutdown_wait_loop_s": 0.5,
        "graceful_shutdown_timeout_s": limits.upload_s + limits.screening_s,
        "logging_config": {"enable_access_log": False},
    }


def _share(resource: str, replicas: int) -> float:
    """Return the share of a CPU or GPU for one replica, which is at most 1.

    It leaves room for a second set of replicas during an update.
    """
    held = capacity.total(resource)
    return min(math.floor(1000 * held / (2 * replicas + held + 1)) / 1000, 1)


def _autoscaling(scaling: Scaling, most: int) -> AutoscalingConfig:
    return AutoscalingConfig(
        min_replicas=scaling.min_replicas,
        max_replicas=most,
        target_ongoing_requests=1.5,
        metrics_interval_s=1,
        look_back_period_s=3,
        upscale_delay_s=scaling.upscale_delay_s,
        downscale_delay_s=scaling.downscale_delay_s,
    )
