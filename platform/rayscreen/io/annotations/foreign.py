"""Formats of annotations that are not read, but are named, each with a way to convert it."""

import re

from rayscreen.io import storage

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".mat", ".tfrecord", ".record")  # that no reader takes

_START_BYTES = 2**14
_NUMBER = r"[-+]?[0-9.]+(?:e[-+]?[0-9]+)?"
_EXPORT, _REWRITE = "export it again as COCO", "rewrite it as COCO, VOC or YOLO"
_DOTA = "convert it to YOLO with Ultralytics' `convert_dota_to_yolo_obb`"
_CVAT = "import it into CVAT, and export it as COCO"
# Each format with a pattern for the start of its files, and the remedy. The first that matches names the file.
_FORMATS = [
    (name, re.compile(pattern, re.DOTALL | re.IGNORECASE), remedy)
    for name, pattern, remedy in (
        ("Label Studio's JSON", r'\[.*"(rectanglelabels|polygonlabels|from_name|completed_by)"', _EXPORT),
        ("VIA's JSON or CSV", r'.*("shape_attributes"|_via_|region_shape_attributes)', _EXPORT),
        ("Supervisely's JSON", r'\{.*"classTitle"', _EXPORT),
        ("Darwin's JSON", r'\{.*"(schema_ref|bounding_box)"', _EXPORT),
        ("Labelbox's JSON", r'.*"(data_row|DataRow ID)"', _REWRITE),
        ("VoTT's JSON", r'\{.*"asset".*"regions"', "export it again as Pascal VOC"),
        ("Create ML's JSON", r'\[.*"coordinates"', _REWRITE),
        ("Datumaro's JSON", r'\{.*"(dm_format_version|label_id)"', _CVAT),
        ("COCO's panoptic JSON", r'\{.*"(segments_info|isthing)"', "use the instances file that comes with it"),
        ("Open Images' CSV", r"ImageID,[^\n]*XMin", _CVAT),
        ("a table of boxes", r'(?!input,decision)[^\n]*(?<![a-z_])(x_?min|bbox_?x|x1)"? ?[,;\t]', _REWRITE),
        ("DOTA's text", rf"(imagesource:|gsd:|({_NUMBER} ){{8}}(?!e[-+0-9])[a-z])", _DOTA),
        ("KITTI's text", rf"[a-z_]+( {_NUMBER}){{14}}", _CVAT),
        ("MOT's text", rf"[0-9]+,-?[0-9]+(,{_NUMBER}){{6,8}}\s", _CVAT),
        ("VisDrone's text", r"[0-9]+(,[0-9]+){7},?\s", _REWRITE),
        ("a list of images and their boxes", rf"[^\n]*\.(jpe?g|png)[ ,]({_NUMBER},){{4}}", _REWRITE),
    )
]  # fmt: skip


def described(url: str) -> str | None:
    """Return a message that names the format of a file and how to convert it, or None if it is in no known one."""
    if storage.suffix(url) in (".tfrecord", ".record"):
        return _message("TensorFlow's records", _CVAT)
    return described_text(storage.read_start(url, _START_BYTES).decode("utf-8-sig", "replace"))


def described_text(start: str) -> str | None:
    """Return what `described` does, for a file that starts with this text."""
    start = start[:_START_BYTES].lstrip() + "\n"
    return next((_message(name, remedy) for name, pattern, remedy in _FORMATS if pattern.match(start)), None)


def _message(name: str, remedy: str) -> str:
    return f"is {name}, which is not read as annotations; {remedy}"
