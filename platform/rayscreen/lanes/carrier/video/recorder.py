"""What `--pictures` writes for a video: each event's best frame, and a short clip around its alert."""

import re
from collections import deque
from dataclasses import replace

import numpy as np

from rayscreen.detection.pictures import draw_findings
from rayscreen.detection.views import View
from rayscreen.io import images, video
from rayscreen.io.images import FINDINGS
from rayscreen.lanes.carrier.video.masks import Masks
from rayscreen.lanes.carrier.video.monitor import Monitor, Report

BEFORE_S, AFTER_S = 2.0, 4.0  # the alert
_RATE, _LONGEST_SIDE = 10, 640
_OWN_NAME = re.compile(r"(.*)\.event\d+\.screened\.(jpg|mp4)", re.DOTALL)


def stem_of(name: str) -> str | None:
    """Return the stem of the video that a file of this name would be written for, if it is such a name."""
    return match[1] if (match := _OWN_NAME.fullmatch(name)) else None


def is_recorded(url: str) -> bool:
    """Return whether a file is a picture or a clip that rayscreen drew findings on."""
    return (video if url.endswith(video.FINDINGS_SUFFIX) else images).has_comment(url, FINDINGS)


class Recorder:
    """Keeps the last few seconds of a video in small frames, and writes the files of each event."""

    def __init__(self, prefix: str, masks: Masks) -> None:
        self._prefix, self._masks = prefix, masks
        self._recent = deque[tuple[float, np.ndarray]]()
        self._alerts: dict[int, float] = {}  # the times of those whose clips are not written yet

    def add(self, frame: video.Frame, monitor: Monitor) -> None:
        """Take a frame that the monitor has had, and draw on it the events that are in view."""
        for number, alert_s in list(self._alerts.items()):
            if frame.time > alert_s + AFTER_S:
                self._write_clip(number)
        if frame.is_late or (self._recent and frame.time - self._recent[-1][0] < 0.8 / _RATE):
            return
        pixels = self._masks.applied(frame.pixels)
        view = View.of(pixels, 255, min(_LONGEST_SIDE / max(pixels.shape), 1))

        def scaled(box: tuple[float, ...]) -> tuple[float, ...]:
            return tuple(view.inward(np.array(box)).tolist())

        events = [
            replace(event, box=scaled(event.box), person_box=event.person_box and scaled(event.person_box))
            for event in monitor.in_view()
        ]
        self._recent.append((frame.time, draw_findings(view.pixels, events) if events else view.pixels))
        while self._recent[0][0] < min([frame.time, *self._alerts.values()]) - BEFORE_S:
            self._recent.popleft()

    def take(self, report: Report) -> None:
        """Write an event's best frame so far. Its clip is written once the seconds after the alert have passed."""
        picture = draw_findings(report.pixels, [report.event])
        images.write_image(f"{self._prefix}.event{report.number}{images.FINDINGS_SUFFIX}", picture, FINDINGS)
        if not report.has_ended:
            self._alerts[report.number] = report.event.alert_s
        elif report.number in self._alerts:
            self._write_clip(report.number)

    def _write_clip(self, number: int) -> None:
        start_s = self._alerts.pop(number) - BEFORE_S
        frames = [(time, pixels) for time, pixels in self._recent if time >= start_s] or list(self._recent)
        video.write_video(f"{self._prefix}.event{number}{video.FINDINGS_SUFFIX}", frames, _RATE, FINDINGS)
