"""The boxed and the clear images that a command was given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rayscreen.engine.outcomes import Omissions
from rayscreen.errors import InputError, Problem
from rayscreen.io import storage
from rayscreen.io.annotations.reading import read_boxes
from rayscreen.io.annotations.records import Categories
from rayscreen.io.annotations.sets import Annotated
from rayscreen.io.images import find_images, is_image


@dataclass(frozen=True)
class Labelled:
    """Images to measure on, with the data's categories and a record of what was left out."""

    images: list[Annotated]
    categories: Categories
    omissions: Omissions

    def labels(self) -> list[str]:
        """Return the distinct labels, in order of first appearance."""
        return list(dict.fromkeys(label for image in self.images for label in image.labels))


def clear_images(folder: str | None, otherwise: Sequence[Annotated] = ()) -> tuple[list[Annotated], list[Problem]]:
    """Return a folder's images as threat-free ones, and its other files. With no folder, the images are `otherwise`."""
    if not folder:
        return list(otherwise), []
    if not storage.exists(folder):
        raise InputError("no such file or folder", folder)
    urls, skipped = find_images([storage.absolute(folder)], doubtful=False)
    if not any(map(is_image, urls)):
        raise InputError("holds no images", folder)
    return [Annotated.clear_at(url) for url in urls], skipped


def merged(boxed: list[Annotated], clear: list[Annotated]) -> list[Annotated]:
    """Return the boxed and the clear images as one list. A file may be in both only if it has no box."""
    urls = {image.url for image in clear}
    for image in boxed:
        if image.url in urls and image.labels:
            raise InputError(f"has a {image.labels[0]} box, but is also among the clear images", image.url)
    groups = {image.url: image.group for image in boxed}
    clear = [replace(image, group=image.group or groups.get(image.url)) for image in clear]
    return [image for image in boxed if image.url not in urls] + clear


def labelled_images(data: str, clear: str | None) -> Labelled:
    """Read the images to measure on: those of `data` with their boxes, and the threat-free ones of `clear`."""
    if clear and storage.absolute(clear) == storage.absolute(data):
        images, skipped = clear_images(clear)
        return Labelled(images, {}, Omissions(skipped=skipped))
    found = read_boxes(data, skip=clear).sound().for_measuring()
    threat_free, skipped = clear_images(clear, found.clear)
    omissions = Omissions(found.rejected, problems=found.problems, skipped=found.skipped + skipped)
    return Labelled(merged(found.images, threat_free), found.categories, omissions)
