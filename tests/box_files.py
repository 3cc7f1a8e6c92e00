"""Small data sets of images with boxes, written as each tool writes them."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 200, 160
BOX = ("Gun", 20, 30, 120, 90)
NAMES = ["Knife", "Gun", "枪"]


def image(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (WIDTH, HEIGHT), "white").save(path, "JPEG")


def text(path: Path, content: str | dict | list) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)).encode())


def voc(*boxes: tuple, extra: str = "") -> str:
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = [f"\n<object><name>{name}</name><bndbox>{corners.format(*box)}</bndbox></object>" for name, *box in boxes]
    return f"<annotation><filename>wrong</filename>{extra}{''.join(objects)}</annotation>"


def coco(*annotations: dict, names=("Gun",), files=("a.jpg",)) -> dict:
    """A COCO file whose annotations are, unless they say otherwise, of its first image and its first class."""
    return {
        "images": [{"id": at, "file_name": file, "width": WIDTH, "height": HEIGHT} for at, file in enumerate(files, 1)],
        "categories": [{"id": at, "name": name} for at, name in enumerate(names, 1)],
        "annotations": [{"id": at, "image_id": 1, "category_id": 1} | entry for at, entry in enumerate(annotations, 1)],
    }


def cvat(shapes: str) -> str:
    return f'<annotations><image name="a.jpg" width="{WIDTH}" height="{HEIGHT}">{shapes}</image></annotations>'


def labelme(*shapes: dict) -> dict:
    return {"shapes": [{"label": "Gun"} | shape for shape in shapes], "imageHeight": HEIGHT, "imageWidth": WIDTH}


def as_voc(root, truth):
    for stem, boxes in truth.items():
        image(root / "JPEGImages" / f"{stem}.JPG")
        part = "<part><name>grip</name><bndbox><xmin>1</xmin></bndbox></part><name>"
        document = voc(*boxes, extra="<owner><name>Owner</name></owner><object></object>")
        text(root / "Annotations" / f"{stem}.xml", "\ufeff" + document.replace("t><name>", f"t>{part}"))
    return root / "JPEGImages"


def as_yolo(root, truth):
    text(root / "data.yaml", "train: C:/elsewhere/images\nnames: {0: Knife, 1: Gun, 2: 枪}")
    for stem, boxes in truth.items():
        image(root / "images" / "valid" / f"{stem}.jpg")
        rows = []
        for index, (name, *box) in enumerate(boxes):
            x1, y1, x2, y2 = np.divide(box, [WIDTH, HEIGHT] * 2)
            values = (x1, y1, x2, y1, x1, y2) if index % 2 else ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)
            rows.append(" ".join(map(str, [NAMES.index(name), *values])))
        text(root / "labels" / "valid" / f"{stem}.txt", "\n".join(rows))
    return root / "images" / "valid"


def as_coco(root, truth):
    ids, annotations = {"Knife": 3, "Gun": "7", "枪": 90}, []
    for number, (stem, boxes) in enumerate(truth.items()):
        image(root / "pictures" / f"{stem}.jpg")
        for name, x1, y1, x2, y2 in boxes:
            bbox = [x1, y1, x2 - x1, y2 - y1]
            annotations.append({"image_id": str(number), "category_id": ids[name], "bbox": bbox, "area": []})
    images = [{"id": number, "file_name": f"D:\\set\\{stem}.jpg"} for number, stem in enumerate(truth)]
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    text(root / "set.json", {"images": images, "annotations": annotations, "categories": categories})
    return root / "set.json"


def as_opixray(root, truth):
    for stem, boxes in truth.items():
        image(root / "train_image" / f"{stem}.jpg")
        rows = [" ".join(map(str, [f"{stem}.jpg", *box])) + "\r\n" for box in boxes]
        text(root / "train_annotation" / f"{stem}.txt", "".join(rows))
    return root / "train_image"


def as_cvat(root, truth):
    images = []
    for stem, boxes in truth.items():
        image(root / "images" / "batch 1" / f"{stem}.jpg")
        shapes = "".join('<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(*box) for box in boxes)
        images.append(f'<image name="batch 1/{stem}.jpg" width="{WIDTH}" height="{HEIGHT}">{shapes}</image>')
    text(root / "annotations.xml", f"<annotations><version>1.1</version>{''.join(images)}</annotations>")
    return root / "annotations.xml"


def as_labelme(root, truth):
    for stem, boxes in truth.items():
        image(root / "set" / f"{stem}.jpg")
        # A rectangle's two points are where the mouse went down and up.
        shapes = [{"label": name, "shape_type": "rectangle", "points": [[c, b], [a, d]]} for name, a, b, c, d in boxes]
        text(root / "set" / f"{stem}.json", labelme(*shapes))
    return root / "set"


WRITERS = [as_voc, as_yolo, as_coco, as_opixray, as_cvat, as_labelme]
