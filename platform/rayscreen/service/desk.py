"""What the screening routes do: admit, receive, screen, decide, log, and only then answer."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from fastapi import HTTPException, Request

from rayscreen.results import Decision
from rayscreen.service import audit
from rayscreen.service.access import Admission, unavailable
from rayscreen.service.audit import Screened
from rayscreen.service.decision import decide
from rayscreen.service.dispatch import Dispatcher, Stages
from rayscreen.service.metrics import Metrics
from rayscreen.service.site import Site
from rayscreen.service.stage import Failed
from rayscreen.service.uploads import Received, receive, refusal

_LOGGING_S = 10

_log = logging.getLogger(__name__)


class Desk:
    def __init__(self, site: Site, stages: Stages) -> None:
        self._admission = Admission()
        self.metrics = Metrics(self._admission)
        self._writers = ThreadPoolExecutor(8)  # of its own, so that a stalled disk holds up nothing else
        self.replace(site, stages)

    def replace(self, site: Site, stages: Stages) -> None:
        """A request keeps to the dispatcher, and so to the models, that it began with."""
        self._dispatcher = Dispatcher(site, stages, self.metrics)

    @property
    def site(self) -> Site:
        return self._dispatcher.site

    async def one(self, request: Request, lane: str) -> dict[str, Any]:
        async with self._received(request, lane) as (dispatcher, received):
            part = await dispatcher.screen(received.uploads[0])
            if part.result.rejected:
                raise refusal(f"{part.result.input}: {part.result.reason}")
            heading = await self._logged(received, *decide([part.result], ()), [part])
        return part.result.to_json() | heading

    async def passenger(self, request: Request) -> dict[str, Any]:
        async with self._received(request) as (dispatcher, received):
            parts = await asyncio.gather(*map(dispatcher.screen, received.uploads))
            decision, reasons = decide([part.result for part in parts], dispatcher.site.required)
            heading = await self._logged(received, decision, reasons, parts)
        self.metrics.decisions.labels("passenger", decision).inc()
        return heading | {"decision": decision, "reasons": reasons, "results": [it.result.to_json() for it in parts]}

    async def preview(self, request: Request, lane: str) -> dict[str, Any]:
        """A replica decodes it, so that no image can stall or crash the ingress."""
        async with self._received(request, lane) as (dispatcher, received):
            try:
                shown = await dispatcher.preview(received.uploads[0])
            except Exception:
                raise unavailable("the image could not be decoded just now") from None
        if isinstance(shown, Failed):
            raise refusal(shown.cause)
        return shown

    async def faults(self) -> list[str]:
        """What keeps the service from being ready."""
        replicas = await self._dispatcher.stages.replicas()
        for stage, count in replicas.items():
            self.metrics.replicas.labels(stage).set(count)
        return [f"{stage} has no replica" for stage, count in replicas.items() if not count]

    @asynccontextmanager
    async def _received(self, request: Request, lane: str | None = None) -> AsyncIterator[tuple[Dispatcher, Received]]:
        dispatcher = self._dispatcher
        if lane and lane not in dispatcher.site.lanes:
            raise HTTPException(404, f"no model is served for the {lane} lane")
        limits = dispatcher.site.config.limits
        with self._admission.place(int(request.headers.get("content-length", 0)), limits) as reserve:
            yield dispatcher, await receive(request, reserve, limits, lane)

    async def _logged(
        self, received: Received, decision: Decision, reasons: list[str], parts: Sequence[Screened]
    ) -> dict[str, Any]:
        request_id = str(uuid.uuid4())
        entry = audit.record(request_id, received.reference, decision, reasons, parts)
        try:
            await asyncio.wait_for(asyncio.wrap_future(self._writers.submit(self.site.audit.append, entry)), _LOGGING_S)
        except Exception as error:
            _log.error("A decision could not be logged: %s", str(error) or "it took too long")
            raise unavailable("the decision could not be written to the audit log, so it is withheld") from None
        for part in parts:
            self.metrics.decisions.labels(part.result.lane, part.result.decision).inc()
        return {"request_id": request_id, "reference": received.reference}
