"""Photos with their people, their objects, and who holds what."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rayscreen import boxes
from rayscreen.errors import InputError, Problem, some
from rayscreen.io import storage
from rayscreen.io.annotations.pairing import stem
from rayscreen.io.annotations.records import MAX_COORDINATE, class_name
from rayscreen.io.annotations.sets import Annotated
from rayscreen.io.tables import number, read_table, write_table

CORNERS = tuple(f"{box}_{corner}" for box in ("person", "object") for corner in ("x1", "y1", "x2", "y2"))
MAX_BOXES = 500  # of people, and of objects, in one photo
SAME = 0.98  # the IoU from which two boxes of a table are one, written with other rounding
_THOUSANDS = re.compile(r"[1-9]'[0-9]{3}([.,][0-9]+)?")
_WORDS = {"yes": 1.0, "no": 0.0}


@dataclass(frozen=True)
class Pair:
    """One person and one object in a photo, with a label or a score for whether the person carries it."""

    image: str  # as the file names it
    person: tuple[float, ...]
    object: tuple[float, ...]
    name: str  # of the object
    value: float  # 1 or 0 for carried, or a prediction's score
    line: int = 0


@dataclass(frozen=True)
class Photo:
    """A photo's distinct people and objects, with the labels of its listed pairs."""

    name: str
    url: str
    people: np.ndarray  # (people, 4)
    objects: np.ndarray  # (objects, 4)
    names: tuple[str, ...]  # of the objects
    carried: np.ndarray  # (objects, people): 1, 0, or -1 where the pair is not listed

    @property
    def listed(self) -> np.ndarray:
        """Return an (objects, people) mask of the pairs that have a label."""
        return self.carried >= 0

    def annotated(self) -> Annotated:
        """Return the photo as an image with its objects' boxes. It is not read, so its height and width are 0."""
        return Annotated(self.url, stem(self.name), 0, 0, self.objects, self.names, np.zeros(len(self.names), bool))

    def pairs(self, values: np.ndarray) -> Iterator[Pair]:
        """Yield the listed pairs, each with its entry of the (objects, people) `values`."""
        for held, by in np.argwhere(self.listed):
            person, thing = tuple(self.people[by].tolist()), tuple(self.objects[held].tolist())
            yield Pair(self.name, person, thing, self.names[held], float(values[held, by]))


@dataclass(frozen=True)
class PairSet:
    """The photos in a file of pairs. Its `problems` are warnings, and its `faults` make it unusable."""

    url: str
    format: str
    photos: list[Photo]
    problems: list[Problem]
    faults: list[Problem]

    def sound(self) -> PairSet:
        """Return this set, or raise `InputError` if it has faults or no usable pair."""
        if self.faults:
            raise InputError(
                f"its labels must be mended first: {some([fault.message for fault in self.faults], 3)}", self.url
            )
        if not self.photos:
            raise InputError(
                f"has no usable pair. {some([problem.message for problem in self.problems], 3)}".strip(), self.url
            )
        return self


def read_pairs(url: str, column: str = "carried") -> list[Pair]:
    """Read and validate a table of pairs. `column`, which is `carried` or `score`, holds their values."""
    pairs = []
    for line, row in read_table(url, ["image", *CORNERS, column]):
        values = []
        row |= _without_thousands_marks({key: row[key] for key in CORNERS})
        for key in (*CORNERS, column):
            try:
                values.append(
                    _WORDS[row[key].lower()] if key == column and row[key].lower() in _WORDS else number(row[key])
                )
            except ValueError:
                values.append(np.nan)
            if not abs(values[-1]) < MAX_COORDINATE:
                raise InputError(
                    f"line {line} has {row[key]!r:.30} for {key}, which is not a number under {MAX_COORDINATE:,}", url
                )
        if row["image"].casefold() in ("", "total", "grand total", "sum"):
            raise InputError(f"line {line} names no image", url)
        if values[8] not in (0, 1) and (column == "carried" or not 0 < values[8] < 1):
            allowed = "0 or 1" if column == "carried" else "from 0 to 1"
            raise InputError(f"line {line} has {row[column]} for {column}, which must be {allowed}", url)
        image, name = row["image"].replace("\\", "/").removeprefix("./"), class_name(row.get("object")) or "object"
        pairs.append(Pair(image, tuple(values[:4]), tuple(values[4:8]), name, values[8], line))
    return pairs


def _without_thousands_marks(cells: dict[str, str]) -> dict[str, str]:
    """Return a row's corners with "1,010" or "1.010" as 1010, where that cannot mean a little over one pixel.

    It cannot if it is a box's right or bottom edge, and no other corner in the row has that mark as its decimal one.
    """
    cells = dict(cells)
    for mark in ",.":
        marked = {key for key, cell in cells.items() if mark in cell}
        if all(_THOUSANDS.fullmatch(cells[key].replace(mark, "'")) for key in marked):
            for key in marked:
                if f"{key[:-1]}2" in marked:
                    cells[key] = cells[key].replace(mark, "")
    return cells


def write_pairs(url: str, pairs: Iterable[Pair], column: str) -> None:
    """Write a table of pairs, with their values in `column`, which is `carried` or `score`."""
    rows = (
        [pair.image, *pair.person, *pair.object, pair.name, int(pair.value) if column == "carried" else pair.value]
        for pair in pairs
    )
    write_table(url, ["image", *CORNERS, "object", column], rows)


def read_table_set(url: str) -> PairSet:
    """Read a table of labelled pairs, and group them by photo."""
    return gather(url, "pairs", read_pairs(url), storage.parent(url), SAME)


def gather(url: str, format: str, pairs: Sequence[Pair], folder: str, same: float, any_wins: bool = False) -> PairSet:
    """Group pairs by photo. Boxes with an IoU of at least `same` count as one person or object.

    A pair that is listed as both carried and not carried is a fault, unless `any_wins` is set. Then it is carried.
    """
    found = PairSet(url, format, [], [], [])
    by_image: dict[str, list[Pair]] = {}
    for pair in sorted(pairs, key=lambda pair: (pair.image, pair.object, pair.person)):
        if (boxes.sides(np.array([pair.person, pair.object])) <= 0).any():
            where = f"line {pair.line}" if pair.line else pair.image
            found.problems.append(Problem(url, f"{where} has a box with no area or with inverted corners; left out"))
        else:
            by_image.setdefault(pair.image, []).append(pair)
    for image, listed in by_image.items():
        people, by = _distinct([pair.person for pair in listed], same, image, url)
        objects, held = _distinct([pair.object for pair in listed], same, image, url)
        carried, names = np.full((len(objects), len(people)), -1, np.int8), [""] * len(objects)
        for pair, cell in zip(listed, zip(held, by)):
            if carried[cell] == 1 - pair.value and not any_wins:
                found.faults.append(Problem(url, f"line {pair.line} contradicts another about a pair in {image}"))
            carried[cell], names[cell[0]] = max(int(carried[cell]), pair.value), pair.name
        place = image if not storage.is_local(image) else storage.join(folder, image)
        found.photos.append(Photo(image, place, people, objects, tuple(names), carried))
    return found


def _distinct(listed: list[tuple[float, ...]], same: float, image: str, url: str) -> tuple[np.ndarray, list[int]]:
    """Return the distinct boxes, in an order independent of the table's, and each listed box's index among them."""
    kept, index = np.zeros((0, 4)), {}
    for box in sorted(set(listed)):
        overlaps = boxes.iou(np.array(box), kept)
        if overlaps.max(initial=0) >= same:
            index[box] = int(overlaps.argmax())
        elif len(kept) < MAX_BOXES:
            index[box], kept = len(kept), np.vstack([kept, box])
        else:
            raise InputError(f"has more than {MAX_BOXES} people or objects in {image}", url)
    return kept, [index[box] for box in listed]
