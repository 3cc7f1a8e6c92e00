"""The boxed and the clear images that a command was given."""

from collections.abc import Sequence
from dataclasses import dataclass

from rayscreen.engine.outcomes import Omissions
from rayscreen.errors import InputError, Problem, require, some
from rayscreen.io import storage
from rayscreen.io.annotations.reading import read_boxes
from rayscreen.io.annotations.records import Categories, class_name
from rayscreen.io.annotations.sets import Annotated, BoxSet
from rayscreen.io.groups import Groups, Stated
from rayscreen.io.images import find_images, is_image


@dataclass(frozen=True)
class Labelled:
    """Images to measure on, with the data's categories and a record of what was left out."""

    images: list[Annotated]
    categories: Categories
    omissions: Omissions

    def labels(self) -> list[str]:
        """Return the distinct labels, in order of first appearance."""
        return labels_of(self.images)


def labels_of(images: Sequence[Annotated]) -> list[str]:
    """Return the images' distinct labels, each as it is first spelt, in order of first appearance."""
    spellings: dict[str, str] = {}
    for label in (label for image in images for label in image.labels):
        spellings.setdefault(label.casefold(), label)
    return list(spellings.values())


def read_sets(urls: Sequence[str], clear: Sequence[str], renamings: Sequence[str]) -> list[BoxSet]:
    """Read sound data sets, with their classes renamed by each `OLD=NEW`. `clear` folders may lie inside them."""
    pairs = [[class_name(name) for name in renaming.split("=")] for renaming in renamings]
    for renaming, pair in zip(renamings, pairs):
        require(len(pair) == 2 and all(pair), f"--classes takes OLD=NEW, such as weapon=pistol, and not {renaming!r}")
    names = {old.casefold(): new for old, new in pairs}
    require(all(names[old.casefold()] == new for old, new in pairs), "--classes gives one class two new names")
    sets = [read_boxes(url, skip=clear).sound() for url in urls]
    known = labels_of([image for found in sets for image in found.images])
    declared = {name.casefold() for found in sets for name in (*known, *found.categories.values())}
    for old, _ in pairs:
        require(old.casefold() in declared, f"--classes names {old}, and the data's classes are {some(known, 20)}")
    return [found.renamed(names) for found in sets] if names else sets


def clear_images(folders: Sequence[str], otherwise: Sequence[Annotated] = ()) -> tuple[list[Annotated], list[Problem]]:
    """Return some folders' images as threat-free ones, and their other files. With none, the images are `otherwise`."""
    if not folders:
        return list(otherwise), []
    images, skipped = dict[str, Annotated](), list[Problem]()
    for folder in folders:
        if not storage.exists(folder):
            raise InputError("no such file or folder", folder)
        found, others = find_images([storage.absolute(folder)], doubtful=False)
        if not any(map(is_image, found)):
            raise InputError("holds no images", folder)
        groups = Groups.read(storage.absolute(folder), found)
        images |= {url: Annotated.clear_at(url).as_in(groups) for url in found}
        skipped += others + groups.problems
    return list(images.values()), skipped


def merged(boxed: list[Annotated], clear: list[Annotated]) -> list[Annotated]:
    """Return the boxed and the clear images as one list. A file may be in both only if it has no box."""
    urls = {image.url for image in clear}
    for image in boxed:
        if image.url in urls and image.labels:
            raise InputError(f"has a {image.labels[0]} box, but is also among the clear images", image.url)
    groups = Groups({image.url: Stated(image.group, image.bag, image.traits) for image in boxed})
    clear = [image if image.group or image.bag or image.traits else image.as_in(groups) for image in clear]
    return [image for image in boxed if image.url not in urls] + clear


def labelled_images(data: str, clear: Sequence[str] = (), classes: Sequence[str] = ()) -> Labelled:
    """Read the images to measure on: those of `data` with their boxes, and the threat-free ones of `clear`."""
    if storage.absolute(data) in map(storage.absolute, clear):
        images, skipped = clear_images(clear)
        return Labelled(images, {}, Omissions(skipped=skipped))
    found = read_sets([data], clear, classes)[0].for_measuring()
    threat_free, skipped = clear_images(clear, found.clear)
    omissions = Omissions(found.rejected, problems=found.problems, skipped=found.skipped + skipped)
    return Labelled(merged(found.images, threat_free), found.categories, omissions)
