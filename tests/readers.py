"""A small, sound file of each kind that users write or export, with what reads it."""

import io
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from rayscreen.io.annotations import voc
from rayscreen.io.annotations.predictions import read_predictions
from rayscreen.io.annotations.reading import read_boxes
from rayscreen.io.annotations.records import Box
from rayscreen.io.yaml_files import read_config
from rayscreen.lanes.baggage.config import PRESETS
from rayscreen.lanes.body.labels import read_labels
from rayscreen.lanes.body.pose.keypoints import read_keypoints
from rayscreen.lanes.body.scans.readers import read_scan, read_scanner
from rayscreen.lanes.carrier.baselines import read_poses
from rayscreen.lanes.carrier.pairs import CORNERS
from rayscreen.lanes.carrier.sets import read_pair_set
from support import tsa_bytes


def _saved(save: Callable[[io.BytesIO], object]) -> bytes:
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def _boxes(url: str) -> object:
    return read_boxes(str(Path(url).parent)).sound()


def _predictions(url: str) -> object:
    truth = _boxes(url)
    return read_predictions(url, truth.images, truth.categories)


_FRAMES = np.zeros((16, 83, 64), np.uint16)
_VOC = voc.document("a.png", (40, 60), [Box("gun", (5, 6, 30, 31), angle=20)])
_YOLO = {
    "a.txt": b"0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.3 0.1 0.2 0.4\n",
    "data.yaml": b"nc: 2\ntrain: .\nnames: [gun, knife]\n",
}
_CVAT = (
    b'<annotations><image name="a.png" width="60" height="40"><box label="gun" xtl="5" ytl="6" xbr="30" ybr="19" '
    b'rotation="20"/><polygon label="gun" points="35,6;50,9;40,31"/></image></annotations>'
)
_IMAGES = {"images": [{"id": 0, "file_name": "a.png", "height": 40, "width": 60}]}
_BOX = {"image_id": 0, "category_id": 3, "bbox": [5, 6, 20, 20], "iscrowd": 0, "keypoints": [9, 9, 2] * 17}
_COCO = json.dumps(_IMAGES | {"categories": [{"id": 3, "name": "gun"}], "annotations": [_BOX]}).encode()
_LABELS = "Id,Probability,Person\n" + "".join(f"s_Zone{zone},{zone % 2},p\n" for zone in range(1, 18))
_PAIRS = (
    f"image,{','.join(CORNERS)},object,carried\na.png,1,2,30,38,9,9,15,15,gun,1\na.png,31,2,50,38,9,9,15,15,gun,0\n"
)

# The first of each kind's files is the one under test.
KINDS: dict[str, tuple[Callable[[str], object], dict[str, bytes]]] = {
    "aps": (read_scan, {"a.aps": tsa_bytes(_FRAMES)}),
    "npy": (read_scan, {"a.npy": _saved(lambda file: np.save(file, _FRAMES))}),
    "labels": (read_labels, {"labels.csv": _LABELS.encode()}),
    "keypoints": (
        read_keypoints,
        {"k.csv": b"scan,view,joint,x,y,confidence\ns,0,neck,25.5,200,1\ns,3,head,20,90,0.5\n"},
    ),
    "pairs": (lambda url: read_pair_set(url, "train"), {"pairs.csv": _PAIRS.encode()}),
    "voc": (_boxes, {"a.xml": _VOC}),
    "coco": (_boxes, {"coco.json": _COCO}),
    "yolo": (_boxes, _YOLO),
    "yolo names": (_boxes, dict(reversed(_YOLO.items()))),
    "opixray": (_boxes, {"a.txt": b"a.png Folding_Knife 5 6 30 31\r\n"}),
    "cvat": (_boxes, {"annotations.xml": _CVAT}),
    "labelme": (_boxes, {"a.json": b'{"shapes": [{"label": "gun", "points": [[5, 6], [30, 9], [20, 31]]}]}'}),
    "groups": (_boxes, {"groups.csv": b"image,group\na.png,monday\n", "a.xml": _VOC}),
    "results": (
        _predictions,
        {"p.json": b'[{"image_id": "a", "category_id": 1, "bbox": [5, 6, 20, 20], "score": 0.5}]', "a.xml": _VOC},
    ),
    "poses": (read_poses, {"poses.json": _COCO}),
    "config": (
        lambda url: read_config(PRESETS["fast"], url),
        {"c.yaml": b"size: 300\nmethod: naive\nint8: no\nschedule:\n  epochs: 3\n  learning_rate: 1e-3\n"},
    ),
    "scanner": (read_scanner, {"s.yaml": b"pixel_width_mm: 2.5\npixel_height_mm: 2.5\naxis_column: 270\n"}),
}


def lay_out(kind: str, folder: Path) -> tuple[Callable[[str], object], Path]:
    """Its reader, and the file under test."""
    read, files = KINDS[kind]
    Image.new("RGB", (60, 40)).save(folder / "a.png")
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return read, folder / next(iter(files))
