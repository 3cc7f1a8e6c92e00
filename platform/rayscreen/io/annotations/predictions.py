"""Detections as COCO results JSON."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rayscreen import boxes
from rayscreen.boxes import Detections
from rayscreen.errors import InputError, Problem, errors_for_path, some
from rayscreen.io import storage
from rayscreen.io.annotations import coco, pairing
from rayscreen.io.annotations.documents import read_json
from rayscreen.io.annotations.records import Categories, coordinate
from rayscreen.io.annotations.sets import Annotated

INCONCLUSIVE = "inconclusive"  # the category of the entry that marks an image as not screened
_STATE_CLASSES = "A `category_name` in each entry states its class outright"


def write_predictions(
    url: str,
    images: Iterable[tuple[int | str, str, Detections, bool, Categories]],
    names: Sequence[str],
) -> None:
    """Write COCO results JSON from each image's id, file, detections, whether it is inconclusive, and class ids.

    File and class names are written beside the ids, so that nothing depends on numbering. An inconclusive image
    gets an entry of that category with a score of 1, since having no entry would make it look clear.
    """
    entries = []
    for image, file, found, is_inconclusive, categories in images:
        ids = {name.casefold(): number for number, name in categories.items()}
        listed = [(names[kind], box, float(score)) for box, score, kind in zip(found.xyxy, found.scores, found.classes)]
        entries += [
            {
                "image_id": image,
                "file_name": file,
                "category_id": ids.get(name.casefold(), -1),
                "category_name": name,
                "bbox": np.concatenate([box[:2], boxes.sides(box)]).round(2).tolist(),
                "score": score,
            }
            for name, box, score in ([(INCONCLUSIVE, np.zeros(4), 1.0)] if is_inconclusive else []) + listed
        ]
    storage.write(url, json.dumps(entries).encode())


@dataclass(frozen=True)
class Predictions:
    """A file of COCO results, arranged by the images of the truth."""

    found: list[Detections]
    conclusive: np.ndarray  # for each image
    names: tuple[str, ...]  # of the classes
    unknown_ids: list[str]  # of images that the truth lacks
    problems: list[Problem]


def read_predictions(url: str, images: Sequence[Annotated], categories: Categories) -> Predictions:
    """Read COCO results. A class id means what it does in its image's annotation file, or else in `categories`."""
    lookup, unknown_ids, entries = _Lookup(images), dict[str, None](), list[tuple[int, dict[str, Any]]]()
    rows: dict[int, list[tuple]] = defaultdict(list)
    labels = [*categories.values(), *(label for image in images for label in image.labels)]
    names = {name.casefold(): name for name in dict.fromkeys(labels)}
    conclusive = np.ones(len(images), bool)
    with errors_for_path(url):
        document = read_json(url)
        if not isinstance(document, list) or not all(isinstance(entry, dict) for entry in document):
            raise InputError("is not COCO results: a list of image_id, category_id, bbox and score")
        for entry in document:
            if missing := {"image_id", "bbox", "score"} - entry.keys():
                raise InputError(f"has a prediction with no {some(sorted(missing))}")
            if (index := lookup(entry)) is None:
                unknown_ids[coco.key(entry["image_id"])] = None
            elif entry.get("category_name") == INCONCLUSIVE:
                conclusive[index] = False
            else:
                entries.append((index, entry))
        if unknown_ids and not entries and conclusive.all():
            known = some([image.id for image in images], 2)
            raise InputError(f"none of its images ({some(list(unknown_ids), 2)}) is in the truth ({known})")
        classes = _ClassNames(images, categories)
        shift = classes.shift([(index, entry) for index, entry in entries if not entry.get("category_name")])
        for index, entry in entries:
            name = str(entry.get("category_name") or classes.required(index, entry, shift))
            names.setdefault(name.casefold(), name)
            kind = list(names).index(name.casefold())
            rows[index].append((*coco.corners(entry["bbox"]), coordinate(entry["score"]), kind))
    tables = [np.array(rows[index], float).reshape(-1, 6) for index in range(len(images))]
    detections = [Detections(table[:, :4], table[:, 4], table[:, 5].astype(int)) for table in tables]
    note = f"counts classes from {int(shift < 0)} and the truth from {int(shift > 0)}, so its ids were shifted by one"
    problems = [Problem(url, f"{note}. {_STATE_CLASSES}")] if shift else []
    return Predictions(detections, conclusive, tuple(names.values()), [*unknown_ids], problems)


class _ClassNames:
    """Finds the class that a prediction's id stands for."""

    def __init__(self, images: Sequence[Annotated], categories: Categories) -> None:
        self._images, self._categories = images, [image.categories or categories for image in images]
        self._tables = {
            id(numbered): {name.casefold(): name for name in numbered.values()}
            | {coco.key(number): name for number, name in numbered.items()}
            for numbered in {id(numbered): numbered for numbered in self._categories}.values()
        }

    def name(self, index: int, entry: dict[str, Any], shift: int) -> str | None:
        """Return the class of a prediction on the image at `index`, if its shifted id stands for one."""
        number, table = coco.key(entry.get("category_id")), self._tables[id(self._categories[index])]
        if shift:
            return table.get(str(int(number) + shift)) if number.isdecimal() else None
        return table.get(number) or table.get(number.casefold())

    def required(self, index: int, entry: dict[str, Any], shift: int) -> str:
        """Return what `name` does, or raise `InputError`."""
        if name := self.name(index, entry, shift):
            return name
        known = some([f"{number} {name}" for number, name in self._categories[index].items()])
        number = coco.key(entry.get("category_id"))
        raise InputError(f"has the category_id {number:.40}, and the truth's are {known}. {_STATE_CLASSES}")

    def shift(self, entries: Sequence[tuple[int, dict[str, Any]]]) -> int:
        """Return what to add to the ids: Ultralytics counts results from 1 and labels from 0, and others the reverse.

        Ids are shifted only if all then have a class, and the predictions that lie on an object plainly agree.
        """
        if not entries:
            return 0
        from_zero = any(coco.key(entry.get("category_id")) == "0" for _, entry in entries)
        shift = 1 if from_zero else -1
        truth_from_zero = "0" in self._tables[id(self._categories[entries[0][0]])]
        if from_zero == truth_from_zero or not all(self.name(index, entry, shift) for index, entry in entries):
            return 0
        votes = {0: 0.0, shift: 0.0}
        for index, entry in entries:
            image = self._images[index]
            overlaps = boxes.iou(np.array(coco.corners(entry["bbox"])), image.xyxy)
            for tried in votes if overlaps.max(initial=0) >= 0.5 else ():
                if (self.name(index, entry, tried) or "").casefold() == image.labels[overlaps.argmax()].casefold():
                    votes[tried] += coordinate(entry["score"])
        return shift if votes[shift] > 2 * votes[0] else 0


class _Lookup:
    """Finds a prediction's image by its file, its id, its stem, or its numeric id without leading zeros."""

    def __init__(self, images: Sequence[Annotated]) -> None:
        self.urls = {image.url: index for index, image in enumerate(images)}
        self.ids = self._table([coco.key(image.id) for image in images])
        self.stems = self._table([pairing.stem(image.url) for image in images])
        self.numbers = self._table([coco.key(image.id).lstrip("0") or "0" for image in images])

    @staticmethod
    def _table(keys: list[str]) -> dict[str, int | None]:
        counts = Counter(keys)
        return {key: index if counts[key] == 1 else None for index, key in enumerate(keys)}

    def __call__(self, entry: dict[str, Any]) -> int | None:
        key, file = coco.key(entry["image_id"]), str(entry.get("file_name", ""))
        if file and storage.absolute(file) in self.urls:
            return self.urls[storage.absolute(file)]
        tries = [(self.stems, pairing.stem(file))] if file else []
        for table, name in [*tries, (self.ids, key), (self.stems, pairing.stem(key)), (self.numbers, key)]:
            if name in table:
                if table[name] is None:
                    raise InputError(f"has the image_id {key}, which several images have; add its file_name")
                return table[name]
        return None
