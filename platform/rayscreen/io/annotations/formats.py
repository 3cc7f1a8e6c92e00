"""Recognise the format of each file in a data set, and read it, so that no annotation is passed over in silence."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial

from rayscreen.errors import InputError, Problem
from rayscreen.io import storage
from rayscreen.io.annotations import coco, cvat, foreign, labelme, pairing, voc, yolo
from rayscreen.io.annotations.documents import read_json, read_lines, read_xml
from rayscreen.io.annotations.records import Box, Record, Records, class_name, coordinate, read_rows
from rayscreen.io.discovery import is_side_file
from rayscreen.io.images import is_image

FORMATS = {"coco": "COCO", "voc": "VOC", "cvat": "CVAT", "labelme": "labelme", "yolo": "YOLO", "opixray": "OPIXray"}
SUFFIXES = (".json", ".xml", ".txt", *foreign.SUFFIXES)

_NUMBER = r"[-+]?[0-9][0-9.,]*(?:e[-+]?[0-9]+)?"
_OPIXRAY_ROW = re.compile(rf"(?:.{{0,255}}?\.[a-z]{{3,5}} )?(.{{1,255}}?)((?: {_NUMBER}){{4}})", re.IGNORECASE)

type _Lines = dict[int, str]


def read_files(files: Sequence[str], stems: Collection[str], describe: Callable[[str], yolo.Description]) -> Records:
    """Read all annotations among `files`, for images with these `stems`. `describe` names a folder's YOLO classes."""
    found, texts = Records(), dict[str, _Lines]()
    urls = [url for url in files if storage.suffix(url) in SUFFIXES and storage.name(url) not in yolo.NAME_LISTS]
    for url, outcome in zip(urls, storage.each(partial(_read, stems), urls, urls[0]) if urls else ()):
        if isinstance(outcome, Records):
            found.add(outcome)
        else:
            texts[url] = outcome
    found.add(_from_texts(texts, describe))
    return found


def _read(stems: Collection[str], url: str) -> Records | _Lines:
    """Return a file's records, or its lines if it is an image's text file, whose format the other files help tell."""
    try:
        match storage.suffix(url):
            case ".json":
                document = read_json(url)
                for reader in (coco, labelme):
                    if reader.recognises(document):
                        return reader.read(url, document)
            case ".xml" if voc.recognises(root := read_xml(url)):
                return voc.read(url, root)
            case ".xml" if cvat.recognises(root):
                return cvat.read(url, root, stems)
            case ".txt" if pairing.stem(storage.stem(url)) in stems:
                return _labels(url)
            case ".txt":
                return _other_text(url)
        return _unread(url)
    except InputError as error:
        return Records(rejected=[Problem(url, error.cause)])


def _labels(url: str) -> Records | _Lines:
    lines = read_lines(url)
    if message := foreign.described_text(next(iter(lines.values()), "")):
        return Records(foreign=[Problem(url, message)])
    return lines


def _other_text(url: str) -> Records | _Lines:
    """Tell labels whose image is missing from a list of images, and from any other text."""
    first = storage.read_start(url, 2**10).decode("utf-8-sig", "replace").strip().partition("\n")[0].strip()
    if not first or is_image(first) or "/ImageSets/" in url:
        return Records()
    is_row = yolo.ROW.match(first) or (is_image(first.split()[0]) and _OPIXRAY_ROW.fullmatch(first))
    return _labels(url) if is_row else _unread(url)


def _unread(url: str) -> Records:
    if message := foreign.described(url):
        return Records(foreign=[Problem(url, message)])
    if is_side_file(storage.name(url)):
        return Records()
    return Records(unknown=[Problem(url, f"skipped: it is in none of the formats {', '.join(FORMATS.values())}")])


def _from_texts(texts: dict[str, _Lines], describe: Callable[[str], yolo.Description]) -> Records:
    """Read the images' text files as YOLO's or as OPIXray's, whichever most of their rows look like."""
    rows = [line for lines in texts.values() for line in list(lines.values())[:2]]
    like_yolo = sum(bool(yolo.ROW.match(row)) for row in rows)
    like_opixray = sum(not yolo.ROW.match(row) and bool(_OPIXRAY_ROW.fullmatch(class_name(row))) for row in rows)
    found = Records()
    for url, lines in texts.items():
        if like_opixray > like_yolo:
            boxes = read_rows(_opixray_box, ((f"line {number}", line) for number, line in lines.items()))
            found.records.append(Record("opixray", url, storage.stem(url), boxes))
        elif (description := describe(storage.parent(url))).names or like_yolo or not rows:
            found.records.append(yolo.read(url, lines, description))
        else:
            found.add(_unread(url))
    return found


def _opixray_box(row: str) -> Box:
    match = _OPIXRAY_ROW.fullmatch(class_name(row))
    if not match:
        raise InputError("is not `image.jpg Class x1 y1 x2 y2`")
    return Box(match[1], tuple(map(coordinate, match[2].split())))
