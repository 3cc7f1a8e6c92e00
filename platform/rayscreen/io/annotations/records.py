"""The raw annotations that each format's reader returns, before they are checked against the images."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rayscreen.errors import InputError, Problem

MAX_COORDINATE = 10**12

type Categories = Mapping[int | str, str]  # class names by the ids that a format gives them
type Point = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Box:
    """One labelled box, as its annotation file gives it."""

    label: str
    xyxy: tuple[float, ...] = (0, 0, 0, 0)  # The empty box stands for a place that is not known.
    crowd: bool = False  # neither an object to find nor background: a crowd, or an object marked as difficult
    angle: float = math.nan  # of the object's long axis, in degrees clockwise from pointing right
    corners: tuple[Point, ...] = ()  # of an oriented box, which give the angle
    row: str = ""  # where it stands in its file, such as "line 3"
    flaw: str = ""  # why the row cannot be used

    @classmethod
    def around(cls, label: str, points: Sequence[Point], oriented: bool = False) -> Box:
        """Return the bounds of a polygon. If it is `oriented`, its points are the four corners of a rectangle."""
        xs, ys = zip(*points)
        return cls(label, (min(xs), min(ys), max(xs), max(ys)), corners=tuple(points) if oriented else ())

    @classmethod
    def turned(cls, label: str, xyxy: Sequence[float], degrees: float) -> Box:
        """Return the oriented box that results from turning a box clockwise about its centre."""
        left, top, right, bottom = xyxy
        corners = ((left, top), (right, top), (right, bottom), (left, bottom))
        if not degrees or right <= left or bottom <= top:
            return cls(label, tuple(xyxy), corners=corners)
        x, y = (left + right) / 2, (top + bottom) / 2
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        points = [(x + (a - x) * cos - (b - y) * sin, y + (a - x) * sin + (b - y) * cos) for a, b in corners]
        return cls.around(label, [(round(a, 9), round(b, 9)) for a, b in points], oriented=True)

    @property
    def is_turned(self) -> bool:
        """Return whether this is an oriented box whose sides do not run along the image's."""
        return bool(self.corners) and min(abs(a - b) for a, b in zip(*self.corners[:2])) > 1e-5


@dataclass(frozen=True)
class Record:
    """One image's annotations in one file."""

    format: str
    file: str  # the annotation file
    image: str  # the image's stem, or the path that a file for many images gives
    boxes: list[Box]
    size: tuple[float, float] | None = None  # the height and width that they claim
    relative: bool = False  # coordinates are shares of the image's size
    id: int | str | None = None
    categories: Categories = field(default_factory=dict)  # where the format numbers its classes
    subset: str = ""  # the name of its split, where the file gives one
    marks: int = 0  # points and tags, which may stand for an object but give no box
    fault: str = ""  # why nothing may be trained or measured on a data set that uses this record


@dataclass
class Records:
    """The annotations of some files, with the problems found on the way."""

    records: list[Record] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    rejected: list[Problem] = field(default_factory=list)  # files that could not be read
    faults: list[Problem] = field(default_factory=list)  # labels that nothing may be trained or measured on
    foreign: list[Problem] = field(default_factory=list)  # annotations in a format that is not read
    unknown: list[Problem] = field(default_factory=list)  # files that only may be annotations

    def add(self, other: Records) -> None:
        """Append everything that `other` holds."""
        for name, entries in vars(other).items():
            getattr(self, name).extend(entries)


def read_rows[Row](read: Callable[[Row], Box | None], rows: Iterable[tuple[str, Row]]) -> list[Box]:
    """Return the box of each named row that has one. A row that cannot be read becomes a box with a flaw."""
    boxes = []
    for name, row in rows:
        try:
            box = read(row)
        except InputError as error:
            box = Box("", flaw=error.cause)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            box = Box("", flaw=f"lacks {error}" if isinstance(error, KeyError) else "is malformed")
        if box:
            boxes.append(replace(box, row=name, flaw=box.flaw or ("" if box.label else "has no name")))
    return boxes


def coordinate(text: object) -> float:
    """Parse a number with a decimal point or comma. Raise `InputError` if it is malformed or absurdly large."""
    try:
        value = float(str(text).replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) < MAX_COORDINATE:
        raise InputError(f"has {text!r:.30} where a number belongs")
    return value


def as_points(values: Sequence[Any]) -> list[Point]:
    """Return the points of a flat list of x and y values."""
    numbers = list(map(coordinate, values))
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def claimed_size(height: object, width: object) -> tuple[float, float] | None:
    """Return the height and width that a file claims for its image, or None if it gives no usable ones."""
    try:
        size = coordinate(height), coordinate(width)
    except InputError:
        return None
    return size if min(size) > 0 else None


def class_name(text: object) -> str:
    """Return a class name with its whitespace collapsed to single spaces, or an empty string for None."""
    return "" if text is None else " ".join(str(text).split())


def is_set(flag: object) -> bool:
    """Return whether a flag is on, in any of the ways that JSON and XML files spell that."""
    return str(flag).strip().lower() in ("1", "1.0", "true")
