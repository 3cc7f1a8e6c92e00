"""How often a spoilt threat is wrongly cleared, how often a good input is inconclusive, and what the checks cost.

    python benchmarks/spoiling.py body MODEL SCANS
    python benchmarks/spoiling.py baggage MODEL BAGS CLEAR [--other-scanners FOLDER ...]
    python benchmarks/spoiling.py carrier MODEL PHOTOS CLEAR

Inputs that alarm on their one threat are spoilt as whole files, and screened from the start. SCANS are simulated.
The kinds marked "unseen" were written after the measures and their limits were fixed, and nothing was tuned on them.
"""

import argparse
import io
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import rayscreen
from common import print_table, verdict
from rayscreen.io.annotations.reading import read_boxes
from rayscreen.io.images import read_picture
from rayscreen.lanes.baggage.ood import ImageStats
from rayscreen.lanes.body import measures
from rayscreen.lanes.body.simulator.scans import read_truth
from rayscreen.screening.spoiling import blurred, covered, grown, noisy, smeared

_MOST_CLEARED, _MOST_INCONCLUSIVE, _MOST_COST = 0.05, 0.03, 0.1


def _in_its_views(change: Callable) -> Callable:
    return lambda frames, boxes, rng: np.array(
        [frame if np.isnan(box).any() else change(frame, box) for frame, box in zip(frames, boxes)]
    )


def _jpeg(pixels: np.ndarray, quality: int = 92) -> bytes:
    Image.fromarray((255 * pixels).round().astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def _zeroed(data: bytes) -> bytes:
    return data[: len(data) // 2] + bytes(4096) + data[len(data) // 2 + 4096 : -2] + data[-2:]


def _stalled(pixels: np.ndarray, box: np.ndarray, rng: object) -> np.ndarray:
    left = max(int(box[0]) - 1, 0)
    return covered(pixels, np.array([left, 0, box[2], len(pixels)]), pixels[:, left, None])


def _glare(pixels: np.ndarray, box: np.ndarray, rng: object) -> np.ndarray:
    y, x = np.indices(pixels.shape[:2])
    distance = np.hypot(x - box[::2].mean(), y - box[1::2].mean()) / (0.35 * pixels.shape[1])
    return (pixels + 2 * np.exp(-(distance**2))[..., None]).clip(0, 1)


UNSEEN = {
    "body": {
        "saturated receiver": lambda frames, boxes, rng: (6 * frames).clip(0, 1),
        "four grey levels": lambda frames, boxes, rng: (4 * frames).round() / 4,
        "dead antennas": lambda frames, boxes, rng: frames * (np.arange(frames.shape[1]) % 24 < 16)[:, None],
        "double exposure": lambda frames, boxes, rng: (frames + np.roll(frames, 25, axis=2)) / 2,
        "one limb moved": _in_its_views(lambda frame, box: covered(frame, grown(box, 25), blurred(frame, 9), 9)),
    },
    "baggage": {
        "belt slipping back": lambda pixels, box, rng: (pixels + np.roll(pixels, 30, axis=1)) / 2,
        "lines out of step": lambda pixels, box, rng: np.array(
            [np.roll(row, rng.integers(-12, 13), 0) for row in pixels]
        ),
        "tube too weak": lambda pixels, box, rng: pixels**4,
        "four levels a colour": lambda pixels, box, rng: (3 * pixels).round() / 3,
        "belt at half speed": lambda pixels, box, rng: pixels.repeat(2, axis=1),
    },
    "carrier": {
        "night": lambda pixels, box, rng: noisy(0.12 * pixels, 0.02, rng),
        "fence before the lens": lambda pixels, box, rng: (
            pixels * (np.arange(pixels.shape[1]) * 24 // pixels.shape[1] % 2)[:, None]
        ),
        "lines out of step": lambda pixels, box, rng: np.array(
            [np.roll(row, rng.integers(-20, 21), 0) for row in pixels]
        ),
        "zoom blur": lambda pixels, box, rng: cv2.warpPolar(
            smeared(
                cv2.warpPolar(
                    pixels, (600, 1500), (centre := np.divide(pixels.shape[1::-1], 2)), 1.5 * centre.max(), 0
                ),
                40,
            ),
            pixels.shape[1::-1],
            centre,
            1.5 * centre.max(),
            cv2.WARP_INVERSE_MAP | cv2.WARP_FILL_OUTLIERS,
        ),
        "sticker": lambda pixels, box, rng: covered(pixels, grown(box, 10), np.array([0.9, 0.8, 0.1])),
    },
}
# The measures were widened after these had been tried once.
FURTHER = {
    "body": {},
    "baggage": {
        "stalled belt": _stalled,
        "dead detectors": lambda pixels, box, rng: pixels * (np.arange(len(pixels)) % 12 > 2)[:, None, None],
        "overexposed": lambda pixels, box, rng: pixels**0.3,
        "window over the image": lambda pixels, box, rng: covered(pixels, grown(box, 10), 0.8),
        "JPEG at quality 3": lambda pixels, box, rng: _jpeg(pixels, 3),
    },
    "carrier": {
        "fog": lambda pixels, box, rng: 0.7 + 0.12 * pixels,
        "glare": _glare,
        "pixelated": lambda pixels, box, rng: cv2.resize(
            cv2.resize(pixels, (32, 24)), pixels.shape[1::-1], None, 0, 0, 0
        ),
        "smudge": lambda pixels, box, rng: covered(pixels, grown(box, 20), blurred(pixels, len(pixels) / 25), 15),
        "JPEG at quality 2": lambda pixels, box, rng: _jpeg(pixels, 2),
    },
}
FILES = {
    "JPEG with 4 kB zeroed": lambda pixels, box, rng: _zeroed(_jpeg(pixels)),
    "JPEG cut at 40%": lambda pixels, box, rng: (data := _jpeg(pixels))[: len(data) * 2 // 5] + b"\xff\xd9",
    "two JPEGs in one file": lambda pixels, box, rng: _jpeg(np.zeros_like(pixels) + pixels.mean()) + _jpeg(pixels),
}


def threats_of(lane: str, data: Path) -> dict[str, list[np.ndarray]]:
    """Return the boxes of each file's threats. A scan's threat has one for each view."""
    if lane != "body":
        return {image.url: list(image.xyxy) for image in read_boxes(str(data)).images}
    return {
        url: [
            np.array([threat["boxes"].get(str(view), [np.nan] * 4) for view in range(len(truth["joints"]))])
            for threat in truth["threats"]
        ]
        for url in sorted(map(str, data.glob("*.aps")))
        for truth in [read_truth(url)]
    }


def _image_checks(lane: str, preprocessor, view, pixels: np.ndarray) -> None:
    preprocessor.measure(view, pixels)
    if lane == "baggage":
        ImageStats.of(view, pixels)


def cost(lane: str, screener, files: list[str]) -> float:
    """Return the share of the time of screening that goes on the lane's measures."""
    screening = measuring = 0.0
    for file in files:
        if lane == "body":
            measure = partial(measures.measure, rayscreen.segment(file).crops())
        else:
            pixels = read_picture(file).pixels
            measure = partial(_image_checks, lane, screener.preprocessor, screener.preprocessor.view(pixels), pixels)
        started = time.perf_counter()
        screener.screen(file)
        screened = time.perf_counter()
        measure()
        screening, measuring = screening + screened - started, measuring + time.perf_counter() - screened
    return measuring / screening


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lane", choices=UNSEEN)
    for name, count in (("model", None), ("data", None), ("clear", "?")):
        parser.add_argument(name, type=Path, nargs=count)
    parser.add_argument("--other-scanners", type=Path, nargs="+", default=[])
    parser.add_argument("--count", type=int, default=40)
    given = parser.parse_args()
    lane, screener = given.lane, rayscreen.load(given.model, allow_unproven=True)
    threats = threats_of(lane, given.data)
    files = [*threats, *(map(str, sorted(given.clear.glob("*.jpg"))) if given.clear else ())]
    results = list(screener.screen_many(files))
    doubted = [result.reason for result in results if result.decision == "inconclusive"]
    outside = sum(result.reason is not None for result in results)
    print(f"Of {len(files)} good inputs, {len(doubted)} are inconclusive, and {outside} lie outside the envelope.")
    print(*sorted(doubted), sep="\n")
    share = cost(lane, screener, files[:: len(files) // 40 + 1])
    print(f"The measures take {share:.1%} of the time.")
    met = {"few good inputs are inconclusive": len(doubted) <= _MOST_INCONCLUSIVE * len(files)}
    met["the measures are cheap"] = share <= _MOST_COST

    found = [result.input for result in results if result.findings and len(threats.get(result.input, ())) == 1]
    found = found[:: max(len(found) // given.count, 1)][: given.count]
    assert len(found) >= 20, "too few threats alarm to measure a share of 5%"
    known = {
        name: lambda pixels, box, rng, apply=spoiling.apply: apply(pixels, box, 1, rng)
        for name, spoiling in screener.spoilings.items()
    } | ({} if lane == "body" else FILES)
    kinds = known | FURTHER[lane] | {f"{name} (unseen)": spoil for name, spoil in UNSEEN[lane].items()}
    decisions = {name: [] for name in kinds}
    for seed, url in enumerate(found):
        pixels = rayscreen.read_scan(url).frames if lane == "body" else read_picture(url).pixels
        pixels, rng = pixels / np.float32(np.iinfo(pixels.dtype).max), np.random.default_rng(seed)
        spoilt = screener.screen_many(spoil(pixels, threats[url][0], rng) for spoil in kinds.values())
        for name, result in zip(kinds, spoilt):
            decisions[name].append(result.decision)
    for folder in given.other_scanners:
        knives = [image.url for image in read_boxes(str(folder)).images if "knife" in image.labels][:50]
        decisions[f"knives from {folder.name}"] = [result.decision for result in screener.screen_many(knives)]
    rows = [[name, *map(made.count, ("alarm", "inconclusive", "clear")), len(made)] for name, made in decisions.items()]
    print_table(["Spoiling", "Alarm", "Inconclusive", "Clear", "Out of"], rows)
    verdict(met | {name: decisions[name].count("clear") <= _MOST_CLEARED * len(found) for name in known})


if __name__ == "__main__":
    main()
