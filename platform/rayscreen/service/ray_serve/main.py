"""`serve`: screening over HTTP, until it is told to stop."""

import queue
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from rayscreen.errors import Failure, printable
from rayscreen.service.config import ServiceConfig
from rayscreen.service.context import ServiceContext, find_token
from rayscreen.service.ray_serve.server import Address, Service, connection
from rayscreen.service.tokens import new_token


@dataclass(frozen=True)
class Serving:
    """Where a service is, and what it serves."""

    url: str
    models: dict[str, str]  # ids by lane
    audit: str
    token: str | None  # if it was made for this run, so that the user has no other way to know it

    def lines(self) -> list[str]:
        """Return the lines that tell the user where the service is and what it serves."""
        lines = [f"Serving {', '.join(self.models.values())} at {self.url}. Decisions are logged in {self.audit}."]
        return lines + ([f"Token: {self.token}", f"Console: {self.url}/#token={self.token}"] if self.token else [])


def _warn(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def _next_signal(signals: queue.SimpleQueue[int]) -> int:
    """Wait for a signal, in short spells.

    The kernel may hand a signal to any thread, and Python then runs its handler only when the main thread next wakes.
    """
    while True:
        with suppress(queue.Empty):
            return signals.get(timeout=0.25)


def serve(
    settings: Mapping[str, Any], config_file: str | None, address: Address, on_ready: Callable[[Serving], object] | None
) -> None:
    """Serve until told to stop. SIGHUP reads the config file and the models again, and changes over to them."""
    spare, ready = new_token(), on_ready or (lambda serving: _warn(*serving.lines()))

    def read() -> tuple[ServiceContext, Serving]:
        config = ServiceConfig.read(config_file, settings)
        token = find_token(config)
        context = ServiceContext.open(config, token or spare)
        models = {lane: screener.model.card.id for lane, screener in context.lanes.items()}
        return context, Serving(address.url, models, context.audit.url, None if token else spare)

    context, serving = read()
    address.check()
    signals = queue.SimpleQueue[int]()
    with ExitStack() as stack:

        def catch(number: signal.Signals) -> None:
            stack.callback(signal.signal, number, signal.signal(number, lambda number, _: signals.put(number)))

        catch(signal.SIGHUP)
        stack.enter_context(connection(context.config.limits))
        service = Service(context, address)
        stack.callback(service.stop)
        for number in (signal.SIGINT, signal.SIGTERM):
            catch(number)  # Ray has set its own handlers by now. They return before the stop, which they can cut short.
        if address.exposed:
            _warn("The token and the scans cross the network unencrypted. Give --tls-cert and --tls-key.")
        ready(serving)
        while _next_signal(signals) == signal.SIGHUP:
            try:
                context, serving = read()
                if service.replace(context, interrupted=lambda: not signals.empty()):  # a later signal comes first
                    ready(serving)
            except Exception as error:  # whatever is wrong with the new models, the checkpoint keeps those that work
                cause = error.with_flags if isinstance(error, Failure) else repr(error)
                _warn(f"error: {cause}. The earlier models are still served.")
