"""Pascal VOC: one XML file for each image."""

import math
from dataclasses import replace

from lxml import etree

from rayscreen.errors import InputError
from rayscreen.io import storage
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

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def recognises(root: Element) -> bool:
    """Return whether parsed XML is a VOC file."""
    return root.tag.lower() == "annotation"


def read(url: str, root: Element) -> Records:
    """Return the record of a VOC file. It belongs to the image of the same stem, since <filename> is so often wrong."""
    boxes = read_rows(_box, ((f"line {element.sourceline}", element) for element in root.findall("object")))
    size = claimed_size(root.findtext("size/height"), root.findtext("size/width"))
    return Records([Record("voc", url, storage.stem(url), boxes, size)])


def _box(element: Element) -> Box | None:
    name = class_name(element.findtext("name"))
    if is_set(element.findtext("deleted")) or not (name or "".join(element.xpath("bndbox//text()")).strip()):
        return None
    box = _shape(name, element)
    if angle := (element.findtext("orientation") or "").strip():
        box = replace(box, angle=coordinate(angle))
    return replace(box, crowd=is_set(element.findtext("difficult")))


def _shape(name: str, element: Element) -> Box:
    """Return an object's box, from VOC's own element or from those that roLabelImg, CVAT and LabelMe add."""
    if (turned := element.find("robndbox")) is not None:
        x, y, width, height, radians = (coordinate(turned.findtext(tag)) for tag in ("cx", "cy", "w", "h", "angle"))
        return Box.turned(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(radians))
    if element.find("bndbox/xmin") is not None:
        xyxy = tuple(coordinate(element.findtext(f"bndbox/{corner}")) for corner in _CORNERS)
        rotation = element.findtext("attributes/attribute[name='rotation']/value")
        return Box.turned(name, xyxy, coordinate(rotation)) if rotation else Box(name, xyxy)
    if values := element.xpath("polygon/pt/x/text() | polygon/pt/y/text() | polygon/*[not(*)]/text()"):
        return Box.around(name, as_points(values))
    raise InputError("has an <object> with no <bndbox>")


def document(image: str, shape: tuple[int, ...], boxes: list[Box], source: str | None = None) -> bytes:
    """Return the VOC XML for one image, whose `shape` starts with its height and width. `source` made it."""

    def fill(parent: Element, **values: object) -> Element:
        for tag, value in values.items():
            etree.SubElement(parent, tag).text = str(value)
        return parent

    root = fill(etree.Element("annotation"), filename=image)
    fill(etree.SubElement(root, "size"), width=shape[1], height=shape[0], depth=3)
    if source:
        fill(etree.SubElement(root, "source"), annotation=source)
    for box in boxes:
        element = fill(etree.SubElement(root, "object"), name=box.label)
        fill(etree.SubElement(element, "bndbox"), **dict(zip(_CORNERS, box.xyxy)))
        if not math.isnan(box.angle):
            fill(element, orientation=box.angle)
    return etree.tostring(root, encoding="utf-8")
