"""The whole service but for Ray: its real routes, stages and records in one process, for tests and benchmarks.

As a program, it serves with the settings that its two arguments give: a port, and a config as JSON.
"""

import asyncio
import json
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import uvicorn

from rayscreen.service.config import ServiceConfig
from rayscreen.service.context import ServiceContext
from rayscreen.service.handler import RequestHandler
from rayscreen.service.ray_serve.server import Address
from rayscreen.service.routes import create_app
from rayscreen.service.stage import Done, StageWorker, stage_name
from support import ROOT, free_port

TOKEN = "secret"
RELEASED = ROOT / "tests/released/0.5.0"
MODELS = {lane: str(RELEASED / f"{lane}-model") for lane in ("body", "baggage", "carrier")}
# With those models, the bag and the photo alarm.
BAG, CLEAR_BAG, PHOTO, SCAN = (
    RELEASED / "inputs" / name for name in ("bag.jpg", "clear-bag.jpg", "photo.jpg", "a.npy")
)


def sent(value):
    return pickle.loads(pickle.dumps(value, protocol=5))


class Here:
    """The stages. `before` may hold, for a stage, a coroutine function to await first."""

    def __init__(self, workers):
        self.workers, self.before, self.down = workers, {}, set()

    async def run(self, stage, pickled_screener, item, use_all_cores):
        if stage in self.before:
            await self.before[stage]()
        return sent(Done(self.workers[stage].run(sent([(pickled_screener, item)]), use_all_cores)[0]))

    async def image_to_keep(self, stage, *arguments):
        return self.workers[stage].image_to_keep(*sent(arguments))

    async def replicas(self):
        return {stage: int(stage not in self.down) for stage in self.workers}


def workers_of(context: ServiceContext) -> dict[str, StageWorker]:
    return {
        stage_name(lane, stage): StageWorker(stage, context.pickled[lane])
        for lane, screener in context.lanes.items()
        for stage in screener.stages
    }


def _server(settings: dict, token: str) -> tuple[uvicorn.Server, Here]:
    context = ServiceContext.open(ServiceConfig().changed(settings), token)
    app = create_app(RequestHandler(context, stages := Here(workers_of(context))))
    return uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=1)), stages


def client_of(port: int, token: str = TOKEN) -> httpx.Client:
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=90, trust_env=False)


@contextmanager
def serving(folder: Path, port: int | None = None, token: str = TOKEN, **settings) -> Iterator[httpx.Client]:
    """Yield a client of a service with its records in `folder`. It has the bag lane, and any that `settings` name."""
    settings = {"baggage": MODELS["baggage"], "audit": str(folder / "audit.jsonl")} | settings
    (server, stages), port = _server(settings, token), port or free_port()
    (thread := threading.Thread(target=server.run, args=([Address(port=port).listen()],))).start()
    try:
        with client_of(port, token) as client:
            client.stages = stages
            yield client
    finally:
        server.should_exit = True
        thread.join()


if __name__ == "__main__":
    server, _ = _server(json.loads(sys.argv[2]), TOKEN)
    asyncio.run(server.serve([Address(port=int(sys.argv[1])).listen()]))
