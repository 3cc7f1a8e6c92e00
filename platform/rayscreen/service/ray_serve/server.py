"""The service's life under `rayscreen serve`: start, replace, stop."""

import asyncio
import ipaddress
import logging
import math
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from rayscreen.engine.ray import capacity, cluster
from rayscreen.errors import InputError, Outage, one_line, require
from rayscreen.io import progress
from rayscreen.service.config import Limits
from rayscreen.service.context import ServiceContext
from rayscreen.service.dispatch import Stages
from rayscreen.service.handler import RequestHandler
from rayscreen.service.routes import create_app

_POLL_S, _USUAL_START_S = 0.25, 60

# For a private cluster, whose processes inherit them. A user's own settings come first.
_SWITCHES = {
    "RAY_SERVE_LOG_TO_STDERR": "0",
    # Ray's own bookkeeping would take a tenth of two cores.
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.4",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "10000",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_memory_monitor_refresh_ms": "2000",
    # No replica blocks its event loop, so each needs only one.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    # The C library would hand every scan's buffers back to the kernel, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
}
FIRST_REQUEST_S = 10  # for the headers of a connection's first request
KEEP_ALIVE_S = 90  # for those of each later one; longer than a load balancer's usual minute


class TimedProtocol(HttpToolsProtocol):
    """An HTTP protocol that closes a connection if a request's headers are late, even if they are trickling in."""

    _timer: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Start the timer for the first request's headers."""
        super().connection_made(transport)
        self._timer = self.loop.call_later(FIRST_REQUEST_S, self._close_if_idle)

    def on_response_complete(self) -> None:
        """Restart the timer for the next request's headers."""
        super().on_response_complete()
        self._timer.cancel()
        self._timer = self.loop.call_later(KEEP_ALIVE_S, self._close_if_idle)

    def connection_lost(self, exc: Exception | None) -> None:
        """Cancel the timer."""
        self._timer.cancel()
        super().connection_lost(exc)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:  # a request under way has limits of its own
            self.transport.abort()


@dataclass(frozen=True)
class Address:
    """The host and port to listen on, with an optional TLS certificate and key."""

    host: str = "127.0.0.1"
    port: int = 8000
    tls_cert: str | None = None
    tls_key: str | None = None

    def __post_init__(self) -> None:
        require(0 < self.port < 2**16, "--port must be 1 to 65535")
        require(bool(self.tls_cert) == bool(self.tls_key), "give both --tls-cert and --tls-key, or neither")

    @property
    def url(self) -> str:
        """Return the service's base URL."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls_cert else 'http'}://{host}:{self.port}"

    @property
    def exposed(self) -> bool:
        """Return whether other machines could read the traffic, because it is neither encrypted nor on loopback."""
        try:
            return not (self.tls_cert or ipaddress.ip_address(self.host).is_loopback)
        except ValueError:
            return self.host != "localhost"

    def listen(self) -> socket.socket:
        """Return a socket that listens on this address."""
        try:
            family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
            return socket.create_server((self.host, self.port), family=family, backlog=2048)
        except OSError as error:
            raise InputError(f"cannot listen on {self.url}: {error.strerror or error}") from None

    def check(self) -> None:
        """Raise `InputError` if the address or the TLS files cannot be used. Call this before the slow start-up."""
        self.listen().close()
        if self.tls_cert:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.tls_cert, self.tls_key, password="")
            except OSError as error:
                raise InputError(f"--tls-cert and --tls-key are not a PEM certificate and its key: {error}") from None


def connection(limits: Limits) -> AbstractContextManager[None]:
    """Return a context that connects to the cluster in RAY_ADDRESS, or to a private one with room for the queue."""
    return cluster.connection(2 * limits.queued_bytes, _SWITCHES)


class Service:
    """A running service, whose ingress is this process and whose stages are Ray Serve applications.

    Behind Serve's own proxy a scan would be copied five more times, and a body would be read into memory before its
    token or its size had been checked.
    """

    def __init__(self, context: ServiceContext, address: Address) -> None:
        from ray import serve

        logging.getLogger("ray.serve").setLevel(logging.CRITICAL)
        self._port, self._applications = address.port, set[str]()
        self._has_gpus = capacity.total("GPU") > 0  # noted once, so that stages stay where they are
        self._server: uvicorn.Server | None = None
        try:
            serve.start(proxy_location="Disabled")
            stages = self._deploy(context)
            self._wait(context, lambda: False)
            self._handler = RequestHandler(context, stages)
            self._listen(address, context.config.limits)
        except BaseException as error:
            self.stop()
            if isinstance(error, TimeoutError):
                raise Outage(f"Ray Serve did not start; is this machine overloaded? {one_line(error)}") from None
            raise

    def replace(self, context: ServiceContext, interrupted: Callable[[], bool]) -> bool:
        """Put new models in the place of those being served, and return whether that was done before an interruption.

        Requests are answered meanwhile, each wholly by the earlier models or wholly by these.
        """
        stages = self._deploy(context)
        try:
            if not self._wait(context, interrupted):
                return False
        except InputError:
            # Roll back, or Serve would go on replacing lost replicas with ones that cannot start.
            self._deploy(self._handler.context)
            self._delete_unused()
            raise
        self._handler.replace(context, stages)
        self._delete_unused()
        return True

    def stop(self) -> None:
        """Answer the requests that have been admitted, and then shut the service down."""
        from ray import serve

        if self._server:
            self._server.should_exit = True
            # Idle TLS clients would be waited for too, for half a minute.
            while self._thread.is_alive():
                self._thread.join(0.5)
                self._server.force_exit = not self._server.server_state.tasks
        if cluster.is_joined():  # a private cluster just ends
            for name in self._applications:
                serve.delete(name)
            if not serve.status().applications:
                serve.shutdown()

    def _named(self, deployment: str) -> str:
        return f"rayscreen-{socket.gethostname()}-{self._port}-{deployment}"

    def _applications_of(self, context: ServiceContext) -> set[str]:
        from rayscreen.service.ray_serve.deployments import placement

        return set(map(self._named, placement(context, self._has_gpus)))

    def _deploy(self, context: ServiceContext) -> Stages:
        """Request the replicas for a context's stages, without waiting for them."""
        from ray import serve

        from rayscreen.service.ray_serve.deployments import Handles, bind_stages, placement

        stages = bind_stages(context, placed := placement(context, self._has_gpus))
        targets = [serve.RunTarget(app, name=self._named(stage), route_prefix=None) for stage, app in stages.items()]
        self._applications |= {target.name for target in targets}
        return Handles(dict(zip(stages, serve.run_many(targets, wait_for_applications_running=False))), placed)

    def _wait(self, context: ServiceContext, interrupted: Callable[[], bool]) -> bool:
        """Wait until a context's replicas run, and return whether they did so before an interruption."""
        from ray import serve

        scaling = context.config.scaling
        # The default shares leave room on a private cluster, so there a long wait only means a busy machine.
        may_lack_room = cluster.is_joined() or (scaling.cpus, scaling.gpus) != (None, None)
        overdue = time.monotonic() + (_USUAL_START_S if may_lack_room else math.inf)
        while not interrupted():
            known = serve.status().applications
            waiting = [known[name] for name in self._applications_of(context) if known[name].status != "RUNNING"]
            if not waiting:
                return True
            if failed := [application for application in waiting if application.status == "DEPLOY_FAILED"]:
                causes = [deployment.message for deployment in failed[0].deployments.values()]
                raise InputError(f"a stage could not start: {one_line(' '.join([failed[0].message, *causes]))}")
            if time.monotonic() > overdue:
                progress.note("Still waiting for new replicas. Do scaling.cpus and scaling.gpus leave room for them?")
                overdue = math.inf
            time.sleep(_POLL_S)
        return False

    def _delete_unused(self) -> None:
        from ray import serve

        for name in self._applications - self._applications_of(self._handler.context):
            serve.delete(name)
            self._applications.remove(name)

    def _listen(self, address: Address, limits: Limits) -> None:
        config = uvicorn.Config(
            app := create_app(self._handler),
            ssl_certfile=address.tls_cert,
            ssl_keyfile=address.tls_key,
            log_level="error",
            ws="none",
            lifespan="off",
            http=TimedProtocol,
            timeout_keep_alive=KEEP_ALIVE_S,
            timeout_graceful_shutdown=math.ceil(limits.upload_s + limits.screening_s),
        )
        sockets, server = [address.listen()], uvicorn.Server(config)

        async def serve() -> None:
            async with app.router.lifespan_context(app):  # Uvicorn would not end it after a forced exit.
                await server.serve(sockets)

        self._server, factory = server, config.get_loop_factory()
        self._thread = threading.Thread(target=lambda: asyncio.run(serve(), loop_factory=factory), daemon=True)
        self._thread.start()
