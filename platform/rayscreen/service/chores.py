"""What a service does between requests: it watches folders and cameras, and removes images that may not be kept."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import cast

from rayscreen import cores
from rayscreen.lanes.carrier.screener import CarrierScreener
from rayscreen.service.cameras import CAMERA_LANE, CameraStatus, CameraWatcher
from rayscreen.service.context import ServiceContext
from rayscreen.service.handler import RequestHandler
from rayscreen.service.watch import Watcher

_CHECK_S, _SWEEP_S = 0.5, 600

_log = logging.getLogger(__name__)


class Chores:
    """The background tasks of whichever deployment a handler is serving."""

    def __init__(self, handler: RequestHandler) -> None:
        self._handler, self._watchers = handler, list[Watcher]()
        self._cameras = list[CameraWatcher]()

    def cameras(self) -> list[CameraStatus]:
        """Return how each camera is being screened."""
        return [watcher.status for watcher in self._cameras]

    def faults(self) -> list[str]:
        """Return a line for each folder that cannot be watched. Anyone may ask, so it names no path."""
        return [f"a {watcher.folder.lane} folder cannot be watched" for watcher in self._watchers if watcher.is_failing]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Do the chores for as long as this context lasts."""
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _run(self) -> None:
        while True:
            context = self._handler.context
            most_bytes, screen = context.config.limits.request_bytes, self._handler.screen_arrival
            self._watchers = [Watcher(folder, context.store, most_bytes, screen) for folder in context.watched]
            screener, log = cast(CarrierScreener, context.lanes.get(CAMERA_LANE)), self._handler.log_from_camera
            self._cameras = [CameraWatcher(camera, screener, context.store, log) for camera in context.cameras]
            with cores.shared(len(self._cameras)) if self._cameras else nullcontext():
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(watcher.run()) for watcher in self._watchers]
                    tasks += [group.create_task(watcher.run()) for watcher in self._cameras]
                    await self._sweep_until_replaced(context)
                    for task in tasks:
                        task.cancel()

    async def _sweep_until_replaced(self, context: ServiceContext) -> None:
        due, period = 0.0, min(_SWEEP_S, 24 * 3600 * context.config.retention_days / 10 or _SWEEP_S)
        while self._handler.context is context:
            if time.monotonic() >= due:
                try:
                    await asyncio.to_thread(context.store.remove_expired_images)
                except Exception as error:  # The watchers must go on, and the next sweep may succeed.
                    _log.error("Expired images could not be removed: %s", error)
                due = time.monotonic() + period
            await asyncio.sleep(_CHECK_S)
