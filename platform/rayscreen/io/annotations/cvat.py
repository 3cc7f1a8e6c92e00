"""CVAT's own XML, for images or for video: one file for many images."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from rayscreen.errors import InputError
from rayscreen.io.annotations.documents import Element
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

_MARKS = ("points", "skeleton", "tag")
_FRAME = re.compile(r"frame_[0-9]{6}")


def recognises(root: Element) -> bool:
    """Return whether parsed XML is an export of CVAT."""
    return root.tag == "annotations" and bool(root.xpath("image[@name] | track | meta"))


def read(url: str, root: Element, stems: Iterable[str]) -> Records:
    """Return a record for each image. A video's frames are those of the images' `stems` that CVAT named as frames."""
    images = root.findall("image")
    records = [
        replace(
            _record(url, image.get("name", "").replace("\\", "/"), list(image)),
            size=claimed_size(image.get("height"), image.get("width")),
            subset=image.get("subset", ""),
        )
        for image in images
    ]
    if not images:
        frames: dict[str, list[Element]] = defaultdict(list, {stem: [] for stem in stems if _FRAME.fullmatch(stem)})
        if len({track.get("task_id") for track in root.findall("track")}) > 1:
            raise InputError("holds several videos, whose frames share names; export each task on its own")
        for shape in root.findall("track/*[@frame]"):
            if not is_set(shape.get("outside")):
                frames[f"frame_{shape.get('frame').zfill(6)}"].append(shape)
        size = claimed_size(root.findtext("meta//original_size/height"), root.findtext("meta//original_size/width"))
        records = [replace(_record(url, name, shapes), size=size) for name, shapes in frames.items()]
    return Records(records)


def _record(url: str, image: str, shapes: list[Element]) -> Record:
    rows = [(f"line {shape.sourceline}", shape) for shape in shapes if shape.tag not in _MARKS]
    return Record("cvat", url, image, read_rows(_box, rows), marks=len(shapes) - len(rows))


def _box(shape: Element) -> Box:
    box = _shape(class_name(shape.get("label", shape.getparent().get("label"))), shape)
    flags = shape.xpath("attribute[@name='difficult' or @name='is_crowd' or @name='iscrowd']/text()")
    return replace(box, crowd=any(map(is_set, flags)))


def _shape(label: str, shape: Element) -> Box:
    def numbers(*names: str) -> list[float]:
        return [coordinate(shape.attrib[name]) for name in names]

    degrees = coordinate(shape.get("rotation", 0))
    match shape.tag:
        case "box":
            return Box.turned(label, numbers("xtl", "ytl", "xbr", "ybr"), degrees)
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
            reach_x, reach_y = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
            box = Box.turned(label, (x - across, y - down, x + across, y + down), degrees)
            return replace(box, xyxy=(x - reach_x, y - reach_y, x + reach_x, y + reach_y))
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return Box(label, (left, top, left + width, top + height))
        case "polygon" | "polyline":
            box = Box.around(label, as_points(re.split("[,;]", shape.attrib["points"])))
            return box if shape.tag == "polygon" else replace(box, flaw="is a line, which gives no box")
        case "cuboid":
            names = [f"{axis}{corner}{face}" for face in "12" for corner in ("tl", "tr", "bl", "br") for axis in "xy"]
            return Box.around(label, as_points(numbers(*names)))
    raise InputError(f"is a {shape.tag}, which gives no box")
