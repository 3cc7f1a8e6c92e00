"""Send an upload through its lane's stages. Any failure on the way ends in a Result that is not clear."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from rayscreen.lanes import LANES
from rayscreen.screening.results import Result
from rayscreen.service.audit import Screened
from rayscreen.service.context import ServiceContext
from rayscreen.service.metrics import Metrics
from rayscreen.service.stage import Chunks, Done, Failed, stage_name
from rayscreen.service.uploads import Upload

_log = logging.getLogger(__name__)


class Stages(Protocol):
    """The replicas behind the ingress, by the names of their stages."""

    async def run(self, stage: str, pickled_screener: bytes, item: Any, use_all_cores: bool) -> Done:
        """Run one item through a stage, and through any later ones in the same replica. Its output may be `Failed`."""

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
        screener = self.context.lanes[upload.lane]
        item: Any = upload.data
        deadline = asyncio.get_running_loop().time() + self._timeout_s
        stages, at = list(screener.stages), 0
        while not isinstance(item, Result):
            done = await self._run(
                stage_name(upload.lane, stages[at]), self.context.pickled[upload.lane], item, deadline
            )
            at += len(done.further_s)
            if isinstance(done.output, Failed):
                self._metrics.failures.labels(stage_name(upload.lane, stages[at])).inc()
                return screener.after_failure(upload.name, stages[at], item, done.output)
            item, at = done.output, at + 1
        return item

    async def _run(self, stage: str, pickled_screener: bytes, item: Any, deadline: float) -> Done:
        metrics, started = self._metrics, time.monotonic()
        self._under_way += 1
        try:
            with metrics.stage_queue.labels(stage).track_inprogress():
                async with asyncio.timeout_at(deadline):
                    done = await self.stages.run(stage, pickled_screener, item, self._under_way == 1)
            metrics.batch.labels(stage).observe(done.batch)
        except TimeoutError:
            done = Done(Failed(f"it timed out after {self._timeout_s:g} s"))
        except Exception as error:
            _log.warning("The stage %s gave no answer: %s", stage, type(error).__name__)
            done = Done(Failed(f"its replica crashed or could not be reached ({type(error).__name__})"))
        finally:
            self._under_way -= 1
        own_s = time.monotonic() - started - sum(done.further_s.values())
        for name, seconds in ({stage: own_s} | done.further_s).items():
            metrics.stage_latency.labels(name).observe(seconds)
        return done
