"""Some stages as a Ray Serve deployment."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import ray
from ray import serve

from rayscreen.engine.ray.preflight import StorageRequirements
from rayscreen.screening.results import Result
from rayscreen.service.stage import Chunks, Done, Host

_batched: Any = serve.batch(batch_wait_timeout_s=0)  # its own types do not fit a method of several lists


class StageReplica:
    """One Ray Serve replica of some stages."""

    def __init__(
        self,
        stages: Mapping[str, Sequence[str]],
        pickled: Mapping[str, bytes],
        batch: int,
        stuck_after_s: float,
        requirements: StorageRequirements,
    ) -> None:
        requirements.verify()
        cv2.setNumThreads(1)
        self._host, self._stuck_after_s = Host(stages, pickled, _device()), stuck_after_s
        self.run.set_max_batch_size(batch)

    @_batched
    async def run(
        self, stages: list[str], pickled_screeners: list[bytes], items: list[Any], use_all_cores: list[bool]
    ) -> list[Done]:
        """Run a batch. Each caller passes single values, which Ray Serve gathers into these lists."""
        return await asyncio.to_thread(self._host.run, list(zip(stages, pickled_screeners, items)), all(use_all_cores))

    async def image_to_keep(self, stage: str, pickled_screener: bytes, data: Chunks, result: Result) -> bytes | None:
        """Return an image as it may be kept for review, or None if it may not."""
        return await asyncio.to_thread(self._host.workers[stage].image_to_keep, pickled_screener, data, result)

    async def check_health(self) -> None:
        """Raise if a batch has run for too long, so that Ray Serve replaces this replica."""
        if (since := self._host.busy_since) and time.monotonic() - since > self._stuck_after_s:
            raise RuntimeError("a batch is stuck")


def _device() -> str | None:
    if not ray.get_gpu_ids():
        return None
    from rayscreen.artifacts.device import best_device

    return best_device()
