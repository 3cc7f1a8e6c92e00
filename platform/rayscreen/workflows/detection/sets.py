"""The boxed and the clear images that a command was given."""

from dataclasses import dataclass

from rayscreen.annotations.reading import read_boxes
from rayscreen.annotations.sets import Annotated
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.io.images import find_images, is_image
from rayscreen.workflows.outcomes import Omissions


@dataclass(frozen=True)
class Labelled:
    images: list[Annotated]
    categories: dict[int | str, str]
    omissions: Omissions

    def labels(self) -> list[str]:
        return list(dict.fromkeys(label for image in self.images for label in image.labels))


def clear_images(folder: str) -> list[Annotated]:
    if not storage.exists(folder):
        raise InputError("no such file or folder", folder)
    urls = find_images([storage.absolute(folder)])
    if not any(map(is_image, urls)):
        raise InputError("holds no images", folder)
    return [Annotated.clear_at(url) for url in urls]


def merged(boxed: list[Annotated], clear: list[Annotated]) -> list[Annotated]:
    """One file may be in both, but not with a box."""
    urls = {image.url for image in clear}
    for image in boxed:
        if image.url in urls and image.labels:
            raise InputError(f"has a {image.labels[0]} box, but is also among the clear images", image.url)
    return [image for image in boxed if image.url not in urls] + clear


def labelled_images(data: str, clear: str | None) -> Labelled:
    if clear and storage.absolute(clear) == storage.absolute(data):
        return Labelled(clear_images(clear), {}, Omissions())
    found = read_boxes(data, skip=clear).sound().for_measuring()
    images = merged(found.images, clear_images(clear) if clear else found.clear)
    return Labelled(images, found.categories, Omissions(found.rejected, problems=found.problems))
