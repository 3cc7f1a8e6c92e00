"""The routes by which operators review decisions, and supervisors export them."""

import asyncio
import io
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from rayscreen.detection.pictures import displayable
from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.io.images import read_picture
from rayscreen.lanes import LANES
from rayscreen.screening.results import Decision
from rayscreen.service import audit, schema
from rayscreen.service.access import Guard, authorise
from rayscreen.service.audit import Verdict
from rayscreen.service.handler import RequestHandler
from rayscreen.service.review import store
from rayscreen.service.review.advice import advice
from rayscreen.service.review.export import export_cases
from rayscreen.service.review.store import Case, State
from rayscreen.service.tokens import Caller
from rayscreen.service.uploads import refusal, small_body

_MAX_VERDICT_BYTES = 2**16
_PNG_DEPTH = 24  # the offset of the bits for each sample


class Filters(BaseModel, extra="forbid"):
    """Which decisions to list."""

    state: State | None = Field(None, description="`open` awaits a verdict, and `closed` needs none")
    decision: Decision | None = None
    verdict: Verdict | None = None
    lane: str | None = Field(None, description="It has a part in this lane")
    source: str | None = None
    reference: str | None = Field(None, description="The whole reference")
    search: str | None = Field(None, max_length=200, description="Any part of the reference")
    since: datetime | None = Field(None, description="In ISO 8601, and in UTC unless it names a zone")
    until: datetime | None = None
    order: Literal["newest", "oldest"] = "newest"
    cursor: int | None = Field(None, ge=0, lt=2**63, description="The `next` of the page before")
    limit: int = Field(50, ge=1, le=1000)


class NewVerdict(BaseModel, extra="forbid"):
    """What a person found. On a clear decision, a supervisor's `threat` reports a miss."""

    verdict: Verdict
    note: str | None = Field(None, max_length=2000)
    confirmed: list[tuple[int, int]] | None = Field(
        None, description="With `threat`, the findings that are threats: each a result's index and a finding's"
    )


def review_routes(handler: RequestHandler, needs: Guard) -> APIRouter:
    """Return the routes of the review store. Those that are not coroutines run on threads."""
    router = APIRouter(dependencies=[needs("review")], responses=schema.DENIALS)

    def images(case: Case) -> dict[int, str]:
        context = handler.context
        return context.store.images.urls(case.request_id) if case.keeps_images(context.config.retention_days) else {}

    def shown(case: Case) -> dict[str, Any]:
        record, kept = case.record, images(case)
        results = [
            result | {"advice": advice(result), "image": index in kept}
            for index, result in enumerate(record["results"])
        ]
        fields = ("request_id", "time", "reference", "source", "by", "decision", "reasons", "missing")
        given = case.verdict or {}
        review = {"verdict": given.get("verdict"), "note": given.get("note"), "confirmed": given.get("confirmed")}
        review |= {"reviewed_by": given.get("by"), "reviewed_at": given.get("time")}
        return {name: record[name] for name in fields} | {"state": case.state, **review, "results": results}

    def found(request_id: str) -> Case:
        if (case := handler.context.store.case(request_id)) is None:
            raise HTTPException(404, "no decision has this id")
        return case

    @router.get("/v1/decisions", response_model=schema.Decisions)
    def list_decisions(filters: Annotated[Filters, Query()]) -> Response:
        """Past decisions, newest first."""
        if filters.lane and filters.lane not in LANES:
            raise refusal(f"lane is one of {', '.join(LANES)}")
        records = handler.context.store
        page = records.find(replace(store.Query(**filters.model_dump()), limit=filters.limit + 1))
        following = str(page[-2].id) if len(page) > filters.limit else None
        decisions = list(map(shown, page[: filters.limit]))
        return JSONResponse({"decisions": decisions, "next": following, "open": records.count_open()})

    @router.get("/v1/decisions/{request_id}", response_model=schema.StoredDecision)
    def get_decision(request_id: str) -> Response:
        """One decision, with its verdict or null."""
        return JSONResponse(shown(found(request_id)))

    @router.get("/v1/decisions/{request_id}/images/{index}", response_class=Response)
    def get_image(request_id: str, index: int) -> Response:
        """The bag or camera image of one result, while it is kept."""
        try:
            data = storage.read_bytes(url := images(found(request_id))[index])
        except KeyError, InputError:
            raise HTTPException(404, "no image is kept for this result") from None
        if storage.suffix(url) == ".jpg":
            return Response(data, media_type="image/jpeg")
        if data[_PNG_DEPTH] > 8:  # It would look black where few of its bits are in use.
            Image.fromarray(displayable(read_picture(data).pixels)).save(
                shallow := io.BytesIO(), "PNG", compress_level=1
            )
            data = shallow.getvalue()
        return Response(data, media_type="image/png")

    @router.post(
        "/v1/decisions/{request_id}/verdict",
        response_model=schema.StoredDecision,
        responses={409: {"model": schema.Refusal, "description": "The decision has a verdict"}},
        openapi_extra=schema.json_body(NewVerdict.model_json_schema()),
    )
    async def give_verdict(request_id: str, request: Request, caller: Annotated[Caller, needs("review")]) -> Response:
        """Resolve a case. The verdict is in the audit log before it is answered."""
        try:  # FastAPI itself would read a body of any size, and before it checked the token.
            body = await small_body(request, _MAX_VERDICT_BYTES, handler.context.config.limits)
            given = NewVerdict.model_validate_json(body)
        except ValidationError as error:
            raise refusal(schema.first_fault(error.errors())) from None
        case = await asyncio.to_thread(found, request_id)
        if case.record["decision"] == "clear":
            authorise(caller, "supervise")
            if given.verdict != "threat" and not case.verdict:
                raise refusal("a clear decision takes only the verdict threat, which reports a miss")
        results = case.record["results"]
        findings = {(index, at) for index, result in enumerate(results) for at in range(len(result["findings"]))}
        if given.confirmed is not None and not (given.verdict == "threat" and findings.issuperset(given.confirmed)):
            raise refusal("confirmed goes with the verdict threat, and names findings of this decision")
        entry = audit.verdict_record(request_id, given.verdict, given.note or "", caller.name, given.confirmed)
        if not await handler.log_verdict(entry):
            raise HTTPException(409, "this decision has a verdict already")
        return JSONResponse(shown(await asyncio.to_thread(found, request_id)))

    @router.get("/v1/drift", response_model=schema.Drifts)
    def drift() -> Any:
        """For each lane and source, the latest rates and input statistics beside the model's."""
        return {"drift": handler.drift()}

    @router.get("/v1/export", dependencies=[needs("supervise")], response_class=Response)
    def export() -> Response:
        """Resolved cases as a training set, in a ZIP file. It is 409 if no retention period is set."""
        records = handler.context.store
        with tempfile.TemporaryDirectory(dir=records.folder, prefix=store.SCRATCH) as scratch:
            try:
                export_cases(records, folder := storage.join(scratch, "cases"))
            except InputError as error:
                raise HTTPException(409, error.with_flags) from None
            archive = open(shutil.make_archive(folder, "zip", folder), "rb")  # noqa: SIM115

        def chunks() -> Iterator[bytes]:
            with archive:
                yield from iter(partial(archive.read, 2**20), b"")

        headers = {"Content-Disposition": 'attachment; filename="cases.zip"'}
        return StreamingResponse(chunks(), media_type="application/zip", headers=headers)

    return router
