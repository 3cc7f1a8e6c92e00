"""What a replica does: run some stages of whichever Screener an item comes with."""

import hashlib
import logging
import pickle
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, SupportsIndex

from rayscreen import cores
from rayscreen.detection.screener import DetectionScreener
from rayscreen.errors import Failure
from rayscreen.io.images import read_picture, without_metadata
from rayscreen.screening.results import Result
from rayscreen.screening.screener import Failed, Provisional, Screener

_log = logging.getLogger("ray.serve")
_REPLACED = Failed("its lane is no longer served")  # An update to the GPUs' replicas has overtaken the request.


@dataclass(frozen=True)
class Chunks:
    """A file in the pieces that it arrived in. Ray copies such buffers straight into its store, and not out again."""

    pieces: Sequence[Any]

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[type, tuple[Any, ...]]:
        return Chunks, ([pickle.PickleBuffer(piece) for piece in self.pieces],)

    def __len__(self) -> int:
        return sum(map(len, self.pieces))

    def __bytes__(self) -> bytes:
        return b"".join(self.pieces)

    def sha256(self) -> str:
        """Return the file's SHA-256 in hexadecimal."""
        digest = hashlib.sha256()
        for piece in self.pieces:
            digest.update(piece)
        return digest.hexdigest()


def stage_name(lane: str, stage: str) -> str:
    """Return the name of a lane's stage in Ray Serve and in the metrics."""
    return f"{lane}-{stage}"


class StageWorker:
    """Runs one stage on batches of items, each of which comes with its own pickled Screener.

    During an update, old and new replicas serve side by side. Sending the Screener with the item ensures that no scan
    is segmented by one model and classified by another.
    """

    def __init__(self, stage: str, pickled_screener: bytes, device: str | None = None) -> None:
        self._stage, self._device = stage, device
        self._loaded: dict[bytes, Screener] = {}
        self._prepared(pickled_screener)

    def run(self, items: Sequence[tuple[bytes, Any]], use_all_cores: bool = False) -> list[Any]:
        """Return the stage's output for each (pickled screener, item). An error makes only its own item `Failed`.

        `use_all_cores` says that the service has nothing else to do, so that the work may take idle cores.
        """
        self._use_all_cores = use_all_cores
        groups = [list(group) for _, group in groupby(items, lambda item: item[0])]
        return [done for group in groups for done in self._run(group[0][0], [item for _, item in group])]

    def image_to_keep(self, pickled_screener: bytes, data: Chunks, result: Result) -> bytes | None:
        """Return the pixels of an image that gave this result as a file, or None if they could be a body scan's."""
        screener = self._prepared(pickled_screener)
        assert isinstance(screener, DetectionScreener)
        picture = read_picture(whole := bytes(data), screener.max_pixels)
        return without_metadata(whole, picture) if screener.may_show(picture.pixels, result) else None

    def _run(self, pickled_screener: bytes, items: list[Any]) -> Sequence[Any]:
        try:
            screener = self._prepared(pickled_screener)
        except Exception as error:
            _log.exception("The %s stage could not load its model.", self._stage)
            return [Failed(error.with_flags if isinstance(error, Failure) else type(error).__name__)] * len(items)
        screener.map = partial(cores.spread, cores=cores.usable() if self._use_all_cores else 1)
        return screener.run_stage(self._stage, [bytes(item) if isinstance(item, Chunks) else item for item in items])

    def _prepared(self, pickled_screener: bytes) -> Screener:
        if pickled_screener not in self._loaded:
            screener = pickle.loads(pickled_screener)
            screener.prepare(self._stage, self._device)
            self._loaded[pickled_screener] = screener
        return self._loaded[pickled_screener]


@dataclass
class Done:
    """What a replica made of an item."""

    output: Any
    batch: int = 1  # how many items it took together
    further_s: dict[str, float] = field(default_factory=dict)  # the time of each later stage that it ran too


class Host:
    """The stages that share a replica. An item goes on through them, and so is sent and queued only once.

    An alarm that a later stage would add to goes back first, so that it stands if the replica is lost.
    """

    def __init__(self, stages: Mapping[str, Sequence[str]], pickled: Mapping[str, bytes], device: str | None) -> None:
        """Take each lane's stages in their order, and its pickled screener."""
        self._lanes = [[stage_name(lane, stage) for stage in own] for lane, own in stages.items()]
        self.workers = {
            stage_name(lane, stage): StageWorker(stage, pickled[lane], device)
            for lane, own in stages.items()
            for stage in own
        }
        self.busy_since: float | None = None

    def run(self, calls: Sequence[tuple[str, bytes, Any]], use_all_cores: bool = False) -> list[Done]:
        """Return what came of each (stage, pickled screener, item)."""
        self.busy_since, done = (
            time.monotonic(),
            [Done(item if stage in self.workers else _REPLACED, len(calls)) for stage, _, item in calls],
        )
        try:
            for lane in self._lanes:
                carried: list[int] = []
                for stage in lane:
                    batch, started = (
                        carried + [at for at, call in enumerate(calls) if call[0] == stage],
                        time.monotonic(),
                    )
                    outputs = self.workers[stage].run([(calls[at][1], done[at].output) for at in batch], use_all_cores)
                    for at, output in zip(batch, outputs, strict=True):
                        done[at].output = output
                    for at in carried:
                        done[at].further_s[stage] = time.monotonic() - started
                    carried = [at for at in batch if not isinstance(done[at].output, Result | Provisional | Failed)]
            return done
        finally:
            self.busy_since = None
