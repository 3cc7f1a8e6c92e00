"""How a firearm model fares on small pistols in 1080p frames.

    python benchmarks/surveillance.py MODEL ARMED ORDINARY [--frames 100]

Each frame is a mosaic of real ORDINARY photos. In an armed one, a photo from the data set ARMED lies on top, scaled
so that its largest pistol is 30 pixels long. Only photos in which that pistol is small beside the photo are used, so
that its carrier is in view.
"""

import argparse

import numpy as np

import rayscreen
from common import print_table, verdict
from rayscreen import boxes
from rayscreen.detection.views import resized
from rayscreen.io.annotations.reading import read_boxes
from rayscreen.io.images import find_images, read_picture

_HEIGHT, _WIDTH, _TILE = 1080, 1920, (640, 540)
_PISTOL, _MOST_SHARE = 30, 0.2  # its length in the frame, and as a share of its photo's height


def mosaic(photos: list[str], rng: np.random.Generator) -> np.ndarray:
    """Return a frame of six random photos."""
    tiles = [resized(read_picture(url).pixels, _TILE) for url in rng.choice(photos, 6, replace=False)]
    return np.vstack([np.hstack(tiles[:3]), np.hstack(tiles[3:])])


def armed(frame: np.ndarray, url: str, box: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a copy of a frame with a photo laid on it, and where that photo's pistol then is."""
    photo, zoom = read_picture(url).pixels, _PISTOL / boxes.sides(box).max()
    photo = resized(photo, (round(photo.shape[1] * zoom), round(photo.shape[0] * zoom)))[:_HEIGHT, :_WIDTH]
    height, width, _ = photo.shape
    left, top, frame = rng.integers(_WIDTH - width + 1), rng.integers(_HEIGHT - height + 1), frame.copy()
    frame[top : top + height, left : left + width] = photo
    return frame, box * zoom + (left, top, left, top)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "armed", "ordinary"):
        parser.add_argument(name)
    parser.add_argument("--frames", type=int, default=100)
    given, rng = parser.parse_args(), np.random.default_rng(0)
    pistols = []
    for image in read_boxes(given.armed).sound().images:
        lengths = boxes.sides(image.xyxy).max(axis=1) * [label.casefold() != "person" for label in image.labels]
        if _PISTOL <= lengths.max(initial=0) <= _MOST_SHARE * image.height:
            pistols.append((image.url, image.xyxy[lengths.argmax()]))
    photos = find_images([given.ordinary], doubtful=False)[0]
    clear = [mosaic(photos, rng) for _ in range(given.frames)]
    threats = [armed(frame, *pistols[at], rng) for frame, at in zip(clear, rng.permutation(len(pistols)))]
    screener = rayscreen.load(given.model, allow_unproven=True)
    stopped = np.mean([result.decision != "clear" for result in screener.screen_many(clear)])
    results = [(screener.screen(frame), box) for frame, box in threats]
    alarmed = np.mean([result.decision == "alarm" for result, _ in results])
    found = np.mean([any(boxes.iou(np.array(it.box), box) > 0.2 for it in result.findings) for result, box in results])
    headings = [f"Alarmed, of {len(threats)}", "Alarmed on the pistol", f"Stopped, of {len(clear)} unarmed"]
    print_table(headings, [[f"{share:.0%}" for share in (alarmed, found, stopped)]])
    verdict({"half of the armed frames alarm": alarmed >= 0.5, "at most a tenth of the others stop": stopped <= 0.1})


if __name__ == "__main__":
    main()
