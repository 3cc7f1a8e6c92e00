"""How many planted label mistakes are among those that a model trained on them most doubts?

    python benchmarks/doubts.py WORK SIXRAY [--epochs 1] [--config FILE]

Ten training bags each get a wrong class, lose their box, or get a stray box. WORK becomes a copy of SIXRAY with them.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

import rayscreen
from common import print_table, verdict
from rayscreen import boxes
from rayscreen.io.annotations import voc
from rayscreen.io.annotations.reading import read_boxes
from rayscreen.io.annotations.records import Box

KINDS, EACH, SHOWN = ("wrong class", "missing box", "stray box"), 10, 60


def plant(folder: Path) -> dict[str, tuple[str, np.ndarray]]:
    """Spoil some labels, and return the kind and the box of each image's mistake."""
    rng, images, planted = np.random.default_rng(0), read_boxes(str(folder)).images, {}
    names = sorted({label for image in images for label in image.labels})
    for kind, at in zip(np.repeat(KINDS, EACH).tolist(), rng.permutation(len(images))):
        image = images[at]
        (label,), (place,) = image.labels, image.xyxy
        kept = [Box(label, tuple(place))] if kind == "stray box" else []
        while kind == "stray box" and boxes.iou(place, image.xyxy[0]) > 0.1:
            sides = rng.uniform(0.1, 0.3, 2) * (image.width, image.height)
            place = boxes.around(rng.uniform(0.2, 0.8, 2) * (image.width, image.height), sides)
        if kind != "missing box":
            kept.append(Box(str(rng.choice([name for name in names if name != label])), tuple(place)))
        document = voc.document(Path(image.url).name, (image.height, image.width), kept)
        Path(image.url).with_suffix(".xml").write_bytes(document)
        planted[image.url] = kind, place
    return planted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("work", "sixray"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--config")
    given = parser.parse_args()
    work = shutil.copytree(given.sixray, given.work, copy_function=shutil.copyfile)
    planted, found = plant(data := work / "train"), set()
    options = {"clear": work / "clear_train", "config": given.config, "epochs": given.epochs, "executor": "local"}
    rayscreen.train("baggage", data, work / "model", **options)
    for case in sorted(rayscreen.evaluate(work / "model", data).cases(), key=lambda case: -case.doubt)[:SHOWN]:
        if case.input in planted and boxes.iou(np.array(case.box or case.predicted_box), planted[case.input][1]) > 0.3:
            found.add(case.input)
    print_table(KINDS, [[sum(planted[url][0] == kind for url in found) for kind in KINDS]])
    verdict({f"20 mistakes are among the {SHOWN} most doubted labels ({len(found)})": len(found) >= 20})


if __name__ == "__main__":
    main()
