"""The files of a request. They stay in memory: Starlette's own form parser would spool body scans to disk."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

import multipart
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from rayscreen.lanes import LANES
from rayscreen.service.access import Reserve, require_within
from rayscreen.service.config import Limits
from rayscreen.service.stage import Chunks

FIELDS = ("reference", "source")  # Each may come in the form, in the query, or as a header that starts with X-.
IDEMPOTENCY_KEY = "Idempotency-Key"
MAX_FIELD = 200  # characters
MOST_SILENT_S = 10  # the longest that an upload may pause


@dataclass(frozen=True)
class Upload:
    """One uploaded file, with the lane that it is for."""

    lane: str
    name: str
    data: Chunks


@dataclass(frozen=True)
class Received:
    """A request's files, and what the client says of them."""

    uploads: list[Upload]
    reference: str | None
    source: str | None
    idempotency_key: str | None


def refusal(cause: str) -> HTTPException:
    """Return a 422 error with this cause."""
    return HTTPException(422, cause)


async def receive(request: Request, reserve: Reserve, limits: Limits, lane: str | None = None) -> Received:
    """Read a request within the limits: one file if `lane` is given, or else all of a passenger's files."""
    if unknown := sorted(request.query_params.keys() - set(FIELDS)):
        raise refusal(f"unknown query parameter {unknown[0]!r:.60}; the only ones are {' and '.join(FIELDS)}")
    kind, options = multipart.parse_options_header(request.headers.get("content-type", ""))
    chunks = _chunks(request, reserve)
    async with _arriving(limits):
        if kind == "multipart/form-data":
            parts = await _form(chunks, options.get("boundary", ""), most=limits.bags + len(LANES) + 1)
        elif lane:
            data = Chunks([chunk async for chunk in chunks])
            parts = [Upload(lane, lane, data)] if data else []
        else:
            raise refusal(f"send multipart/form-data, with parts named {', '.join(LANES)}")
    uploads = [part for part in parts if part.lane not in FIELDS]
    if not uploads:
        raise refusal("the request holds no file")

    def field(name: str) -> str | None:
        in_form = [bytes(part.data).decode(errors="replace") for part in parts if part.lane == name]
        return _single(name, in_form + request.query_params.getlist(name) + request.headers.getlist(f"x-{name}"))

    reference, source = map(field, FIELDS)
    key = _single("idempotency key", request.headers.getlist(IDEMPOTENCY_KEY))
    return Received([_only(uploads, lane)] if lane else _passenger(uploads, limits), reference, source, key)


async def small_body(request: Request, most_bytes: int, limits: Limits) -> bytes:
    """Read a request that holds no file."""
    async with _arriving(limits):
        return b"".join([chunk async for chunk in _chunks(request, partial(require_within, most_bytes))])


@asynccontextmanager
async def _arriving(limits: Limits) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(limits.upload_s):
            yield
    except TimeoutError:
        cause = f"the request took over {limits.upload_s:g} s, or paused for {MOST_SILENT_S} s"
        raise HTTPException(408, cause) from None
    except ClientDisconnect:
        raise HTTPException(400, "the request was cut off") from None


async def _chunks(request: Request, reserve: Reserve) -> AsyncIterator[bytes]:
    size = 0
    stream = request.stream()
    while (chunk := await asyncio.wait_for(anext(stream, None), MOST_SILENT_S)) is not None:
        reserve(size := size + len(chunk))
        if chunk:
            yield chunk


async def _form(chunks: AsyncIterator[bytes], boundary: str, most: int) -> list[Upload]:
    """Parse a multipart form. Each upload's `lane` is its field name, which is not checked yet.

    A field with neither a file name nor contents is one that a form left blank.
    """
    segments: list[tuple[multipart.MultipartSegment, list[bytes]]] = []
    try:
        with multipart.PushMultipartParser(boundary) as parser:
            async for chunk in chunks:
                for event in () if parser.closed else parser.parse(chunk):
                    if isinstance(event, multipart.MultipartSegment):
                        segments.append((event, []))
                    elif event:
                        segments[-1][1].append(event)
                    if len(segments) > most:
                        raise refusal(f"the request has over {most} parts")
    except multipart.MultipartError as error:
        raise refusal(f"the request is empty, or is not whole multipart/form-data: {error}") from None
    filled = [(part, data) for part, data in segments if part.filename or data]
    return [Upload(part.name or "", part.filename or part.name or "", Chunks(data)) for part, data in filled]


def _only(uploads: list[Upload], lane: str) -> Upload:
    if len(uploads) > 1:
        raise refusal(f"this route takes one file, not {len(uploads)}; send a passenger's parts to /v1/screen")
    if uploads[0].lane in set(LANES) - {lane}:
        raise refusal(f"this route takes a {lane} part, not a {uploads[0].lane} part")
    return Upload(lane, uploads[0].name, uploads[0].data)


def _passenger(uploads: list[Upload], limits: Limits) -> list[Upload]:
    for lane, count in Counter(upload.lane for upload in uploads).items():
        if lane not in LANES:
            raise refusal(f"unknown part {lane!r:.60}; the parts are {', '.join([*LANES, *FIELDS])}")
        if count > (most := limits.bags if LANES[lane].several_parts else 1):
            raise refusal(f"the request has {count} {lane} parts, over the limit of {most}")
    return uploads


def _single(name: str, given: list[str]) -> str | None:
    values = set(given) - {""}
    if len(values) > 1:
        raise refusal(f"the request has several {name}s")
    if any(len(value) > MAX_FIELD for value in values):
        raise refusal(f"the {name} is over the limit of {MAX_FIELD} characters")
    return next(iter(values), None)
