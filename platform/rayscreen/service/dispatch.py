"""Send an upload through its lane's stages. Any failure on the way ends in a Result that is not clear."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from rayscreen.lanes import LANES
from rayscreen.screening.results import Result
from rayscreen.service.audit import Screened
from rayscreen.service.context import ServiceContext
from rayscreen.service.metrics import Metrics
from rayscreen.service.stage import Chunks, Failed, stage_name
from rayscreen.service.uploads import Upload

_log = logging.getLogger(__name__)


class Stages(Protocol):
    """The replicas behind the ingress, by the names of their stages."""

    async def run(self, stage: str, pickled_screener: bytes, item: Any, use_all_cores: bool) -> Any:
        """Run one item through a stage, and return the stage's output or `Failed`."""

    async def image_to_keep(self, stage: str, pickled_screener: bytes, data: Chunks, result: Result) -> bytes | None:
        """Decode an image on one of a stage's replicas, and return it as it may be kept, if it may."""

    async def replicas(self) -> dict[str, int]:
        """Return the number of running replicas of each stage."""


class Dispatcher:
    """Sends uploads to the stages of one deployment, with a timeout, and records the stages' metrics."""

    def __init__(self, context: ServiceContext, stages: Stages, metrics: Metrics) -> None:
        self.context, self.stages, self._metrics = context, stages, metrics
        self._timeout_s = context.config.limits.screening_s
        self._under_way = 0

    async def screen(self, upload: Upload) -> Screened:
        """Screen an upload, and return its result with its hash and size."""
        result, digest = await asyncio.gather(self._result(upload), asyncio.to_thread(upload.data.sha256))
        return Screened(replace(result, input=upload.name), digest, len(upload.data))

    async def image_to_keep(self, upload: Upload, part: Screened) -> bytes | None:
        """Return the image of a part that an operator may see. A failure leaves it without one.

        A replica decodes the image, so that none can stall or crash the ingress. One that was never measured is not
        known to be of its lane.
        """
        if not (LANES[upload.lane].previews and part.result.statistics):
            return None
        stage = stage_name(upload.lane, next(iter(self.context.lanes[upload.lane].stages)))
        with suppress(Exception):
            async with asyncio.timeout(self._timeout_s):
                pickled = self.context.pickled[upload.lane]
                return await self.stages.image_to_keep(stage, pickled, upload.data, part.result)
        return None

    async def _result(self, upload: Upload) -> Result:
        if upload.lane not in self.context.lanes:
            return Result(upload.name, upload.lane, "inconclusive", "no model is served for this lane", None, None)
        screener, item = self.context.lanes[upload.lane], upload.data
        deadline = asyncio.get_running_loop().time() + self._timeout_s
        for stage in screener.stages:
            done = await self._run(stage_name(upload.lane, stage), self.context.pickled[upload.lane], item, deadline)
            if isinstance(done, Failed):
                return screener.after_failure(upload.name, stage, item, done)
            if isinstance(item := done, Result):
                break
        assert isinstance(item, Result)
        return item

    async def _run(self, stage: str, pickled_screener: bytes, item: Any, deadline: float) -> Any:
        metrics = self._metrics
        self._under_way += 1
        try:
            with metrics.stage_queue.labels(stage).track_inprogress(), metrics.stage_latency.labels(stage).time():
                async with asyncio.timeout_at(deadline):
                    done = await self.stages.run(stage, pickled_screener, item, self._under_way == 1)
        except TimeoutError:
            done = Failed(f"it timed out after {self._timeout_s:g} s")
        except Exception as error:
            _log.warning("The stage %s gave no answer: %s", stage, type(error).__name__)
            done = Failed(f"its replica crashed or could not be reached ({type(error).__name__})")
        finally:
            self._under_way -= 1
        if isinstance(done, Failed):
            metrics.failures.labels(stage).inc()
        return done
