"""What the screening routes do: admit, receive, screen, decide, log, and only then answer."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Sequence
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
from rayscreen.service.stage import Failed, stage_name
from rayscreen.service.uploads import Received, receive, refusal

_LOGGING_S = 10

_log = logging.getLogger("ray.serve")


class Desk:
    def __init__(self, site: Site, stages: Stages) -> None:
        self._site, self._stages, self._limits = site, stages, site.config.limits
        self._admission = Admission(self._limits)
        self.metrics = Metrics(self._admission)
        self._dispatcher = Dispatcher(site, stages, self.metrics)
        self.required = [lane for lane in site.lanes if lane not in site.config.optional]

    async def one(self, request: Request, lane: str) -> dict[str, Any]:
        async with self._received(request, lane) as received:
            part = await self._dispatcher.screen(received.uploads[0])
            if part.result.rejected:
                raise refusal(f"{part.result.input}: {part.result.reason}")
            heading = await self._logged(request, received, *decide([part.result], ()), [part])
        return part.result.to_json() | heading

    async def passenger(self, request: Request) -> dict[str, Any]:
        async with self._received(request) as received:
            parts = await asyncio.gather(*map(self._dispatcher.screen, received.uploads))
            decision, reasons = decide([part.result for part in parts], self.required)
            heading = await self._logged(request, received, decision, reasons, parts)
        self.metrics.decisions.labels("passenger", decision).inc()
        return heading | {"decision": decision, "reasons": reasons, "results": [it.result.to_json() for it in parts]}

    async def preview(self, request: Request, lane: str) -> dict[str, Any]:
        """A replica decodes it, so that no image can stall or crash the ingress."""
        async with self._received(request, lane) as received:
            stage = stage_name(lane, next(iter(self._site.lanes[lane].screener.stages)))
            try:
                async with asyncio.timeout(self._limits.screening_s):
                    shown = await self._stages.preview(stage, received.uploads[0].data, self._limits.pixels)
            except Exception:
                raise unavailable("the image could not be decoded just now") from None
        if isinstance(shown, Failed):
            raise refusal(shown.cause)
        return shown

    async def faults(self) -> list[str]:
        """What keeps the service from being ready."""
        replicas = await self._stages.replicas()
        for stage, count in replicas.items():
            self.metrics.replicas.labels(stage).set(count)
        return [f"{stage} has no replica" for stage, count in replicas.items() if not count]

    @asynccontextmanager
    async def _received(self, request: Request, lane: str | None = None) -> AsyncIterator[Received]:
        if lane and lane not in self._site.lanes:
            raise HTTPException(404, f"no model is served for the {lane} lane")
        with self._admission.place(int(request.headers.get("content-length", 0))) as reserve:
            yield await receive(request, reserve, self._limits, lane)

    async def _logged(
        self, request: Request, received: Received, decision: Decision, reasons: list[str], parts: Sequence[Screened]
    ) -> dict[str, Any]:
        request_id = request.headers.get("x-request-id", "")[:100] or str(uuid.uuid4())  # Serve's proxy echoes it
        entry = audit.record(request_id, received.reference, decision, reasons, parts)
        try:
            await asyncio.wait_for(asyncio.to_thread(self._site.audit.append, entry), _LOGGING_S)
        except Exception as error:
            _log.error("a decision could not be logged: %r", error)
            raise unavailable("the decision could not be written to the audit log, so it is withheld") from None
        for part in parts:
            self.metrics.decisions.labels(part.result.lane, part.result.decision).inc()
        return {"request_id": request_id, "reference": received.reference}
