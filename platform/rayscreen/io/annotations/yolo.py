"""YOLO: a text file of rows for each image, and a YAML file or a list that names the classes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from rayscreen.errors import InputError, some
from rayscreen.io import storage
from rayscreen.io.annotations.documents import read_lines
from rayscreen.io.annotations.records import Box, Record, as_points, class_name, coordinate, read_rows
from rayscreen.io.yaml_files import read_yaml

NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")
YAML_SUFFIXES = (".yaml", ".yml")
ROW = re.compile(r"[-+]?[0-9]+(\.0*)?(\s+[-+0-9.,e]+){4}", re.IGNORECASE)

_USUAL_STEMS = ("data", "dataset")
_LEVELS_UP = 3  # as from set/labels/train to set
_MAX_CLASSES = 100_000
_FAR = 0.5  # how far outside 0 to 1 a value may lie, as the corner of an oriented box does


@dataclass(frozen=True)
class Description:
    """What a data set's YAML file, or its list of names, says about it."""

    url: str = ""
    names: dict[int | str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # all the keys of a YAML file
    fault: str = ""  # why it is not known which classes are meant

    @classmethod
    def read(cls, url: str) -> Description | None:
        """Return what a YAML file says, or None if it names no classes and so is not about a data set."""
        settings = read_yaml(url, repeated_keys=True)
        if not isinstance(settings, dict):
            return None
        names, count = settings.get("names"), str(settings.get("nc"))
        if names is None and count.isdecimal() and int(count) <= _MAX_CLASSES and "train" in settings:
            names = _listed_names(storage.parent(url)) or [f"class_{number}" for number in range(int(count))]
        if not isinstance(names, list | dict):
            return None
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return cls(url, {int(number): class_name(name) for number, name in pairs if str(number).isdecimal()}, settings)

    @classmethod
    def in_folder(cls, folder: str) -> Description | None:
        """Return what a folder's data.yaml says, or else its other YAML files if they agree on the classes."""
        urls = [storage.join(folder, name) for name in storage.listing(folder)[1] if name.endswith(YAML_SUFFIXES)]
        usual = [url for url in urls if storage.stem(url) in _USUAL_STEMS]
        found = list(filter(None, map(cls.read, usual[:1]))) or list(filter(None, map(cls.read, urls)))
        if any(other.names != found[0].names for other in found):
            rivals = some([storage.name(other.url) for other in found])
            return cls(found[0].url, fault=f"could have the classes of any of {rivals}; name the one that is meant")
        return found[0] if found else None

    @property
    def keypoint_values(self) -> int:
        """Return how many values of keypoints follow the box in each row."""
        match self.settings.get("kpt_shape"):
            case [int(keypoints), int(values)]:
                return keypoints * values
        return 0


def describer(root: str) -> Callable[[str], Description]:
    """Return a function that gives the description for a folder of labels, from the nearest one at or above it.

    A YAML file inside the data set at `root` comes before a list of names, which labelling tools leave behind.
    """
    yaml_in = cache(Description.in_folder)

    @cache
    def describe(folder: str) -> Description:
        above = [folder]
        while len(above) < _LEVELS_UP or above[-1].startswith(f"{root}/"):
            above.append(storage.parent(above[-1]))
        inside = (yaml_in(place) for place in above if f"{place}/".startswith(f"{root}/"))
        nearest = (yaml_in(place) or _from_list(place) for place in above)
        return next(filter(None, inside), None) or next(filter(None, nearest), Description())

    return describe


def _listed_names(folder: str) -> list[str]:
    present = storage.listing(folder)[1]
    urls = [storage.join(folder, name) for name in NAME_LISTS if name in present]
    return list(map(class_name, read_lines(urls[0]).values())) if urls else []


def _from_list(folder: str) -> Description | None:
    return Description(folder, dict(enumerate(names))) if (names := _listed_names(folder)) else None


def read(url: str, lines: dict[int, str], description: Description) -> Record:
    """Return the record of a file of labels."""
    unnamed = []

    def box(line: str) -> Box:
        number, *values = map(coordinate, line.split())
        shape, name = _shape(values, description), description.names.get(number, "")  # type: ignore[call-overload]
        if not name:
            unnamed.append(number)
        return replace(shape, label=name)

    boxes = read_rows(box, ((f"line {number}", line) for number, line in lines.items()))
    fault = description.fault
    if unnamed and not fault:
        where = f" in {description.url}" if description.names else "; add a classes.txt, or name the set's YAML file"
        fault = f"has the class id {unnamed[0]:g}, which has no name{where}"
    return Record("yolo", url, storage.stem(url), boxes, relative=True, categories=description.names, fault=fault)


def _shape(values: list[float], description: Description) -> Box:
    """Return the box, the oriented box or the polygon's bounds that a row gives after its class."""
    task = description.settings.get("task")
    if _starts_with_box(values, description):
        x, y, width, height = given = values[:4]
        box = Box("", (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    elif len(values) >= 6 and not description.keypoint_values:
        given = values[: len(values) // 2 * 2]  # A prediction ends with its confidence.
        box = Box.around("", as_points(given), oriented=len(given) == 8 and (task == "obb" or _is_parallelogram(given)))
    else:
        wanted = f"the {description.keypoint_values + 5} of `kpt_shape`" if description.keypoint_values else "a polygon"
        raise InputError(f"is a row of {len(values) + 1} values, not `class x y width height` or {wanted}")
    if not all(-_FAR <= value <= 1 + _FAR for value in given):
        raise InputError("has values far outside 0 to 1, although YOLO's are shares of the image's size")
    return box


def _starts_with_box(values: list[float], description: Description) -> bool:
    """Return whether a row is a box, which keypoints, a confidence and a track's id may follow."""
    rest, task = values[4:], description.settings.get("task")
    if len(values) <= 4 or task == "pose":
        return len(values) >= 4
    if description.keypoint_values:
        return 0 <= len(rest) - description.keypoint_values <= 2
    if task in ("obb", "segment"):
        return False
    is_tracked = len(rest) == 2 and rest[1].is_integer() and rest[1] > 1
    visibility = set(rest[2::3])  # of each keypoint, which is 0, 1 or 2
    has_keypoints = len(rest) % 3 == 0 and visibility <= {0, 1, 2} and (2 in visibility or len(rest) % 2 == 1)
    return len(rest) == 1 or is_tracked or has_keypoints


def _is_parallelogram(values: list[float]) -> bool:
    """Return whether four corners may be a rectangle's, whose angles change with the image's aspect ratio."""
    return all(abs(values[at] + values[at + 4] - values[at + 2] - values[at + 6]) < 0.004 for at in (0, 1))
