"""The HTTP interface."""

import asyncio
import logging
import time
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import prometheus_client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rayscreen import config
from rayscreen.errors import Failure
from rayscreen.lanes import LANES
from rayscreen.lanes.body import avatar
from rayscreen.lanes.body.geometry import ZONE_NAMES
from rayscreen.service import schema
from rayscreen.service.access import Guard, guard, unavailable
from rayscreen.service.chores import Chores
from rayscreen.service.handler import RequestHandler
from rayscreen.service.metrics import Metrics
from rayscreen.service.review.routes import review_routes
from rayscreen.service.tokens import Caller
from rayscreen.service.uploads import refusal

_CONSOLE = Path(__file__).with_name("console")
_POLICY = "default-src 'self'{}; img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'"

_log = logging.getLogger(__name__)


def create_app(handler: RequestHandler) -> FastAPI:
    """Return the FastAPI app, with the screening and review routes, the health check and the operator console."""
    chores = Chores(handler)
    app = FastAPIOffline(
        lifespan=lambda _: chores.running(),
        exception_handlers={RequestValidationError: _malformed, Failure: _failed},
        redoc_url=None,
        title="rayscreen",
        version=version("rayscreen"),
        description="Send a passenger's body scan, bag images and photo, and get one decision with its reasons.",
    )
    app.add_middleware(_Observed, metrics=handler.metrics)
    needs = guard(lambda: handler.context.tokens)
    app.include_router(_screening_routes(handler, chores, needs))
    app.include_router(review_routes(handler, needs))
    app.mount("/console", StaticFiles(directory=_CONSOLE))

    @app.get("/healthz", responses={503: {"model": schema.Refusal}})
    async def readiness() -> dict[str, Any]:
        """200 when every stage has a running replica, the audit log can be written, and folders can be watched."""
        if faults := await handler.faults() + chores.faults():
            raise unavailable(", ".join(faults))
        return {"status": "ready"}

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return FileResponse(_CONSOLE / "index.html")

    @app.get("/layout.json", include_in_schema=False)
    async def layout() -> dict[str, Any]:
        zones = [
            {"zone": zone, "name": ZONE_NAMES[zone - 1], "outline": outline.tolist()}
            for zone, outline in avatar.OUTLINES.items()
        ]
        context, limits = handler.context, handler.context.config.limits
        lanes = [
            {"name": lane, "required": lane in context.required, "several": LANES[lane].several_parts}
            for lane in context.lanes
        ]
        bounds = {"request_bytes": limits.request_bytes, "answer_s": limits.upload_s + limits.screening_s}
        return {"head": avatar.HEAD, "zones": zones, "lanes": lanes} | bounds

    return app


async def _malformed(request: Request, error: RequestValidationError) -> Response:
    return await http_exception_handler(request, refusal(schema.first_fault(error.errors())))


async def _failed(request: Request, error: Failure) -> Response:
    """Answer for a damaged store or file of tokens. Only the service's own log says which file it is."""
    _log.error("%s", error.with_flags)
    return await http_exception_handler(request, unavailable("the service cannot read its own records"))


def _screening_routes(handler: RequestHandler, chores: Chores, needs: Guard) -> APIRouter:
    """Return the routes that every role may use."""
    router = APIRouter(dependencies=[anyone := needs("submit")], responses={401: schema.REFUSALS[401]})

    @router.post(
        "/v1/screen", response_model=schema.Passenger, responses=schema.REFUSALS, openapi_extra=schema.passenger_parts()
    )
    async def screen_passenger(request: Request, caller: Annotated[Caller, anyone]) -> Response:
        """All the parts of one passenger, side by side."""
        return JSONResponse(await handler.passenger(request, caller))

    def add_lane(lane: str) -> None:
        @router.post(
            f"/v1/screen/{lane}",
            name=f"screen_{lane}",
            response_model=schema.LaneResult,
            responses=schema.REFUSALS,
            openapi_extra=schema.ONE_FILE,
        )
        async def screen(request: Request, caller: Annotated[Caller, anyone]) -> Response:
            """One file, as the raw body or as the only part of a form."""
            return JSONResponse(await handler.one(request, caller, lane))

    for lane in LANES:
        add_lane(lane)

    @router.get("/v1/me")
    async def me(caller: Annotated[Caller, anyone]) -> dict[str, Any]:
        """The token's name, its role and what that may do, and for how many days resolved cases' images are kept."""
        return vars(caller) | {"rights": caller.rights, "retention_days": handler.context.config.retention_days}

    @router.get("/v1/models")
    async def models() -> dict[str, dict[str, Any]]:
        """Each served lane's model card, less its history and its lists of training data."""
        return {lane: config.to_plain(screener.model.card) for lane, screener in handler.context.lanes.items()}

    @router.get("/v1/cameras", response_model=schema.Cameras)
    async def cameras() -> Any:
        """For each watched camera, whether it is being screened, and how often."""
        return {"cameras": chores.cameras()}

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Latency, decisions, queues, open cases, drift and cameras, for Prometheus."""
        await handler.faults()
        review = await asyncio.to_thread(lambda: (handler.context.store.count_open(), handler.drift()))
        handler.metrics.show_review(*review)
        handler.metrics.show_cameras(chores.cameras())
        text = prometheus_client.generate_latest(handler.metrics.registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    return router


class _Observed:
    """Times every answer, and forbids browsers to keep it or to load anything from elsewhere."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")  # never the path asked for: that has no bound
                self._metrics.latency.labels(route, message["status"]).observe(time.perf_counter() - started)
                policy = _POLICY.format(" 'unsafe-inline'" if route == "/docs" else "")  # as Swagger UI is started
                headers = {
                    "content-security-policy": policy,
                    "cache-control": "no-store",
                    "x-content-type-options": "nosniff",
                }
                message["headers"] = [*message["headers"], *((k.encode(), v.encode()) for k, v in headers.items())]
            await send(message)

        await self._app(scope, receive, sending)
