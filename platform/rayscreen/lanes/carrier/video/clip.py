"""One result for a whole video file, or for the time that a stream was watched."""

import logging
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rayscreen import cores
from rayscreen.detection.inference import PART
from rayscreen.errors import InputError, Outage, require
from rayscreen.io import images, progress
from rayscreen.io.rtsp import public_name
from rayscreen.io.streams import LiveStream
from rayscreen.io.video import Frame, Frames, read_frames
from rayscreen.lanes.carrier.video.masks import Masks
from rayscreen.lanes.carrier.video.monitor import Monitor, News
from rayscreen.lanes.carrier.video.recorder import Recorder
from rayscreen.lanes.carrier.video.scenery import Fixture
from rayscreen.screening.results import Event, Gap, Result, VideoResult

if TYPE_CHECKING:
    from rayscreen.lanes.carrier.screener import CarrierScreener

PATIENCE_S = 30.0  # for which `screen` tries to reconnect to a stream
LEAST_RATE, _RATE_OVER_S = 2.0, 5.0  # frames a second, under which a stream's sampling counts as slowed

_log = logging.getLogger(__name__)

type AlertListener = Callable[[str, Event], object]


class Pace:
    """Measures how often a stream is sampled, and whether a lack of cores is holding that under `LEAST_RATE`."""

    def __init__(self) -> None:
        self._samples, self._late_s = deque[float](), -math.inf
        self.rate, self.is_slowed = 0.0, False

    def update(self, item: object, monitor: Monitor) -> bool:
        """Take an item that the monitor has had, and return whether sampling has just become slowed."""
        was_slowed, start_s = self.is_slowed, monitor.time - _RATE_OVER_S
        if monitor.sampled_s > (self._samples[-1] if self._samples else start_s):
            self._samples.append(monitor.sampled_s)
        while self._samples and self._samples[0] < start_s:
            self._samples.popleft()
        if isinstance(item, Frame) and item.is_late and item.time - monitor.sampled_s > 1 / LEAST_RATE:
            self._late_s = item.time
        self.rate = len(self._samples) / min(max(monitor.time, 1), _RATE_OVER_S)
        self.is_slowed = self.rate < LEAST_RATE and self._late_s > start_s > 0
        return self.is_slowed and not was_slowed

    def warning(self) -> str:
        """Return the words that say so."""
        return f"sampling has slowed to {self.rate:.1f} frames a second, since the cores are short"


def screen_clip(
    screener: CarrierScreener,
    name: str,
    frames: Frames,
    masks: Masks,
    *,
    is_live: bool = False,
    pictures: str | None = None,
    on_alert: AlertListener | None = None,
) -> VideoResult:
    """Screen frames to their end. `pictures` is the start of the names of each event's files."""
    screener.networks(PART)  # A fault of the model is raised here, and not taken for one of the video.
    monitor, pace = Monitor(screener, masks, is_live), Pace()
    recorder = Recorder(pictures, masks) if pictures else None
    events, gaps = dict[int, Event](), list[Gap]()
    cause, frame, still = None, None, None

    def take(news: News) -> None:
        nonlocal still
        for item in news:
            if isinstance(item, Gap):
                gaps.append(item)
                if is_live:
                    progress.note(f"{name} {item}")
                continue
            if isinstance(item, Fixture):
                if is_live:
                    progress.note(f"{name} {item.reason}")
                continue
            events[item.number] = item.event
            if on_alert and not item.has_ended:
                on_alert(name, item.event)
            if recorder:
                recorder.take(item)
            if is_live and item.event is _strongest(tuple(events.values())):
                still = item.pixels

    with closing(frames):
        while True:
            cores.stop_if_abandoned()
            try:  # An error in writing pictures is not the video's fault, and so is not caught.
                if (item := next(frames, None)) is None:
                    break
                news = monitor.feed(item)
            except InputError as error:
                cause = error.within(name)
                break
            except Outage, ModuleNotFoundError:
                raise
            except Exception as error:
                _log.exception("A video could not be screened.")
                cause = f"could not be screened beyond {monitor.time:.1f} s: {type(error).__name__}"
                break
            if isinstance(item, Frame):
                frame = item
                if recorder:
                    recorder.add(frame, monitor)
            take(news)
            if is_live and pace.update(item, monitor):
                progress.note(f"{name}: {pace.warning()}.")
    take(monitor.finish())

    if is_live and cause:  # Its result may have to wait for other streams to end.
        progress.note(f"{name} is no longer watched, since it {cause}")
    if is_live and still is None and frame:
        still = masks.applied(frame.pixels)
    reason = cause or _summary(gaps) or (None if events else monitor.doubt())
    result = decided(
        screener,
        name,
        tuple(event for _, event in sorted(events.items())),
        reason,
        rejected=cause is not None and not monitor.frames_screened and not events,
        simulated_input=frame is not None and frame.simulated,
    )
    return VideoResult(
        **vars(result),
        duration_s=round(monitor.time, 3),
        gaps=tuple(gaps),
        frames_screened=monitor.frames_screened,
        masks=masks.regions,
        still=None if still is None else images.jpeg(still),
    )


def decided(
    screener: CarrierScreener, name: str, events: tuple[Event, ...], reason: str | None, **fields: Any
) -> Result:
    """Return the decision on some video. It leaves out the model's rates, which were measured on photos."""
    result = screener.result(name, events, reason, **fields)
    return replace(result, model=result.model and replace(result.model, pd=None, pfa=None))


class Watch:
    """A stream that is being screened on a thread of its own, for as long as this context lasts."""

    def __init__(
        self,
        screener: CarrierScreener,
        url: str,
        masks: Masks,
        duration_s: float | None,
        pictures: str | None,
        on_alert: AlertListener | None,
    ) -> None:
        require(duration_s is None or duration_s > 0, "--duration must be above 0")
        self._stream, self._pool = LiveStream(url, duration_s, PATIENCE_S), ThreadPoolExecutor(1)
        self._screen = partial(
            screen_clip, screener, public_name(url), masks=masks, is_live=True, pictures=pictures, on_alert=on_alert
        )
        self._prepare = partial(prepare, screener)
        self.is_interrupted = False

    def __enter__(self) -> Self:
        self._prepare()
        self._result = self._pool.submit(self._screen, self._stream.frames())
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        self._pool.shutdown()

    def stop(self) -> None:
        """End the watch now."""
        self._stream.stop()

    def result(self) -> VideoResult:
        """Wait for the watch to end. Ctrl-C ends it, and does not lose what it has found."""
        try:
            while wait([self._result], 0.25).not_done:
                pass
        except KeyboardInterrupt:
            self.is_interrupted = True
            self.stop()
        return self._result.result()


def prepare(screener: CarrierScreener) -> None:
    """Load all of a screener's networks, so that none has to be loaded while a stream runs."""
    for stage in screener.stages.values():
        for part in stage.parts:
            screener.networks(part)


def _summary(gaps: list[Gap]) -> str | None:
    """Return the longest gap in words, with a count of the others."""
    if not gaps:
        return None
    longest = max(gaps, key=lambda gap: gap.end_s - gap.start_s)
    return str(longest) + (f" (the longest of {len(gaps)} gaps)" if len(gaps) > 1 else "")


def _strongest(events: tuple[Event, ...]) -> Event | None:
    return max(events, key=lambda event: event.score, default=None)


def best_frame(source: str | bytes, result: VideoResult) -> tuple[np.ndarray, VideoResult]:
    """Return the frame of a result's strongest event, or else its first, and the result with that event alone.

    A file is read again for this, and a stream's result has the frame in it.
    """
    event = _strongest(result.events)
    result = replace(result, findings=(event,) if event else ())
    if result.still:
        return images.read_picture(result.still).pixels, result
    with closing(read_frames(source)) as frames:
        for frame in frames:
            if isinstance(frame, Frame) and frame.time >= (event.best_s - 0.001 if event else 0):
                return Masks(result.masks).applied(frame.pixels), result
    raise InputError("has changed since it was screened", result.input)
