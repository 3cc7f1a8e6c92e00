"""Watched cameras, whose alerts and long gaps become cases, and whose events and gaps are logged as they end.

Each camera is screened on threads of the ingress. Sending its frames to a replica would cost about as much as
screening them, and its tracks would have to follow them there.
"""

import asyncio
import hashlib
import logging
import threading
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from rayscreen.errors import Failure, InputError, printable, require
from rayscreen.io import images, rtsp
from rayscreen.io.streams import LiveStream
from rayscreen.io.video import Frame, Missing
from rayscreen.lanes.carrier.screener import CarrierScreener
from rayscreen.lanes.carrier.video.clip import Pace, decided, prepare
from rayscreen.lanes.carrier.video.masks import Masks
from rayscreen.lanes.carrier.video.monitor import Monitor, News, Report
from rayscreen.lanes.carrier.video.scenery import Fixture
from rayscreen.screening.results import Event, Gap
from rayscreen.service import audit
from rayscreen.service.audit import Origin, Record, Screened
from rayscreen.service.review.store import ReviewStore

CAMERA_LANE = "carrier"
CASE_AFTER_S = 5.0  # A gap that lasts so long opens a case, unless the camera's last such case is still open.
_RETRY_S, _RESTART_S = 1.0, 5.0
_MOST_UNLOGGED, _LONGEST_NAME = 200, 64

_log = logging.getLogger(__name__)

State = Literal["starting", "screening", "not screened"]
type Log = Callable[[Record, bytes | None], Awaitable[bool]]  # tries to write an entry, with any image


@dataclass(frozen=True)
class Camera:
    """A named stream, with the regions of it to leave out."""

    name: str
    address: str = field(repr=False)
    masks: Masks


@dataclass(frozen=True)
class CameraStatus:
    """How well a camera is being screened now."""

    name: str
    state: State
    reason: str | None = None  # why it is not screened
    frames_per_s: float = 0.0  # that were sampled in the last five seconds
    slowed: bool = False  # whether a lack of cores holds that under two
    alerts: int = 0  # This and the next count from the start of the service, or from its last update.
    unscreened_s: float = 0.0


def cameras_of(given: Sequence[str], masks: Sequence[str], is_served: bool) -> list[Camera]:
    """Return the cameras that `NAME=URL` settings name, with their `NAME=REGION` masks. No error quotes a URL."""
    require(is_served or not given, "--camera needs a model for the carrier lane, which --carrier names")
    urls, regions = dict[str, str](), dict[str, list[str]]()
    for setting in given:
        name, _, url = (part.strip() for part in setting.partition("="))
        is_name = 0 < len(name) <= _LONGEST_NAME and name.isprintable() and "://" not in name
        require(is_name and rtsp.is_stream(url), "--camera takes NAME=URL, such as door=rtsp://HOST/PATH")
        require(name not in urls, f"--camera names {name} twice")
        urls[name], regions[name] = rtsp.address(url), []
    for setting in masks:
        name, _, region = (part.strip() for part in setting.partition("="))
        require(name in urls, "--mask takes NAME=X1,Y1,X2,Y2, with the name of a --camera")
        regions[name].append(region)
    return [Camera(name, url, Masks.parse(regions[name])) for name, url in urls.items()]


class CameraWatcher:
    """Screens one camera on a thread, and logs what it finds from the event loop."""

    def __init__(self, camera: Camera, screener: CarrierScreener, store: ReviewStore, log: Log) -> None:
        self._camera, self._screener, self._store, self._log = camera, screener, store, log
        self._unlogged = deque[tuple[Record, bytes | None]]()
        self._stopped, self._stream = threading.Event(), LiveStream(camera.address)
        self._gap_case: str | None = None  # the id of the last case that a gap opened
        self._alerts, self._unscreened_s = 0, 0.0
        self.status = CameraStatus(camera.name, "starting")

    async def run(self) -> None:
        """Watch until cancelled, and then log the ends of the events that were under way."""
        loop, posted = asyncio.get_running_loop(), asyncio.Event()
        self._wake = lambda: loop.call_soon_threadsafe(posted.set)
        (thread := threading.Thread(target=self._watch, daemon=True)).start()
        try:
            while True:
                await posted.wait()
                posted.clear()
                while not await self._flushed():
                    await asyncio.sleep(_RETRY_S)
        finally:
            self._stopped.set()
            self._stream.stop()
            await asyncio.to_thread(thread.join)
            await self._flushed()

    async def _flushed(self) -> bool:
        while self._unlogged:
            if not await self._log(*self._unlogged[0]):
                return False
            self._unlogged.popleft()
        return True

    def _post(self, entry: Record, image: bytes | None = None) -> str:
        if len(self._unlogged) < _MOST_UNLOGGED:
            self._unlogged.append((entry, image))
            self._wake()
        else:
            _log.error("The audit log cannot be written, so this is lost: %s", audit.encoded(entry))
        return entry["request_id"]

    def _watch(self) -> None:
        """Screen the stream until stopped. After any error, say so in a case and start again."""
        began = _now()
        if unproven := self._screener.result(self._camera.name).reason:
            self._open_case(began, reason=unproven)
        while not self._stopped.is_set():
            try:
                self._screen_stream()
            except Exception as error:
                cause = error.with_flags if isinstance(error, Failure) else type(error).__name__
                _log.error("The camera %s could not be screened: %s", printable(self._camera.name), cause)
                reason, start = cause if isinstance(error, InputError) else f"could not be screened ({cause})", _now()
                self.status = self._status("not screened", reason)
                self._open_gap_case(start, reason)
                self._stopped.wait(_RESTART_S)
                self._log_gap(start, _now(), reason, self._gap_case)
                self._stream = LiveStream(self._camera.address)
        self._post(audit.span_record(None, self._camera.name, began, _now()))

    def _screen_stream(self) -> None:
        prepare(self._screener)
        monitor, pace = Monitor(self._screener, self._camera.masks, is_live=True), Pace()
        cases, gap_case = dict[int, str](), None  # of the events under way, by their numbers; and of the gap

        def take(news: News) -> None:
            nonlocal gap_case
            for item in news:
                if isinstance(item, Gap):
                    self._log_gap(self._at(item.start_s), self._at(item.end_s), item.reason, gap_case)
                    gap_case = None
                elif isinstance(item, Fixture):
                    image = images.jpeg(self._camera.masks.applied(item.best.pixels))
                    self._open_case(self._at(item.first_s), reason=item.reason, image=image)
                elif item.has_ended:
                    start, end = self._at(item.event.start_s), self._at(item.event.end_s)
                    case, name = cases.pop(item.number), self._camera.name
                    self._post(audit.span_record(case, name, start, end, finding=vars(item.event)))
                else:
                    cases[item.number] = self._alert(item)

        with closing(frames := self._stream.frames()):
            try:
                for item in frames:
                    take(monitor.feed(item))
                    gap = monitor.coverage.gap_at(monitor.time)
                    if gap and not gap_case and gap.end_s - gap.start_s >= CASE_AFTER_S:
                        gap_case = self._open_gap_case(self._at(gap.start_s), gap.reason)
                    self._show(item, monitor, pace, gap)
            finally:
                take(monitor.finish())

    def _show(self, item: Frame | Missing, monitor: Monitor, pace: Pace, gap: Gap | None) -> None:
        if pace.update(item, monitor):
            _log.warning("The camera %s: %s.", printable(self._camera.name), pace.warning())
        state: State = "not screened" if gap else "screening" if monitor.frames_screened else "starting"
        self.status = self._status(state, gap.reason if gap else None, pace, gap.end_s - gap.start_s if gap else 0)

    def _status(self, state: State, reason: str | None, pace: Pace | None = None, gap_s: float = 0) -> CameraStatus:
        rate, is_slowed = (round(pace.rate, 1), pace.is_slowed) if pace else (0.0, False)
        unscreened_s = round(self._unscreened_s + gap_s, 1)
        return CameraStatus(self._camera.name, state, reason, rate, is_slowed, self._alerts, unscreened_s)

    def _at(self, time_s: float) -> datetime:
        """Return a time of the stream by the wall clock, which may have been set since the stream began."""
        return _now() - timedelta(seconds=self._stream.elapsed_s() - time_s)

    def _alert(self, report: Report) -> str:
        self._alerts += 1
        return self._open_case(self._at(report.event.start_s), report.event, image=images.jpeg(report.pixels))

    def _open_gap_case(self, start: datetime, reason: str) -> str:
        """Return the id of the case for a gap, which is the camera's last one if nobody has resolved that yet."""
        with suppress(Failure):  # A damaged store must not end the watch.
            if self._gap_case and (case := self._store.case(self._gap_case)) and case.state != "open":
                self._gap_case = None
        if self._gap_case is None:
            self._gap_case = self._open_case(start, reason=f"{audit.CAMERA_GAP} {reason}")
        return self._gap_case

    def _open_case(
        self, start: datetime, event: Event | None = None, reason: str | None = None, image: bytes | None = None
    ) -> str:
        name, result = self._camera.name, decided(self._screener, "", (event,) if event else (), reason)
        origin = Origin(f"{name} {start.isoformat(timespec='seconds')}", name, None, audit.key_of(uuid.uuid4().hex))
        part = Screened(result, hashlib.sha256(image or b"").hexdigest(), len(image or b""))
        entry = audit.decision_record(origin, result.decision, [f"{CAMERA_LANE}: {event or reason}"], [part])
        return self._post(entry | {"camera": True}, image)

    def _log_gap(self, start: datetime, end: datetime, reason: str, case: str | None) -> None:
        self._unscreened_s += (end - start).total_seconds()
        self._post(audit.span_record(case, self._camera.name, start, end, reason=reason))


def _now() -> datetime:
    return datetime.now(UTC)
