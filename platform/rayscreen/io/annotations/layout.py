"""Which images and annotation files the path that a user names stands for, and the splits that its maker gave them."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from rayscreen.errors import InputError, Problem, some
from rayscreen.io import storage
from rayscreen.io.annotations import pairing, yolo
from rayscreen.io.annotations.documents import MAX_XML_BYTES, read_lines
from rayscreen.io.images import find_images, is_image

SPLITS = ("train", "val", "test")  # An image that is in several belongs to the last of them.

_IMAGE_FOLDER = re.compile(r"(?<![a-z])(jpeg)?(images?|imgs?)$", re.IGNORECASE)
_ANNOTATION_FOLDER = re.compile(r"(?<![a-z])(labels?|annotations?|xmls?)$", re.IGNORECASE)
_SPLIT_FOLDER = re.compile(r"train|val|valid|validation|test", re.IGNORECASE)
_SPLIT_KEYS = {"train": ("train",), "val": ("val", "validation", "valid"), "test": ("test",)}


@dataclass
class Layout:
    """The files of one data set."""

    root: str
    images: list[str]
    files: list[str]  # that may be annotations
    describe: Callable[[str], yolo.Description]
    skipped: list[Problem] = field(default_factory=list)  # files that are not images
    splits: dict[str, str] = field(default_factory=dict)  # by image, as a YAML file or lists of images give them
    problems: list[Problem] = field(default_factory=list)
    unlisted: set[str] = field(default_factory=set)  # images that the YAML file which was named leaves out
    is_one_file: bool = False  # The user named one file of annotations, so other images are no part of the set.

    @classmethod
    def of(cls, url: str) -> Layout:
        """Return the layout of a folder, of a YOLO YAML file or of one file of annotations."""
        if storage.is_folder(url):
            return _of_folder(url)
        if storage.suffix(url) in yolo.YAML_SUFFIXES:
            return _of_yaml(url)
        layout = _below(storage.parent(url))
        layout.files, layout.skipped, layout.is_one_file = [url], [], True
        return layout

    def files_beside(self) -> list[str]:
        """Return the annotation files that go with an image folder such as set/images or set/images/train."""
        for folder, inner in ((self.root, ""), (storage.parent(self.root), storage.name(self.root))):
            if _IMAGE_FOLDER.search(storage.name(folder)):
                above = storage.parent(folder)
                names = [name for name in storage.listing(above)[0] if _ANNOTATION_FOLDER.search(name)]
                places = [storage.join(above, name, inner) for name in names]
                return [file for place in places if storage.is_folder(place) for file in storage.files_below(place)]
        return []


def _below(root: str) -> Layout:
    found, skipped = find_images([root], doubtful=False)
    images = list(filter(is_image, found))
    if not images and _ANNOTATION_FOLDER.search(storage.name(root)):
        images = list(filter(is_image, storage.files_below(storage.parent(root))))
    return Layout(root, images, storage.files_below(root), yolo.describer(root), skipped)


def _of_folder(root: str) -> Layout:
    layout = _below(root)
    if not layout.images and (description := yolo.Description.in_folder(root)) and not description.fault:
        return _of_yaml(description.url)
    lists = {storage.stem(url): url for url in layout.files if posixpath.dirname(url).endswith("ImageSets/Main")}
    by_stem = {
        pairing.stem(line): pairing.split_in(name)
        for name in ("trainval", *SPLITS)
        if name in lists
        for line in read_lines(lists[name], MAX_XML_BYTES).values()
    }
    layout.splits = {image: split for image in layout.images if (split := by_stem.get(pairing.stem(image)))}
    for folder in _described_folders(layout):
        with suppress(InputError):  # A damaged YAML file is named once its classes are needed.
            description = yolo.Description.in_folder(folder) or yolo.Description(storage.join(folder, "data.yaml"))
            layout.splits |= _Lister(description, layout.images).splits(layout.problems)
    return layout


def _described_folders(layout: Layout) -> list[str]:
    """Return the root if it has text files or a YAML file, and the folders below it that have a data.yaml."""
    folders = [posixpath.dirname(url) for url in layout.files if url.endswith(("/data.yaml", "/dataset.yaml"))]
    has_text = any(url.endswith(".txt") for url in layout.files)
    return list(dict.fromkeys([layout.root, *folders])) if has_text else []


def _of_yaml(url: str) -> Layout:
    """Return the images that a YAML file lists, and for a path that leads nowhere those in the folders beside it."""
    description, problems = yolo.Description.read(url), list[Problem]()
    if description is None:
        raise InputError("has no `names`, so it is not the YAML file of a YOLO data set", url)
    lister = _Lister(description)
    splits = lister.splits(problems)
    layout = Layout(lister.root, list(splits), [], lambda _: description, lister.skipped)
    if not splits:
        layout = _below(lister.root)
    elif lister.lacking:
        for image in _below(lister.root).images:
            if (split := pairing.split_of_folder(image, lister.root) or "train") in lister.lacking:
                splits.setdefault(image, split)
        layout.images = list(splits)
    folders = dict.fromkeys(map(posixpath.dirname, splits))
    near = [url for folder in folders for place in (folder, pairing.labels_folder(folder)) for url in _files_in(place)]
    if not any(file.endswith(".txt") and storage.name(file) not in yolo.NAME_LISTS for file in near):
        near += storage.files_below(lister.root)
    layout.files = list(dict.fromkeys([*layout.files, *near]))
    layout.unlisted = set(filter(is_image, near)).difference(layout.images)
    layout.describe, layout.splits, layout.problems = lambda _: description, splits, problems
    return layout


def _files_in(folder: str) -> list[str]:
    return [storage.join(folder, name) for name in storage.listing(folder)[1]] if storage.is_folder(folder) else []


class _Lister:
    """Follows the paths in a YAML file as Ultralytics does. Those of another machine are sought beside the file.

    No path leads to another store or host than the file's own.
    """

    def __init__(self, description: yolo.Description, known: Sequence[str] | None = None) -> None:
        self._url, self._settings, self._known = description.url, description.settings, known
        self._folder, self._files_in = storage.parent(description.url), cache(lambda url: set(_files_in(url)))
        path = str(self._settings.get("path") or "")
        homes = [self._folder, storage.join(self._folder, "datasets"), storage.join(self._folder, "../datasets")]
        homes.insert(1, storage.absolute(".") if storage.is_local(self._folder) else self._folder)
        bases = [base for home in homes if path and (base := self._joined(home, path)) and storage.is_folder(base)]
        self._bases = list(dict.fromkeys([*bases, self._folder]))
        self.root, self.skipped = self._bases[0], list[Problem]()
        self.lacking: set[str] = set()  # the splits to seek by the names of folders

    def splits(self, problems: list[Problem]) -> dict[str, str]:
        """Return the split of each listed image. A split with the very images of an earlier one is no split at all."""
        listed: dict[str, list[str]] = {}
        for split, keys in _SPLIT_KEYS.items():
            images = [image for entry in self._entries(keys) for image in self._images(split, entry, problems)]
            if images and set(images) not in map(set, listed.values()):
                listed[split] = images
        splits = {image: split for split, images in listed.items() for image in images}
        if twice := [image for split, images in listed.items() for image in images if splits[image] != split]:
            message = f"has {len(twice)} images in two splits, which are not trained on: {some(twice, 3)}"
            problems.append(Problem(self._url, message))
        return splits

    def _entries(self, keys: Sequence[str]) -> list[Any]:
        """Return a split's paths. Darknet's layout has no YAML file, but lists such as train.txt."""
        if not any(key in self._settings for names in _SPLIT_KEYS.values() for key in names):
            lists = [storage.join(self._folder, f"{key}.txt") for key in keys]
            return [storage.name(url) for url in lists if url in self._files_in(self._folder)]
        given: Any = next(filter(None, map(self._settings.get, keys)), [])
        return given if isinstance(given, list) else [given]

    def _images(self, split: str, entry: Any, problems: list[Problem]) -> list[str]:
        places = self._places(str(entry), self._bases)
        place, is_exact = next((found for found in places if storage.exists(found[0])), (None, False))
        if place is None:
            self.lacking.add(split)
            return []
        if storage.is_folder(place):
            images = self._below(place)
            # A guessed folder, such as `images`, may hold the other splits too.
            named = {image: split if is_exact else pairing.split_of_folder(image, place) or split for image in images}
            self.lacking |= set(named.values()) - {split}
            return [image for image in images if named[image] == split]
        lines = list(read_lines(place, MAX_XML_BYTES).values()) if not is_image(place) else [place]
        found = {line: self._listed(line, posixpath.dirname(place)) for line in lines if is_image(line)}
        if missing := [line for line, image in found.items() if not image]:
            problems.append(Problem(place, f"lists {len(missing)} images that do not exist: {some(missing, 3)}"))
        return list(filter(None, found.values()))

    def _below(self, folder: str) -> list[str]:
        if self._known is not None:
            return [image for image in self._known if image.startswith(f"{folder}/")]
        found, skipped = find_images([folder], doubtful=False)
        self.skipped += skipped
        return list(filter(is_image, found))

    def _listed(self, line: str, folder: str) -> str | None:
        places = (place for place, _ in self._places(line, [folder, *self._bases]))
        return next((place for place in places if place in self._files_in(posixpath.dirname(place))), None)

    def _places(self, path: str, bases: Sequence[str]) -> Iterator[tuple[str, bool]]:
        """Yield where a path may lead, and whether Ultralytics looks there. Then come ever shorter ends of the path."""
        path = path.replace("\\", "/")
        for base in bases:
            for exact in dict.fromkeys([path, path.removeprefix("../")]):
                if place := self._joined(base, exact):
                    yield place, True
        parts = [part for part in path.split("/") if part not in ("", ".", "..")]
        for start in range(len(parts)):
            if start and _SPLIT_FOLDER.fullmatch(parts[start - 1]) and not pairing.split_in("/".join(parts[start:])):
                return  # Without its split's name, the end would lead to every split's images.
            yield from ((storage.join(base, *parts[start:]), False) for base in bases)

    def _joined(self, base: str, path: str) -> str | None:
        store = "" if storage.is_local(base) else "/".join(base.split("/")[:3])
        path = path.replace("\\", "/")
        if "://" in path or "::" in path:
            return path.rstrip("/") if store and path.startswith(f"{store}/") else None
        return store + posixpath.normpath(posixpath.join(base.removeprefix(store) or "/", path)).rstrip("/")
