"""Match annotations to their images."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.io.images import is_image

_SPLIT = re.compile(r"(?<![a-z])(train(?:val|ing)?|val(?:id|idation)?|test(?:ing)?)(?![a-z])")
_SPLITS = {"tr": "train", "va": "val", "te": "test"}


def split_in(name: str) -> str | None:
    """Return `train`, `val` or `test` if a name or a relative path has a word for that split, or else None."""
    found = _SPLIT.search(name.lower())
    return _SPLITS[found[1][:2]] if found else None


def split_of_folder(url: str, root: str) -> str | None:
    """Return the split that a file's folders below `root` are named for, if any."""
    return split_in(posixpath.dirname(url.removeprefix(root)))


def unique_stems(images: Iterable[str]) -> list[str]:
    """Return each image's stem, for outputs that share one folder. Repeated ones get a number."""
    taken, stems = Counter[str](), []
    for name in map(stem, images):
        while taken[name.casefold()]:
            taken[name.casefold()] += 1
            name = f"{name}-{taken[name.casefold()]}"
        taken[name.casefold()] = 1
        stems.append(name)
    return stems


def labels_folder(folder: str) -> str:
    """Return where Ultralytics looks for the labels of a folder's images: its last `images` becomes `labels`."""
    return "/labels/".join(f"{folder}/".rsplit("/images/", 1)).removesuffix("/")


def stem(name: str) -> str:
    """Return a base name without its image extension, if it has one.

    The result is NFC-normalised, because macOS stores accents as separate code points.
    """
    base = posixpath.basename(name)
    return unicodedata.normalize("NFC", posixpath.splitext(base)[0] if is_image(base) else base)


def _folders(url: str) -> set[str]:
    return set(posixpath.dirname(url).split("/"))


class Images:
    """An index of image URLs by stem."""

    def __init__(self, urls: Iterable[str]) -> None:
        self.by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_place: dict[tuple[str, str], list[str]] = defaultdict(list)
        for url in urls:
            name, folder = stem(url), posixpath.dirname(url)
            self.by_stem[name].append(url)
            for place in {folder, labels_folder(folder)}:
                self._by_place[place, name].append(url)

    def in_place(self, image: str, file: str) -> list[str]:
        """Return the images of that name that lie beside the annotation `file`, or where YOLO's layout has them."""
        return [] if "/" in image else self._by_place.get((posixpath.dirname(file), stem(image)), [])

    def meant(self, image: str, file: str, root: str, subset: str = "") -> str | None:
        """Return the URL of the image that the annotation in `file` refers to, or None if there is none.

        If several images have that stem, the one whose path is most like the annotation's wins. A tie raises
        `InputError`.
        """

        def likeness(url: str) -> tuple[int, ...]:
            return (
                url.endswith(f"/{image}"),
                len(_folders(url) & (_folders(file) | _folders(image))),
                split_of_folder(url, root) == split_in(subset or file.removeprefix(root)),
                posixpath.dirname(url) == posixpath.dirname(file),
                "image" in storage.name(posixpath.dirname(url)).lower(),  # and not VOC's masks
            )

        urls = self.in_place(image, file) or self.by_stem.get(stem(image), [])
        if len(urls) > 1:
            urls = sorted(urls, key=likeness, reverse=True)
            if likeness(urls[0]) == likeness(urls[1]):
                raise InputError(f"could mean {urls[0]} or {urls[1]}")
        return urls[0] if urls else None
