"""A data set of images with boxes, whatever format it came in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rayscreen.errors import InputError, Problem, some
from rayscreen.io.annotations.pairing import stem
from rayscreen.io.annotations.records import Categories
from rayscreen.io.groups import Groups

PERSON = "person"  # the class that never alarms


def person_class(names: Sequence[str]) -> int | None:
    """Return the index of the person class, or None if there is none."""
    return next((index for index, name in enumerate(names) if name.casefold() == PERSON), None)


def alarming(names: Sequence[str]) -> tuple[str, ...]:
    """Return the class names that can raise an alarm, which are all but the person class."""
    return tuple(name for name in names if name.casefold() != PERSON)


@dataclass(frozen=True)
class Annotated:
    """One image with its checked ground-truth boxes."""

    url: str
    id: int | str  # what predictions call it: COCO's id, or else the stem
    height: int
    width: int
    xyxy: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))  # in the upright image
    labels: tuple[str, ...] = ()
    crowd: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    angles: np.ndarray = field(default_factory=lambda: np.zeros(0))  # degrees, or NaN
    ignored: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))  # regions that may hold any unboxed object
    categories: Categories = field(default_factory=dict)  # how its annotation file numbers the classes
    unboxed: tuple[str, ...] = ()  # classes that it may show with no box, since its data set never labels them
    source: int = 0  # which of several data sets it comes from
    split: str | None = None
    group: str | None = None  # the user's name for images that belong on one side of a split
    bag: str | None = None  # the item that it is one of several views of
    traits: Mapping[str, str] = field(default_factory=dict)  # the user's own columns
    spoilt: bool = False  # all its boxes were left out, so it is not known to be clear either
    clear: bool = False  # one of the threat-free images that come with no annotations

    @classmethod
    def clear_at(cls, url: str, split: str | None = None) -> Annotated:
        """Return the entry for a threat-free image. The file is not read, so its height and width are 0."""
        return cls(url, stem(url), 0, 0, unboxed=(PERSON,), split=split, clear=True)

    def as_in(self, groups: Groups) -> Annotated:
        """Return the entry with what a table of groups says of it, if anything."""
        return replace(self, **vars(groups.stated[self.url])) if self.url in groups.stated else self

    def classes(self, names: Sequence[str]) -> np.ndarray:
        """Return each box's class index in `names`, ignoring case."""
        folded = [name.casefold() for name in names]
        return np.array([folded.index(label.casefold()) for label in self.labels], int)

    def unboxed_classes(self, names: Sequence[str]) -> np.ndarray:
        """Return the indices in `names` of the classes that it may show with no box."""
        unboxed = {name.casefold() for name in self.unboxed}
        return np.array([at for at, name in enumerate(names) if name.casefold() in unboxed], int)

    def is_free_of(self, names: Sequence[str]) -> bool:
        """Return whether it is known to show none of these classes: neither with a box, nor perhaps without one."""
        shown = {name.casefold() for name in self.labels + self.unboxed}
        return shown.isdisjoint(map(str.casefold, names)) and not len(self.ignored)

    def truth(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the boxes, their classes and their crowd flags. An ignored region follows as a crowd of class -1."""
        count = len(self.ignored)
        classes, crowd = np.append(self.classes(names), np.full(count, -1)), np.append(self.crowd, np.ones(count, bool))
        return np.vstack([self.xyxy, self.ignored]), classes, crowd


@dataclass(frozen=True)
class BoxSet:
    """A data set of annotated images, with the problems found while reading it."""

    url: str
    format: str
    images: list[Annotated]
    clear: list[Annotated]  # from a subfolder named clear, clear_train, clear_val or clear_test
    problems: list[Problem]  # what was left out or assumed
    rejected: list[Problem]  # files that could not be read
    faults: list[Problem]  # labels that nothing may be trained or measured on
    skipped: list[Problem]  # files that are neither images nor annotations

    @property
    def categories(self) -> Categories:
        """Return what predictions call each class, in an image that has no annotation file of its own."""
        return self.images[0].categories if self.images else {}

    def renamed(self, names: Mapping[str, str]) -> BoxSet:
        """Return the set with other names for some classes. The keys of `names` are in lower case."""

        def new(name: str) -> str:
            return names.get(name.casefold(), name)

        tables = {id(image.categories): image.categories for image in self.images}
        tables = {key: {number: new(name) for number, name in table.items()} for key, table in tables.items()}
        images = [
            replace(image, labels=tuple(map(new, image.labels)), categories=tables[id(image.categories)])
            for image in self.images
        ]
        return replace(self, images=images)

    def sound(self) -> BoxSet:
        """Return the set with only its usable images. Raise `InputError` if it has faulty labels or no such image."""
        if self.faults:
            raise InputError(f"its labels must be mended first: {some(self.faults, 3)}", self.url)
        images = [image for image in self.images if not image.spoilt]
        if not images:
            raise InputError(f"has no usable image: {some(self.rejected + self.problems, 3)}", self.url)
        return replace(self, images=images)

    def for_measuring(self) -> BoxSet:
        """Return the part to evaluate on: the test split, or else the validation split, or else the whole set."""
        for split in ("test", "val"):
            images = [image for image in self.images if image.split == split]
            if 0 < len(images) < len(self.images):
                note = Problem(self.url, f"has splits, so only the {len(images)} images of `{split}` are measured")
                clear = [image for image in self.clear if image.split == split]
                return replace(self, images=images, clear=clear, problems=[note, *self.problems])
        return self
