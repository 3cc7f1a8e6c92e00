"""Live RTSP streams as frames, with reconnection and without a backlog.

One thread receives packets and stamps them with their time of arrival, which costs almost nothing. The reader decodes
them when it gets to them. If it falls behind, all before the latest keyframe is dropped without being decoded.
"""

import math
import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

from rayscreen.errors import InputError
from rayscreen.io import rtsp
from rayscreen.io.video import Decoder, Frame, Frames, Missing, video_tracks

if TYPE_CHECKING:
    from av import Packet

DOWN, SILENT = "is not connected", "has no frames"

_TIMEOUT_S = (10.0, 5.0)  # to connect, and then for each packet
_RETRY_S, _REFUSED_RETRY_S = 1.0, 30.0  # A camera may lock an account whose password keeps being wrong.
_TICK_S = 0.25
_MOST_BEHIND_S, _MOST_WAITING_S = 1.0, 10.0  # by when packets are dropped at a keyframe, and without one
_FIRST_FRAME_S = 15.0  # for which a new stream may await a keyframe before that counts as time not screened
_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video", "analyzeduration": "200000", "fpsprobesize": "0"}


class _Arrival(NamedTuple):
    time: float
    packet: Packet[Any]
    decoder: Decoder


class LiveStream:
    """A camera's stream, which is read until `stop` is called or a limit is reached."""

    def __init__(self, url: str, duration_s: float | None = None, patience_s: float | None = None) -> None:
        """Prepare to read for `duration_s`. With `patience_s`, give up after so long without a frame."""
        self._url, self._duration_s, self._patience_s = url, duration_s, patience_s
        self._waiting, self._changed, self._stopped = deque[_Arrival](), threading.Condition(), threading.Event()
        self._fault: str | None = None  # why there is no connection
        self._zero: float | None = None

    def stop(self) -> None:
        """Make `frames` end. Any thread may call this."""
        self._stopped.set()

    def elapsed_s(self) -> float:
        """Return the present time, on the clock of the frames."""
        return 0.0 if self._zero is None else time.monotonic() - self._zero

    def frames(self) -> Frames:
        """Yield each frame as it is decoded, and a `Missing` four times a second while there is none.

        Time starts at the first of them. With a limit of patience, a first connection that fails raises `InputError`.
        """
        threading.Thread(target=self._receive, args=[rtsp.address(self._url)], daemon=True).start()
        heard = time.monotonic()
        try:
            while not self._stopped.is_set():
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting, _TICK_S)
                    arrivals, self._waiting = self._waiting, deque()
                for arrival in arrivals:
                    for frame, fault in arrival.decoder.decode(arrival.packet):
                        self._zero, heard = self._zero or arrival.time, arrival.time
                        is_late = arrival is not arrivals[-1]
                        yield Frame(heard - self._zero, 0.0, frame, arrival.decoder.display, fault, is_late)
                now = arrivals[-1].time if arrivals else time.monotonic()
                if self._zero is None and (self._fault or now - heard > _FIRST_FRAME_S):
                    if self._patience_s is not None:
                        raise InputError(self._fault or SILENT)
                    self._zero = now
                if self._zero is None:
                    continue
                if now - heard >= _TICK_S:
                    yield Missing(now - self._zero, self._fault or SILENT)
                if now - self._zero >= (self._duration_s or math.inf) or now - heard > (self._patience_s or math.inf):
                    return
        finally:
            self.stop()

    def _receive(self, address: str) -> None:
        """Connect again and again until stopped. FFmpeg's own messages are never kept, since they quote the URL."""
        import av

        while not self._stopped.is_set():
            pause, cause = _RETRY_S, "the camera ended the stream"
            try:
                self._receive_once(address)
            except av.HTTPUnauthorizedError, av.HTTPForbiddenError:
                pause, cause = _REFUSED_RETRY_S, "the camera refused the user name or the password"
            except av.HTTPNotFoundError:
                cause = "the camera has no stream at this path"
            except av.ExitError, TimeoutError:
                cause = "the camera does not answer"
            except av.FFmpegError as error:
                cause = str(error.strerror).lower()
            except InputError as error:
                cause = f"it {error.cause}"
            self._fault = f"{DOWN} ({cause})"
            self._stopped.wait(pause)

    def _receive_once(self, address: str) -> None:
        import av

        with av.open(address, "r", format="rtsp", container_options=_OPTIONS, timeout=_TIMEOUT_S) as container:
            decoder, needs_keyframe = Decoder(track := video_tracks(container)[0]), False
            for packet in container.demux(track):
                if self._stopped.is_set():
                    return
                with self._changed:
                    self._fault, now = None, time.monotonic()
                    behind = now - self._waiting[0].time if self._waiting else 0
                    if behind > (_MOST_BEHIND_S if packet.is_keyframe else _MOST_WAITING_S):
                        self._waiting.clear()
                        needs_keyframe = True
                    needs_keyframe = needs_keyframe and not packet.is_keyframe
                    if not needs_keyframe:
                        self._waiting.append(_Arrival(now, packet, decoder))
                        self._changed.notify()
