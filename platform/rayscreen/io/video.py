"""Video files as timed, upright frames, through PyAV, which is imported only when a video is opened."""

import io
import math
import os
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rayscreen.errors import InputError, errors_for_path
from rayscreen.io import discovery, images, rtsp, storage

if TYPE_CHECKING:
    from av import Packet, VideoCodecContext, VideoFrame, VideoStream
    from av.container import InputContainer

SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".asf",
    ".flv", ".dav", ".h264", ".264", ".h265", ".265", ".hevc",
)  # fmt: skip
FINDINGS_SUFFIX = ".screened.mp4"
MAX_PIXELS = 8192 * 4320  # of a frame
DAMAGED, TRUNCATED = "is damaged", "is cut off"

# A playlist is not among these, since FFmpeg would open whatever files and hosts it names.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,asf,flv,dhav,h264,hevc"
_SIGNATURE = re.compile(rb"....ftyp(?!hei|hev|avi|mif|msf|M4A)|\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01", re.DOTALL)
_USUAL_FRAME_S = 0.04
_SHORTFALL_S = 0.25  # by which a whole file may end before the time that it states, beyond the length of a frame
_CLOCK = Fraction(1, 1000)  # of the files that are written

KIND = discovery.Kind("a video", SUFFIXES, lambda start: bool(_SIGNATURE.match(start)))


@dataclass(frozen=True)
class Display:
    """How a track's stored frames are to be stretched, turned and mirrored."""

    aspect: float  # the width of a stored pixel over its height
    matrix: bytes | None  # FFmpeg's display matrix

    def pixels_of(self, frame: VideoFrame) -> np.ndarray:
        """Return a frame's RGB pixels as they are to be shown."""
        pixels = frame.to_ndarray(format="rgb24", width=round(frame.width * self.aspect), threads=1)
        if self.matrix is None:
            return pixels
        a, b, _, c, d, *_ = np.frombuffer(self.matrix, np.int32).tolist()  # x goes to (a, b), and y to (c, d)
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


@dataclass(frozen=True)
class Frame:
    """A decoded frame. Only the frames whose pixels are asked for are converted to RGB."""

    time: float  # in seconds from the first frame
    duration: float
    decoded: VideoFrame
    display: Display
    fault: str | None = None  # why it may not show the whole scene
    is_late: bool = False  # A newer frame of a stream is waiting.
    simulated: bool = False

    @cached_property
    def pixels(self) -> np.ndarray:
        """Return the frame as a player shows it: upright, with square pixels, as (height, width, 3) RGB."""
        return self.display.pixels_of(self.decoded)


@dataclass(frozen=True)
class Missing:
    """A moment of a video for which there is no frame."""

    time: float
    reason: str


type Frames = Generator[Frame | Missing]


class Decoder:
    """Decodes one track's packets, and knows which frames are built on damaged ones."""

    def __init__(self, track: VideoStream) -> None:
        import av

        if (stated := track.cctx) is None:
            raise InputError("has video in a codec that cannot be decoded")
        if stated.width * stated.height > MAX_PIXELS:
            raise InputError(f"has {stated.width} x {stated.height} pixels, over the limit of {MAX_PIXELS:,}")
        # A context of its own outlives the container, which a stream's receiver may close at any time.
        self._codec: VideoCodecContext = av.CodecContext.create(stated.codec, "r")  # type: ignore[assignment]
        self._codec.extradata, self._codec.thread_count = stated.extradata, 1
        self._codec.width, self._codec.height = stated.width, stated.height
        self._codec.bits_per_coded_sample, self._codec.options = (
            stated.bits_per_coded_sample,
            {"max_pixels": MAX_PIXELS},
        )
        if stated.pix_fmt:
            self._codec.pix_fmt = stated.pix_fmt
        aspect = float(track.sample_aspect_ratio) if track.sample_aspect_ratio else 1.0
        self.display = Display(aspect if 0.25 <= aspect <= 4 else 1.0, stated.coded_side_data.get("display_matrix"))
        self.is_damaged = False  # until the next keyframe

    def decode(self, packet: Packet[Any]) -> Iterator[tuple[VideoFrame, str | None]]:
        """Yield the frames that a packet completes, each with its fault if it has one."""
        import av

        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            self.is_damaged, frames = True, []
        for frame in frames:
            is_faulty = frame.is_corrupt or bool(frame.decode_error_flags)
            self.is_damaged = is_faulty or (self.is_damaged and not frame.key_frame)
            yield frame, DAMAGED if self.is_damaged else None


def is_video(source: object) -> bool:
    """Return whether a source is a stream, a file that is named or begins like a video, or such a file's bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        return KIND.recognises(bytes(source[: discovery.START_BYTES]))
    if not isinstance(source, str | os.PathLike):
        return False
    if rtsp.is_stream(url := os.fspath(source)) or storage.suffix(url) in SUFFIXES:
        return True
    try:
        return not images.is_image(url) and KIND.recognises(storage.read_start(url, discovery.START_BYTES))
    except InputError:
        return False


def video_tracks(container: InputContainer) -> list[VideoStream]:
    """Return a container's video tracks, without any cover picture. Raise `InputError` if there is none."""
    import av

    tracks = [track for track in container.streams.video if av.stream.Disposition.attached_pic not in track.disposition]
    if not tracks:
        raise InputError("has no video track")
    return tracks


def read_frames(source: storage.Location | bytes) -> Frames:
    """Yield a file's frames in order. After the last, raise `InputError` if they were not all that it should hold."""
    import av

    with _opened(source) as container:
        track, *others = video_tracks(container)
        decoder, timeline = Decoder(track), _Timeline(track)
        simulated = container.metadata.get("comment") == images.SIMULATED
        reached = start = (container.start_time or 0) / av.time_base  # by the packets of any track
        is_cut = False
        try:
            for packet in container.demux():
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    reached = max(reached, (stamp + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream is track:
                    is_cut = packet.is_corrupt if packet.size else is_cut
                    for frame, fault in decoder.decode(packet):
                        yield Frame(*timeline.place(frame), frame, decoder.display, fault, simulated=simulated)
                    if decoder.is_damaged:
                        yield Missing(timeline.end, DAMAGED)
        except av.FFmpegError:
            is_cut = True
        if not timeline.frames:
            raise InputError("has no frame that can be decoded")
        shortfall = _stated_end(container, track, start) - reached
        if shortfall > _SHORTFALL_S + timeline.last_duration:
            yield Missing(stated := timeline.end + shortfall, TRUNCATED)
            raise InputError(f"{TRUNCATED} at {timeline.end:.1f} s of {stated:.1f} s; copy or export it again")
        if is_cut:
            raise InputError(f"{TRUNCATED} or damaged at {timeline.end:.1f} s; copy or export it again")
        if others:
            raise InputError(f"has {len(others) + 1} video tracks, and only the first was screened; export each alone")


def _stated_end(container: InputContainer, track: VideoStream, start: float) -> float:
    """Return the time at which a file's header says that it ends, on the clock of its packets."""
    import av

    if container.format.name == "avi":  # FFmpeg scales the duration of a truncated one down to the bytes that remain.
        return track.frames * float(track.time_base)
    if container.duration_estimation_method != "stream":
        return 0.0
    counts_from_zero = container.format.name.startswith(("matroska", "flv", "asf"))
    return (container.duration or 0) / av.time_base + (0 if counts_from_zero else start)


class _Timeline:
    """Gives frames times that start at 0 and never go back, even where a recorder's clock does or is missing."""

    def __init__(self, track: VideoStream) -> None:
        self._unit = float(track.time_base)
        self._usual = 1 / float(track.guessed_rate) if track.guessed_rate else _USUAL_FRAME_S
        self._offset: float | None = None
        self._last = -math.inf
        self.frames, self.end, self.last_duration = 0, 0.0, 0.0

    def place(self, frame: VideoFrame) -> tuple[float, float]:
        """Return the next frame's time and duration."""
        time = self.end
        if (stamp := frame.best_effort_timestamp) is not None:
            if self._offset is None or stamp * self._unit + self._offset < self._last:
                self._offset = self.end - stamp * self._unit
            time = stamp * self._unit + self._offset
        duration = frame.duration * self._unit or self._usual
        self._last, self.end, self.frames = time, time + duration, self.frames + 1
        self.last_duration = duration
        return round(time, 6), duration


@contextmanager
def _opened(source: storage.Location | bytes) -> Iterator[InputContainer]:
    import av

    is_path = isinstance(source, str | os.PathLike)
    with (
        errors_for_path(os.fspath(source)) if isinstance(source, str | os.PathLike) else nullcontext(),
        storage.reading(source) if is_path else nullcontext((io.BytesIO(source), 0)) as (file, _),  # type: ignore[arg-type]
    ):
        images.refuse_placeholder(start := file.read(discovery.START_BYTES))
        file.seek(0)
        try:
            container = av.open(file, "r", container_options={"format_whitelist": _FORMATS})
        except av.FFmpegError:
            if KIND.recognises(start):
                raise InputError(f"{TRUNCATED} or damaged, and has no index of its frames; export it again") from None
            raise InputError("is not a video in a known format, such as MP4, Matroska, AVI or MPEG-TS") from None
        with container:
            yield container


def has_comment(url: str, comment: str) -> bool:
    """Return whether a file is a video that rayscreen wrote with that comment."""
    try:
        with _opened(url) as container:
            return container.metadata.get("comment") == comment
    except InputError:
        return False


def write_video(url: str, frames: Iterable[tuple[float, np.ndarray]], rate: int, comment: str) -> None:
    """Write timed RGB frames as H.264 in an MP4 file. Unless it is simulated, only its owner can read it."""
    import av

    with av.open(buffer := io.BytesIO(), "w", format="mp4") as container:
        container.metadata["comment"] = comment
        track = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": 21, "threads": 1})
        codec, first = track.cctx, None
        for time, pixels in frames:
            if first is None:
                first, codec.time_base = time, _CLOCK
                codec.height, codec.width = (max(side - side % 2, 2) for side in pixels.shape[:2])
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = round((time - first) / _CLOCK), _CLOCK
            container.mux(track.encode(frame))
        container.mux(track.encode())
    storage.write(url, buffer.getvalue(), private=comment != images.SIMULATED)
