"""Several 720p streams through a real RTSP server and `rayscreen serve`: sampling, time to alert, and memory.

    python benchmarks/video.py MODEL WORK [--streams 4] [--minutes 20]

The streams are simulated clips, enlarged to 1280 x 720 at 25 frames a second, with figures walking in every frame.
Armed clips alternate with unarmed ones. An alert is timed by the wall clock, from the sending of the frame in which its
firearm comes into view to the time in the audit log. The RTSP server and the senders share the cores with the service.
"""

import argparse
import itertools
import json
import sys
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import psutil

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from cameras import RtspServer, write
from common import kept, print_table, verdict
from rayscreen.lanes.carrier.simulator.clips import RATE, SECONDS, Clip
from rayscreen.lanes.carrier.video.evaluation import EARLY_S, LATE_S
from server import Server

ARMED, UNARMED, SEED, SETTLING_S = 16, 4, 7, 60


def _clip(path: Path, index: int) -> list:
    """Write a clip as a camera would send it, and return its labels."""
    clip = Clip(np.random.default_rng([SEED, index]), armed=index < ARMED)
    frames = [pixels for _, pixels in clip.frames()]

    def enlarged(time: float) -> np.ndarray:
        return cv2.resize(frames[round(time * RATE)][40:328], (1280, 720))

    write(path, enlarged, SECONDS, options={"bf": 0, "g": 2 * RATE, "b": "3M"}, rate=RATE)
    return clip.labels()


def _megabytes(server: Server) -> float:
    total = 0
    for process in server.processes():
        with suppress(psutil.Error):
            total += (memory := process.memory_info()).rss - memory.shared
    return total / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("work", type=Path)
    parser.add_argument("--streams", type=int, default=4)
    parser.add_argument("--minutes", type=float, default=20)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    paths, audit = (
        [given.work / f"{index}.mp4" for index in range(ARMED + UNARMED)],
        given.work / f"{time.time()}.jsonl",
    )
    labels = {path: kept(path.with_suffix(".json"), lambda p=path, i=i: _clip(p, i)) for i, path in enumerate(paths)}
    sent, options, looks = [], [], []
    with RtspServer(given.work) as rtsp:
        for camera in range(given.streams):
            armed = np.roll(paths[:ARMED], camera * ARMED // given.streams)
            order = itertools.chain.from_iterable(zip(itertools.cycle(armed), itertools.cycle(paths[ARMED:])))

            def on_clip(path: Path, name: str = str(camera)) -> None:
                sent.extend((name, time.time() + start, time.time() + end) for start, end, _ in labels[path])

            options += ["--camera", f"{camera}={rtsp.publish(str(camera), order.__next__, on_clip)}"]
            time.sleep(2 * SECONDS / given.streams)
        with Server("serve", "--carrier", given.model, "--allow-unproven", "--audit", audit, *options) as server:
            time.sleep(10)
            began, _ = time.time(), psutil.cpu_percent()
            while time.time() < began + 60 * given.minutes:
                time.sleep(5)
                looks.append(
                    (time.time() - began, _megabytes(server), server.client.get("/v1/cameras").json()["cameras"])
                )
            ended, busy = time.time(), psutil.cpu_percent() * psutil.cpu_count() / 100

    entries = list(map(json.loads, audit.read_text().splitlines()))
    alarms = (entry for entry in entries if entry.get("decision") == "alarm")
    alerts = [(entry["source"], datetime.fromisoformat(entry["time"]).timestamp()) for entry in alarms]
    truths = [(name, start, end) for name, start, end in sent if began < start and end + LATE_S < ended]
    waits = [
        [max(at - start, 0) for source, at in alerts if source == name and start - EARLY_S <= at <= end + LATE_S]
        for name, start, end in truths
    ]
    delays, rates = [own[0] for own in waits if own], [camera["frames_per_s"] for *_, own in looks for camera in own]
    settled = np.array([megabytes for at, megabytes, _ in looks if at > SETTLING_S])
    first, last = (float(np.median(part)) for part in np.array_split(settled, 4)[::3])
    behind = sum("cores" in (entry.get("reason") or "") for entry in entries)
    rows = [
        ("firearms found", f"{len(delays)} of {len(truths)}"),
        ("median time to alert (s)", f"{np.median(delays):.2f}"),
        ("frames screened a second, median and least", f"{np.median(rates):.1f} and {min(rates):.1f}"),
        ("gaps for want of cores", behind),
        ("busy cores", f"{busy:.2f}"),
        ("memory in the first and the last quarter (MB)", f"{first:.0f} and {last:.0f}"),
    ]
    print_table([f"{given.streams} streams for {given.minutes:g} minutes", ""], rows)
    verdict(
        {
            "each stream is screened at least twice a second": min(rates) >= 2 and not behind,
            "the median time to alert is at most 1.5 s": np.median(delays) <= 1.5,
            "memory grows by under 3%": last < 1.03 * first,
        }
    )


if __name__ == "__main__":
    main()
