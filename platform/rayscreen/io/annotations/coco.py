"""COCO: one JSON file for many images."""

import posixpath
from collections import defaultdict
from dataclasses import replace
from typing import Any

from rayscreen.errors import InputError, Problem
from rayscreen.io.annotations.records import (
    Box,
    Record,
    Records,
    as_points,
    claimed_size,
    class_name,
    coordinate,
    is_set,
    read_rows,
)

_LEAST_TELLING = 5  # boxes, from which it is no chance that all of them fit their images as corners


def key(identifier: object) -> str:
    """Return an id as a string, so that 7, 7.0 and "7" compare equal."""
    return str(int(identifier) if isinstance(identifier, float) and identifier.is_integer() else identifier)


def corners(xywh: Any) -> tuple[float, ...]:
    """Convert a COCO bbox, [x, y, width, height], to (x1, y1, x2, y2)."""
    if not isinstance(xywh, list) or len(xywh) != 4:
        raise InputError(f"has the bbox {xywh!r:.40}, not [x, y, width, height]")
    x, y, width, height = map(coordinate, xywh)
    return x, y, x + width, y + height


def recognises(document: Any) -> bool:
    """Return whether parsed JSON is a COCO file of objects, and not one of panoptic segments or of captions."""
    if not isinstance(document, dict) or not {"images", "categories"} <= document.keys():
        return False
    entries = document.get("annotations")
    return not (isinstance(entries, list) and entries and "segments_info" in str(entries[0]))


def read(url: str, document: dict[str, Any]) -> Records:
    """Return a record for each image of a COCO file."""
    try:
        return _records(url, document)
    except KeyError as error:
        raise InputError(f"is not in COCO's layout: an image or a category lacks {error}") from None
    except TypeError, AttributeError:
        raise InputError("is not in COCO's layout, whose images, annotations and categories are lists") from None


def _records(url: str, document: dict[str, Any]) -> Records:
    found, images, rows = Records(), dict[str, dict[str, Any]](), defaultdict[str, list](list)
    categories = {category["id"]: class_name(category["name"]) for category in document["categories"]}
    names = {key(number): name for number, name in categories.items()}
    for image in document["images"]:
        if _file_name(images.setdefault(key(image["id"]), image)) != _file_name(image):
            found.faults.append(Problem(url, f"gives two images the id {image['id']}"))
    for number, entry in enumerate(document.get("annotations") or [], start=1):
        row, image_id = f"annotation {entry.get('id', f'number {number}')}", key(entry.get("image_id"))
        if "category_id" in entry and not names.get(category := key(entry["category_id"])):
            found.faults.append(Problem(url, f"has the category id {category}, which has no name"))
        elif image_id not in images:
            found.problems.append(Problem(url, f"{row} is for the image id {image_id}, which is not listed; left out"))
        else:
            rows[image_id].append((row, entry))
    for image_id, image in images.items():
        boxes = read_rows(lambda entry: _box(entry, names[key(entry["category_id"])]), rows[image_id])
        size = claimed_size(image.get("height"), image.get("width"))
        found.records.append(Record("coco", url, _file_name(image), boxes, size, id=image["id"], categories=categories))
    if _holds_corners(found.records):
        found.faults.append(Problem(url, "gives each bbox as [x1, y1, x2, y2]; COCO's is [x, y, width, height]"))
    return found


def _file_name(image: dict[str, Any]) -> str:
    """Return an image's path. LVIS gives only the address that it came from."""
    name = posixpath.basename(image["coco_url"]) if "coco_url" in image and "file_name" not in image else None
    return (name or image["file_name"]).replace("\\", "/")


def _box(entry: dict[str, Any], label: str) -> Box:
    attributes = entry["attributes"] if isinstance(entry.get("attributes"), dict) else {}
    bbox, rotation = entry.get("bbox"), attributes.get("rotation", entry.get("rotation"))
    if (not bbox or bbox == [0, 0, 0, 0]) and entry.get("segmentation"):
        box = _bounds(label, entry["segmentation"])
    elif rotation is not None:  # CVAT gives the box as it was before it was turned.
        box = Box.turned(label, corners(bbox), coordinate(rotation))
    else:
        box = Box(label, corners(entry["bbox"]))
    if entry.get("orientation") is not None:
        box = replace(box, angle=coordinate(entry["orientation"]))
    flags = (entry.get("iscrowd"), entry.get("ignore"), entry.get("difficult"), attributes.get("difficult"))
    return replace(box, crowd=True) if any(flag and is_set(flag) for flag in flags) else box


def _bounds(label: str, segmentation: Any) -> Box:
    """Return the box around some polygons, or around a run-length encoded mask."""
    if isinstance(segmentation, list):
        return Box.around(label, [point for polygon in segmentation for point in as_points(polygon)])
    from faster_coco_eval import mask

    if isinstance(segmentation["counts"], list):
        segmentation = mask.frPyObjects(segmentation, *segmentation["size"])
    return Box(label, corners(mask.toBbox(segmentation).tolist()))


def _holds_corners(records: list[Record]) -> bool:
    """Return whether every bbox fits its image when read as two corners, while many do not as COCO defines them."""
    outside = []
    for record in records:
        for x, y, right, bottom in (box.xyxy for box in record.boxes if not box.flaw):
            height, width = record.size or (0, 0)
            if not (x < right - x <= width + 1 and y < bottom - y <= height + 1):
                return False
            outside.append(right > 1.05 * width or bottom > 1.05 * height)
    return len(outside) >= _LEAST_TELLING and sum(outside) > 0.1 * len(outside)
