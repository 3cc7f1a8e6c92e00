"""labelme: one JSON file for each image. X-AnyLabeling writes the same form."""

import math
from dataclasses import replace
from typing import Any

from rayscreen.io import storage
from rayscreen.io.annotations.records import Box, Record, Records, as_points, claimed_size, class_name, read_rows

_ORIENTED = ("rotation", "oriented_rectangle")


def recognises(document: Any) -> bool:
    """Return whether parsed JSON is a labelme file."""
    return isinstance(document, dict) and isinstance(document.get("shapes"), list)


def read(url: str, document: dict[str, Any]) -> Records:
    """Return the record of a labelme file, which belongs to the image of the same stem."""
    rows = [(f"shape {number}", shape) for number, shape in enumerate(document["shapes"], start=1)]
    outlines = [(row, shape) for row, shape in rows if not _is_point(shape)]
    size = claimed_size(document.get("imageHeight"), document.get("imageWidth"))
    boxes, marks = read_rows(_box, outlines), len(rows) - len(outlines)
    return Records([Record("labelme", url, storage.stem(url), boxes, size, marks=marks)])


def _is_point(shape: Any) -> bool:
    return isinstance(shape, dict) and shape.get("shape_type") in ("point", "points")


def _box(shape: dict[str, Any]) -> Box | None:
    label, kind = class_name(shape["label"]), shape.get("shape_type") or "polygon"
    points = as_points([value for point in shape["points"] for value in point])
    if label == "_background_":
        return None
    if kind == "circle":  # which is given by its centre and a point on its edge
        (x, y), radius = points[0], math.dist(*points)
        points = [(x - radius, y - radius), (x + radius, y + radius)]
    box = Box.around(label, points, oriented=kind in _ORIENTED and len(points) == 4)
    if label == "__ignore__":
        return replace(box, flaw="marks a region to ignore")
    if kind in ("line", "linestrip"):
        return replace(box, flaw="is a line, which gives no box")
    return replace(box, crowd=bool(shape.get("difficult") or (shape.get("flags") or {}).get("difficult")))
