"""Data sets of boxes in the layouts that CVAT and FiftyOne import."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import yaml

from rayscreen import boxes
from rayscreen.io import storage
from rayscreen.io.annotations import voc
from rayscreen.io.annotations.records import Box
from rayscreen.io.annotations.sets import Annotated


class Writer(NamedTuple):
    """How to write one format."""

    images: str  # the subfolder that the images must lie in
    write: Callable[[str, Sequence[Annotated], Sequence[str], str], None]  # (folder, images, classes, description)


def _coco(out: str, images: Sequence[Annotated], names: Sequence[str], description: str) -> None:
    annotations = [
        {"image_id": number, "category_id": kind + 1, "bbox": [*box[:2].tolist(), *boxes.sides(box).round(2).tolist()]}
        | {"area": round(float(boxes.area(box)), 2), "iscrowd": 0, "segmentation": []}
        for number, image in enumerate(images, start=1)
        for box, kind in zip(image.xyxy, image.classes(names).tolist())
    ]
    document = {
        "info": {"description": description},
        "licenses": [],
        "categories": [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(names, start=1)],
        "images": [
            {"id": number, "file_name": storage.name(image.url), "height": image.height, "width": image.width}
            for number, image in enumerate(images, start=1)
        ],
        "annotations": [{"id": number} | entry for number, entry in enumerate(annotations, start=1)],
    }
    storage.write(storage.join(out, "annotations", "instances_default.json"), json.dumps(document).encode())


def _yolo(out: str, images: Sequence[Annotated], names: Sequence[str], description: str) -> None:
    for image in images:
        size = image.width, image.height
        rows = zip(image.classes(names), boxes.centres(image.xyxy) / size, boxes.sides(image.xyxy) / size)
        text = "".join(f"{kind} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n" for kind, (x, y), (width, height) in rows)
        storage.write(storage.join(out, "labels", "train", f"{image.id}.txt"), text.encode(), durable=False)
    document = {"description": description, "train": "images/train", "names": dict(enumerate(names))}
    storage.write(storage.join(out, "data.yaml"), yaml.safe_dump(document, sort_keys=False).encode())


def _voc(out: str, images: Sequence[Annotated], names: Sequence[str], description: str) -> None:
    for image in images:
        found = [Box(label, tuple(box)) for label, box in zip(image.labels, image.xyxy.tolist())]
        document = voc.document(storage.name(image.url), (image.height, image.width), found, description)
        storage.write(storage.join(out, "Annotations", f"{image.id}.xml"), document, durable=False)
    lists = {
        "ImageSets/Main/default.txt": [str(image.id) for image in images],
        "labelmap.txt": [f"{n}:::" for n in names],
    }
    for name, lines in lists.items():
        storage.write(storage.join(out, name), "".join(f"{line}\n" for line in lines).encode())


WRITERS = {
    "coco": Writer("images/default", _coco),
    "yolo": Writer("images/train", _yolo),
    "voc": Writer("JPEGImages", _voc),
}
