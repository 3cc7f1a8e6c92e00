"""The answers, as OpenAPI describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rayscreen.lanes import LANES
from rayscreen.lanes.body.findings import ConcealedFinding, ZoneFinding
from rayscreen.screening.results import BoxFinding, CarrierFinding, Decision, Event, ModelRef, ResultRecord
from rayscreen.service.audit import Verdict
from rayscreen.service.cameras import CameraStatus
from rayscreen.service.review.drift import Drift
from rayscreen.service.review.store import State
from rayscreen.service.uploads import IDEMPOTENCY_KEY, MAX_FIELD


@dataclass(frozen=True)
class PartResult(ResultRecord):
    """What `rayscreen screen --json` gives for the same file."""

    findings: tuple[CarrierFinding | ConcealedFinding | BoxFinding | ZoneFinding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class LaneResult(PartResult):
    request_id: str
    reference: str | None


@dataclass(frozen=True)
class Passenger:
    """An alarm if any part is one; else inconclusive if any part is, or if a lane that is not optional has none."""

    request_id: str
    reference: str | None
    decision: Decision
    reasons: tuple[str, ...]
    results: tuple[PartResult, ...]  # in the order of the parts


@dataclass(frozen=True)
class StoredResult:
    """A logged result, with what an operator needs."""

    lane: str
    decision: Decision
    reason: str | None
    advice: str | None  # the reason in plain words, with what to do
    image: bool  # whether its image is kept
    threshold: float | None
    model: ModelRef | None
    zones: tuple[float, ...] | None
    findings: tuple[Event | CarrierFinding | ConcealedFinding | BoxFinding | ZoneFinding, ...]
    rejected: bool
    simulated_input: bool
    sha256: str
    bytes: int
    statistics: dict[str, float]


@dataclass(frozen=True)
class StoredDecision:
    """A past decision, with its verdict or null."""

    request_id: str
    time: str
    reference: str | None
    source: str | None
    by: str | None  # the name of the token that sent it
    decision: Decision
    reasons: tuple[str, ...]
    missing: tuple[str, ...]  # the required lanes that had no part
    state: State
    verdict: Verdict | None
    note: str | None
    confirmed: tuple[tuple[int, int], ...] | None
    reviewed_by: str | None
    reviewed_at: str | None
    results: tuple[StoredResult, ...]


@dataclass(frozen=True)
class Decisions:
    """A page of decisions, with the cursor of the next page and the number of all open cases."""

    decisions: tuple[StoredDecision, ...]
    next: str | None
    open: int


@dataclass(frozen=True)
class Drifts:
    """The drift of each lane and source."""

    drift: list[Drift]


@dataclass(frozen=True)
class Cameras:
    """The state of each watched camera."""

    cameras: list[CameraStatus]


@dataclass(frozen=True)
class Refusal:
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": description}
    for status, description in {
        401: "The token is missing or wrong",
        403: "The token's role may not do this",
        408: "The request arrived too slowly",
        413: "The request is too large",
        422: "The request is malformed or has an unknown parameter, or on one lane's route its file is unreadable",
        503: "The queue is full, or the decision could not be logged; see Retry-After",
    }.items()
}

DENIALS: dict[int | str, dict[str, Any]] = {status: REFUSALS[status] for status in (401, 403, 422)}

_FILE = {"type": "string", "format": "binary"}
_PARAMETERS = [
    {"name": name, "in": place, "description": description, "schema": {"type": "string", "maxLength": MAX_FIELD}}
    for name, place, description in (
        ("reference", "query", "Your own, for the audit log"),
        ("source", "query", "The scanner or the camera; by default the token's name"),
        (IDEMPOTENCY_KEY, "header", "A repetition with the same key gets the first answer, and is not logged again"),
    )
]


def first_fault(errors: Sequence[Mapping[str, Any]]) -> str:
    """Return the first of pydantic's errors as one line, as every refusal has."""
    place = ".".join(str(name) for name in errors[0]["loc"] if name not in ("query", "path"))
    return f"{place:.60}: {errors[0]['msg']}" if place else errors[0]["msg"]


def json_body(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the description of a request that is JSON."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def _request(parts: dict[str, Any], raw: bool) -> dict[str, Any]:
    content = {"multipart/form-data": {"schema": {"type": "object", "properties": parts}}}
    return {
        "parameters": _PARAMETERS,
        "requestBody": {
            "required": True,
            "content": content | ({"application/octet-stream": {"schema": _FILE}} if raw else {}),
        },
    }


ONE_FILE = _request({"file": _FILE}, raw=True)


def passenger_parts() -> dict[str, Any]:
    """Return the description of a request that has a part for each lane."""
    several = {"type": "array", "items": _FILE, "default": []}  # Or Swagger UI would send one item, the word "string".
    return _request({name: several if lane.several_parts else _FILE for name, lane in LANES.items()}, raw=False)
