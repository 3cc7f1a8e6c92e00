"""What a stage's replica does: run one stage of whichever Screener an item comes with."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rayscreen.detection.pictures import preview
from rayscreen.io.errors import InputError
from rayscreen.io.images import read_picture
from rayscreen.screener import Screener

_log = logging.getLogger("ray.serve")


@dataclass(frozen=True)
class Served:
    screener: Screener  # it has loaded nothing, so it is cheap to send
    key: str  # of its model and options


@dataclass(frozen=True)
class Failed:
    cause: str


def stage_name(lane: str, stage: str) -> str:
    return f"{lane}-{stage}"


class StageWorker:
    """During an update, old and new replicas serve side by side. So each item brings its own Screener, and
    no scan is segmented by one model and classified by another."""

    def __init__(self, stage: str, served: Served, device: str | None = None) -> None:
        self._stage, self._device = stage, device
        self._loaded: dict[str, Screener] = {}
        self.busy_since: float | None = None
        self._prepared(served)

    def run(self, items: Sequence[tuple[Served, Any]]) -> list[Any]:
        """An item that raises is `Failed`, and the rest of its batch is not."""
        self.busy_since = time.monotonic()
        try:
            groups = [list(group) for _, group in groupby(items, lambda item: item[0].key)]
            return [done for group in groups for done in self._run(group[0][0], [item for _, item in group])]
        finally:
            self.busy_since = None

    def _run(self, served: Served, items: list[Any]) -> Sequence[Any]:
        try:
            return self._prepared(served).stages[self._stage].run(items)
        except Exception as error:
            if len(items) > 1:
                return [done for item in items for done in self._run(served, [item])]
            _log.exception("the stage %s failed", self._stage)
            return [Failed(str(error) if isinstance(error, InputError) else type(error).__name__)]

    def _prepared(self, served: Served) -> Screener:
        if served.key not in self._loaded:
            served.screener.prepare(self._stage, self._device)
            self._loaded[served.key] = served.screener
        return self._loaded[served.key]


def previewed(data: bytes, max_pixels: int) -> dict[str, Any] | Failed:
    try:
        return preview(read_picture(data, max_pixels).pixels)
    except InputError as error:
        return Failed(str(error))
