"""Test video: scenes of coloured boxes, a detector that finds those exactly, and a real RTSP server to send them to."""

import json
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from rayscreen.boxes import Detections
from rayscreen.lanes.carrier.screener import CarrierScreener
from rayscreen.screening.envelope import Reading
from support import free_port, unavailable, until

WIDTH, HEIGHT = 320, 192
FIREARM, PERSON = (255, 0, 0), (0, 0, 255)
PASSWORD = "s3cr#t@pw"
_ROOM = cv2.resize(np.random.default_rng(0).integers(60, 200, (24, 40), np.uint8), (WIDTH, HEIGHT), interpolation=0)


def scene(time: float, *firearms: tuple[float, float], people: Iterable[tuple[float, float]] = ()) -> np.ndarray:
    """A grey room with a fan and a clock, and firearms of 24 x 16 pixels and people of 40 x 120 at these corners."""
    pixels = np.dstack([_ROOM] * 3)
    cv2.line(pixels, (20, 170), (int(20 + 16 * np.cos(2.3 * time)), int(170 + 16 * np.sin(2.3 * time))), (0, 0, 0), 3)
    cv2.putText(pixels, f"{time:.1f}", (250, 185), 0, 0.6, (255, 255, 255), 2)
    for corners, (width, height), colour in ((people, (40, 120), PERSON), (firearms, (24, 16), FIREARM)):
        for x, y in corners:
            cv2.rectangle(pixels, (int(x), int(y)), (int(x) + width - 1, int(y) + height - 1), colour, -1)
    return pixels


def armed_between(start: float, end: float) -> Callable[[float], np.ndarray]:
    """A person who walks to the right with a firearm for that time, while another stands still."""

    def draw(time):
        x = 60 + 20 * (time - start) % 150
        return scene(time, (x + 30, 70), people=[(x, 20), (5, 20)]) if start <= time < end else scene(time)

    return draw


def blobs(pixels: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    stats = cv2.connectedComponentsWithStats((np.abs(pixels.astype(int) - colour).max(axis=2) < 70).astype(np.uint8))[2]
    corners = [[x, y, x + width, y + height] for x, y, width, height, area in stats[1:] if area > 100]
    return np.array(corners, float).reshape(-1, 4)


def use_exact_detector(monkeypatch) -> list[float]:
    """Replace the networks, and all measures but darkness. Return a list that gets the time of each detector run."""
    runs = []

    def examine(self, pixels):
        runs.append(time.monotonic())
        found, readings = blobs(pixels, FIREARM), self.preprocessor.measure(self.preprocessor.view(pixels), pixels)
        readings = dict.fromkeys(readings, Reading(0)) | {"dark": readings["dark"]}
        return Detections(found, np.full(len(found), 0.99), np.zeros(len(found), int)), readings, None

    def associate(self, pixels, firearms):
        people = blobs(pixels, PERSON)
        touches = np.abs(people[:, 0] + 30 - firearms.xyxy[:, :1]) < 8
        return Detections(people, np.ones(len(people)), np.zeros(len(people), int)), 0.9 * touches

    monkeypatch.setattr(CarrierScreener, "examine", examine)
    monkeypatch.setattr(CarrierScreener, "associate", associate)
    return runs


def write(path, draw, times, codec="libx264", options=None, muxer=None, prepare=None, rate=10) -> Path:
    """Write a frame for each time, with PyAV alone. `times` may be a length in seconds."""
    times = np.arange(round(times * rate)) / rate if np.isscalar(times) else times
    with av.open(str(path), "w", container_options=muxer) as container:
        settings = {"g": rate} | ({"preset": "veryfast"} if codec == "libx264" else {}) | (options or {})
        track = container.add_stream(codec, rate, settings)
        track.cctx.height, track.cctx.width = draw(0).shape[:2]
        track.cctx.bit_rate, track.cctx.pix_fmt = 800_000, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if prepare:
            prepare(container, track)
        for moment in map(float, times):
            frame = av.VideoFrame.from_ndarray(draw(moment), "rgb24")
            frame.pts, frame.time_base = round(moment * rate), Fraction(1, rate)
            container.mux(track.encode(frame))
        container.mux(track.encode())
    return path


class RtspServer:
    """MediaMTX on loopback. Anyone may publish to it, and only the user `guard` may read."""

    def __init__(self, folder: Path) -> None:
        if not shutil.which("mediamtx"):
            unavailable("an RTSP server (`mediamtx` on PATH)")
        self.port, self._config = free_port(), folder / "mediamtx.yml"
        users = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "guard", "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ]
        settings = {"rtspAddress": f"127.0.0.1:{self.port}", "rtspTransports": ["tcp"], "authInternalUsers": users}
        settings |= dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {"paths": {"all_others": {}}}
        self._config.write_text(json.dumps(settings | {"logLevel": "error"}))
        self._closed, self._threads = threading.Event(), []
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(["mediamtx", self._config], cwd=self._config.parent, stdout=subprocess.DEVNULL)

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        until(is_listening, 30)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def url(self, path: str, password: str = PASSWORD) -> str:
        return f"rtsp://guard:{password}@127.0.0.1:{self.port}/{path}"

    def publish(self, path: str, clip: Callable[[], Path], on_clip=lambda clip: None) -> str:
        """Send each file that `clip` gives at its own pace, across restarts. Return the URL to read."""
        is_live = threading.Event()

        def send():
            while not self._closed.wait(0.1):
                with suppress(av.FFmpegError):
                    self._send(f"rtsp://127.0.0.1:{self.port}/{path}", clip, on_clip, is_live)

        self._threads.append(thread := threading.Thread(target=send))
        thread.start()
        assert is_live.wait(30)
        return self.url(path)

    def _send(self, url, clip, on_clip, is_live) -> None:
        with av.open(url, "w", format="rtsp", container_options={"rtsp_transport": "tcp"}, timeout=5) as output:
            track, offset, began = None, 0, time.monotonic()
            while True:
                with av.open(str(path := clip())) as source:
                    stored = source.streams.video[0]
                    track = track or output.add_stream_from_template(stored)
                    for index, packet in enumerate(packet for packet in source.demux(stored) if packet.size):
                        packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, track
                        if self._closed.wait(max(began + float(packet.dts * stored.time_base) - time.monotonic(), 0)):
                            return
                        if not index:
                            on_clip(path)
                        output.mux(packet)
                        is_live.set()
                    offset += stored.duration

    def __enter__(self) -> RtspServer:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self.stop()
        for thread in self._threads:
            thread.join()
