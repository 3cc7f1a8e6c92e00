"""Whether seeded random YOLO data sets are read as Ultralytics reads them: the same splits, classes and boxes.

    python benchmarks/yolo_sets.py PYTHON [--sets 60]

PYTHON is the interpreter of an environment of its own with `ultralytics`, which is under the AGPL.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
import yaml

from common import verdict
from rayscreen.io.annotations.reading import read_boxes

_PEER = """
import json, sys
from ultralytics.data import YOLODataset, utils
utils.check_font = lambda *_: None  # which would download one
sets = {}
for file in sys.argv[2:]:
    data, images = utils.check_det_dataset(file, autodownload=False), sets.setdefault(file, {})
    for split in ("train", "val", "test"):
        for label in YOLODataset(data[split], data=data, task=data["task"], augment=False).labels:
            names = [data["names"][int(number)] for number in label["cls"].ravel()]
            images[label["im_file"]] = [split, names, label["bboxes"].tolist()]
json.dump(sets, open(sys.argv[1], "w"))
"""


def _row(task: str, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    centre, sides = rng.uniform(0.35, 0.65, 2), rng.uniform(0.1, 0.3, 2)
    if task == "obb":
        return cv2.boxPoints((centre * size, sides * size.min(), rng.uniform(0, 180))) / size
    if task == "segment":
        turns = np.linspace(0, 2 * np.pi, rng.integers(3, 9), endpoint=False) + rng.random()
        return centre + sides * np.column_stack([np.cos(turns), np.sin(turns)])
    keypoints = np.column_stack([rng.random((3, 2)), rng.integers(3, size=3)])
    return np.concatenate([centre, sides, keypoints.ravel() if task == "pose" else []])


def write_set(folder: Path, rng: np.random.Generator) -> Path:
    """Write a data set with a random task, layout and form of paths, and return its YAML file."""
    task, names = rng.choice(["detect", "segment", "obb", "pose"]).item(), ["gun", "knife", "wrench"]
    layout, root = rng.choice(["images/{}", "{}/images", "{}", "images"]).item(), folder / "data"
    settings = {"task": task, "names": names if rng.random() < 0.5 else dict(enumerate(names))}
    settings |= {"kpt_shape": [3, 3]} if task == "pose" else {}
    # The folders' names are no guide to their splits.
    for split, name in zip(("train", "val", "test"), rng.permutation(["train", "valid", "test", "other"])):
        images, files = root / layout.format(name), []
        labels = root / layout.format(name).replace("images", "labels")
        for number in range(rng.integers(2, 6)):
            size, stem = rng.integers(80, 200, 2), f"{number}" if "{}" in layout else f"{name} {number}.v2"
            for place in (images, labels):
                place.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(images / f"{stem}.png", np.zeros((*size[::-1], 3), np.uint8))
            files.append(f"./{(images / f'{stem}.png').relative_to(root)}")
            rows = [
                [rng.integers(3), *_row(task, size, rng).ravel().round(6)] for _ in range(rng.integers(not number, 4))
            ]
            if rows or rng.random() < 0.5:
                (labels / f"{stem}.txt").write_text("\n".join(" ".join(map(str, row)) for row in rows))
        if "{}" not in layout or rng.random() < 0.3:
            (root / f"{name}.txt").write_text("\n".join(files))
            settings[split] = f"{name}.txt"
        else:
            settings[split] = [layout.format(name), [layout.format(name)], str(images)][rng.integers(3)]
    file = root / "set.yaml" if rng.random() < 0.5 else folder / "set.yaml"
    file.write_text(yaml.safe_dump(settings | ({} if file.parent == root else {"path": str(root)})))
    return file


def agrees(file: str, theirs: dict[str, list]) -> bool:
    """Return whether every image has the peer's split, and its boxes to a hundredth of a pixel."""
    ours = {image.url: image for image in read_boxes(file).sound().images}
    for url, (split, names, xywh) in theirs.items() if ours.keys() == theirs.keys() else ():
        image = ours[url]
        centres, sides = np.hsplit(np.reshape(xywh, (-1, 4)) * np.tile((image.width, image.height), 2), 2)
        wanted = np.hstack([centres - sides / 2, centres + sides / 2])
        if (image.split, list(image.labels)) != (split, names) or not np.allclose(image.xyxy, wanted, 0, 0.01):
            return False
    return ours.keys() == theirs.keys()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--sets", type=int, default=60)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        files = [str(write_set(Path(work, str(seed)), np.random.default_rng(seed))) for seed in range(given.sets)]
        offline = os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": work, "YOLO_VERBOSE": "false"}
        subprocess.run([given.python, "-c", _PEER, out := Path(work, "peer.json"), *files], env=offline, check=True)
        differing = [
            Path(file).relative_to(work) for file, read in json.loads(out.read_text()).items() if not agrees(file, read)
        ]
    verdict(
        {f"all {len(files)} sets are read alike{''.join(f', but not {file}' for file in differing)}": not differing}
    )


if __name__ == "__main__":
    main()
