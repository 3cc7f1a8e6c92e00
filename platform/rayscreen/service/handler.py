"""What the screening routes do: admit, receive, screen, decide, log, and only then answer."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import HTTPException, Request

from rayscreen.screening.results import Decision, Result
from rayscreen.service import audit
from rayscreen.service.access import Admission, unavailable
from rayscreen.service.audit import Origin, Record, Screened
from rayscreen.service.context import ServiceContext
from rayscreen.service.dispatch import Dispatcher, Stages
from rayscreen.service.metrics import Metrics
from rayscreen.service.review.drift import Drift, measure_drift
from rayscreen.service.stage import Chunks
from rayscreen.service.tokens import Caller
from rayscreen.service.uploads import Received, Upload, receive, refusal
from rayscreen.service.watch import Arrival

_LOGGING_S, _PROBE_EVERY_S = 10, 1
_FAILING_S = 5  # how long a failed audit write makes the service unready, unless a later write succeeds

_log = logging.getLogger(__name__)


class RequestHandler:
    """Handles the screening routes' requests. No decision is returned before it is in the audit log."""

    def __init__(self, context: ServiceContext, stages: Stages) -> None:
        self._admission = Admission()
        self.metrics = Metrics(self._admission)
        self._writers = ThreadPoolExecutor(8)  # of its own, so that a stalled disk holds up nothing else
        self._probe: Future[None] | None = None
        self._probed = self._failing_until = 0.0
        self.replace(context, stages)

    def replace(self, context: ServiceContext, stages: Stages) -> None:
        """Switch to a new deployment. A request under way keeps the dispatcher and models that it began with."""
        context.store.set_retention(context.config.retention_days)
        self._dispatcher = Dispatcher(context, stages, self.metrics)

    @property
    def context(self) -> ServiceContext:
        """Return the context that new requests are served with."""
        return self._dispatcher.context

    async def one(self, request: Request, caller: Caller, lane: str) -> dict[str, Any]:
        """Screen the one file of a request to a lane's route, and return the response body."""
        record, (result,) = await self._answered(request, caller, lane)
        if result["rejected"]:
            raise HTTPException(422, f"{result['input']}: {result['reason']}", {"X-Request-Id": record["request_id"]})
        return result | {name: record[name] for name in ("request_id", "reference")}

    async def passenger(self, request: Request, caller: Caller) -> dict[str, Any]:
        """Screen all of a passenger's uploads concurrently, and return the response body with the joint decision."""
        record, results = await self._answered(request, caller, None)
        heading = {name: record[name] for name in ("request_id", "reference", "decision", "reasons")}
        return heading | {"results": results}

    async def _answered(self, request: Request, caller: Caller, lane: str | None) -> tuple[Record, list[Record]]:
        """Return a request's logged decision, and its results. A repetition gets those of the first request."""
        async with self._received(request, lane) as (dispatcher, received):
            source, uploads = received.source or caller.name, received.uploads
            key = received.idempotency_key and audit.key_of(caller.name, source, lane, received.idempotency_key)
            if record := await self._earlier(key):
                digests = [await asyncio.to_thread(upload.data.sha256) for upload in uploads]
            else:
                parts = await asyncio.gather(*map(dispatcher.screen, uploads))
                origin, digests = Origin(received.reference, source, caller.name, key), [part.sha256 for part in parts]
                record = await self._decided(dispatcher, origin, uploads, parts, is_passenger=lane is None)
        logged = [(result["lane"], result["sha256"]) for result in record["results"]]
        if (record["reference"], logged) != (received.reference, [(up.lane, sha) for up, sha in zip(uploads, digests)]):
            raise refusal("this idempotency key was used for other files or another reference; send a new key")
        return record, [audit.as_answered(result, upload.name) for result, upload in zip(record["results"], uploads)]

    async def screen_arrival(self, arrival: Arrival) -> bool:
        """Screen a watched file, and return whether it has a decision. One that may be unfinished gets none yet."""
        if await self._earlier(arrival.origin.key):
            return True
        dispatcher, upload = self._dispatcher, Upload(arrival.lane, arrival.lane, Chunks([arrival.data]))
        part = await dispatcher.screen(upload)
        if arrival.fault:
            part = replace(part, result=replace(part.result, reason=arrival.fault))
        if part.result.rejected and not arrival.is_overdue:
            return False
        await self._decided(dispatcher, arrival.origin, [upload], [part], is_passenger=False)
        return True

    async def log_from_camera(self, entry: Record, image: bytes | None) -> bool:
        """Log a camera's case or span, and return whether that succeeded."""
        store, is_case = self.context.store, entry["event"] == audit.DECISION
        write = partial(store.add_decision, images={0: image} if image else {}) if is_case else store.add_span
        try:
            await self._written(write, entry)
        except HTTPException:
            return False
        if is_case:
            self.metrics.decisions.labels(entry["results"][0]["lane"], entry["decision"]).inc()
        return True

    async def log_verdict(self, entry: Record) -> bool:
        """Log a verdict unless its decision has one, and return whether it was logged."""
        store = self.context.store
        if (is_logged := await self._written(store.add_verdict, entry)) and not self.context.config.retention_days:
            await asyncio.to_thread(store.images.remove, entry["request_id"])
        return is_logged

    def drift(self) -> list[Drift]:
        """Return the drift of each lane and source."""
        context = self.context
        return measure_drift(context.store, {lane: screener.model.card for lane, screener in context.lanes.items()})

    async def faults(self) -> list[str]:
        """Return the reasons why the service is not ready, if any, and update the replica gauges."""
        replicas = await self._dispatcher.stages.replicas()
        for stage, count in replicas.items():
            self.metrics.replicas.labels(stage).set(count)
        faults = [f"{stage} has no replica" for stage, count in replicas.items() if not count]
        return faults if await self._can_log() else [*faults, "the audit log cannot be written"]

    async def _can_log(self) -> bool:
        """Return whether the audit log is writable. It is probed at most once a second, since anyone may ask."""
        now = time.monotonic()
        if self._probe is None or (self._probe.done() and now - self._probed > _PROBE_EVERY_S):
            self._probe, self._probed = self._writers.submit(self.context.audit.check), now
        try:
            await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(self._probe)), _LOGGING_S)
        except Exception:
            return False
        return now >= self._failing_until

    @asynccontextmanager
    async def _received(self, request: Request, lane: str | None = None) -> AsyncIterator[tuple[Dispatcher, Received]]:
        dispatcher = self._dispatcher
        if lane and lane not in dispatcher.context.lanes:
            raise HTTPException(404, f"no model is served for the {lane} lane")
        limits = dispatcher.context.config.limits
        with self._admission.upload(int(request.headers.get("content-length", 0)), limits) as reserve:
            received = await receive(request, reserve, limits, lane)
            with self._admission.place(limits):
                yield dispatcher, received

    async def _earlier(self, key: str | None) -> Record | None:
        case = await asyncio.to_thread(self.context.store.with_key, key) if key else None
        return case.record if case else None

    async def _decided(
        self,
        dispatcher: Dispatcher,
        origin: Origin,
        uploads: Sequence[Upload],
        parts: Sequence[Screened],
        is_passenger: bool,
    ) -> Record:
        """Log the decision on some parts, with their images unless it is clear. Return the entry that stands."""
        lanes = {upload.lane for upload in uploads}
        missing = [lane for lane in dispatcher.context.required if is_passenger and lane not in lanes]
        decision, reasons = decide([part.result for part in parts], missing)
        to_review = [] if decision == "clear" else list(zip(uploads, parts))
        kept = await asyncio.gather(*(dispatcher.image_to_keep(upload, part) for upload, part in to_review))
        entry = audit.decision_record(origin, decision, reasons, parts, missing)
        images = {index: image for index, image in enumerate(kept) if image}
        record = await self._written(partial(self.context.store.add_decision, images=images), entry)
        if record is entry:
            counted = [(part.result.lane, part.result.decision) for part in parts]
            for labels in [*counted, ("passenger", decision)] if is_passenger else counted:
                self.metrics.decisions.labels(*labels).inc()
        return record

    async def _written[Outcome](self, write: Callable[[Record], Outcome], entry: Record) -> Outcome:
        """Write an entry to the audit log and the store, or else raise a 503 error and become unready."""
        try:
            outcome = await asyncio.wait_for(asyncio.wrap_future(self._writers.submit(write, entry)), _LOGGING_S)
        except Exception as error:
            self._failing_until = time.monotonic() + _FAILING_S
            _log.error("A %s could not be logged: %s", entry["event"], str(error) or "it took too long")
            cause = f"the {entry['event']} could not be written to the audit log, so it is withheld"
            raise unavailable(cause) from None
        self._failing_until = 0
        return outcome


def decide(results: Sequence[Result], missing: Sequence[str]) -> tuple[Decision, list[str]]:
    """Return a passenger's decision and its reasons, with the alarms first.

    A passenger who is `missing` a required lane cannot be clear.
    """
    total, seen = Counter(result.lane for result in results), Counter[str]()
    alarms, doubts = [], [f"{lane}: no part was sent" for lane in missing]
    for result in results:
        seen[result.lane] += 1
        part = f"{result.lane} {seen[result.lane]}" if total[result.lane] > 1 else result.lane
        alarms += [f"{part}: {finding}" for finding in result.findings]
        doubts += [f"{part}: {result.reason}"] if result.reason else []
    if alarms:
        return "alarm", alarms + doubts
    return "clear" if results and not doubts else "inconclusive", doubts
