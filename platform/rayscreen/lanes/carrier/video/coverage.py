"""Which of a video's time has been screened: whether its picture changes, and the gaps between usable frames."""

from collections import Counter, deque

import cv2
import numpy as np

from rayscreen.io.streams import SILENT
from rayscreen.io.video import TRUNCATED
from rayscreen.screening.results import Gap

FROZEN = "is frozen; does the camera or the recorder repeat one picture?"
OVERLOADED = "came faster than the cores could screen it"

LONGEST_FAULT_S = 1.0  # between two usable frames, beyond which the time between them is a gap
_LONGEST_BY_REASON_S = {FROZEN: 2.0, SILENT: 1.5, OVERLOADED: 1.5, TRUNCATED: 0.0}

CELL = 5  # pixels along the side of a thumbnail's pixel
# In grey levels of a thumbnail. A live camera's noise exceeds the first, and an encoder's rounding seldom does.
_ROUNDING, _NOISE = 2, 10
_REMEMBERED = 8  # thumbnails, since an encoder may alternate between versions of one frozen picture


class Changes:
    """Compares sampled frames with earlier ones, to tell a frozen picture, and one that need not be examined again."""

    def __init__(self) -> None:
        self._recent, self._examined = deque[np.ndarray](maxlen=_REMEMBERED), np.zeros((0, 0), np.uint8)
        self.pictures = 0  # how many different ones there have been
        self.is_still = True  # Nothing has ever moved.

    def add(self, pixels: np.ndarray) -> bool:
        """Take the next frame, and return whether it is a new picture, if only by its noise."""
        rows, columns = (max(side // CELL, 1) for side in pixels.shape[:2])
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[: rows * CELL, : columns * CELL]
        thumbnail = cv2.resize(grey, (columns, rows), interpolation=cv2.INTER_AREA)
        if is_new := all(_differs(thumbnail, earlier, _ROUNDING) for earlier in reversed(self._recent)):
            self.pictures += 1
        self._recent.append(thumbnail)
        return is_new

    @property
    def thumbnail(self) -> np.ndarray:
        """Return the latest frame in grey, with a pixel for each cell."""
        return self._recent[-1]

    @property
    def has_moved(self) -> bool:
        """Return whether anything in the latest frame differs from the last one that was examined."""
        return _differs(self._recent[-1], self._examined, _NOISE)

    def mark_examined(self) -> None:
        """Note that the detector has seen the latest frame."""
        self.is_still = self.is_still and not (self._examined.size and self.has_moved)
        self._examined = self._recent[-1]


def _differs(thumbnail: np.ndarray, other: np.ndarray, levels: int) -> bool:
    return thumbnail.shape != other.shape or cv2.norm(thumbnail, other, cv2.NORM_INF) > levels


class Coverage:
    """Finds the gaps between usable frames. A gap gets the reason that held for most of its time."""

    def __init__(self) -> None:
        self.usable_s = self._accounted_s = 0.0  # the times of the last usable frame, and of the last of any kind
        self._reasons = Counter[str]()  # in seconds

    def miss(self, time: float, reason: str) -> None:
        """Note that there was nothing usable up to this time, and why."""
        self._reasons[reason] += time - self._accounted_s  # type: ignore[assignment]
        self._accounted_s = time

    def gap_at(self, time: float) -> Gap | None:
        """Return the gap that reaches up to this time, if the last usable frame is that long ago."""
        ((reason, _),) = self._reasons.most_common(1) or [(SILENT, 0)]
        if time - self.usable_s <= _LONGEST_BY_REASON_S.get(reason, LONGEST_FAULT_S):
            return None
        return Gap(round(self.usable_s, 3), round(time, 3), reason)

    def cover(self, time: float) -> Gap | None:
        """Note a usable frame, and return the gap that it ends, if there is one."""
        gap = self.gap_at(time)
        self.usable_s = self._accounted_s = time
        self._reasons.clear()
        return gap

    @property
    def last_reason(self) -> str | None:
        """Return the main reason why there has been no usable frame since the last one, if any was noted."""
        return self._reasons.most_common(1)[0][0] if self._reasons else None
