"""Which scans a user's paths name."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass

from rayscreen import config
from rayscreen.body.scans.frame_folders import frame_names
from rayscreen.body.scans.readers import SUFFIXES
from rayscreen.io import storage
from rayscreen.io.errors import InputError

# Fewer images than this are pictures among the data, unless their names show a scan with frames missing.
_FEWEST_FRAMES = 4
_FRAME_NAME = re.compile(r"(frame|view)?[ _-]?[0-9]+\.", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ScanPath:
    given: str  # as the user would write it
    url: str  # as any process can open it
    id: str  # the file's stem or the folder's name, which labels refer to

    @classmethod
    def of(cls, given: str) -> "ScanPath":
        name = storage.name(given)
        stem = posixpath.splitext(name)[0] if storage.suffix(given) in SUFFIXES else name
        return cls(given, storage.absolute(given), stem.encode(errors="replace").decode())

    def stamp(self) -> str:
        if not storage.is_folder(self.url):
            return storage.stamp(self.url)
        names = frame_names(storage.listing(self.url)[1])
        return config.fingerprint({name: storage.stamp(storage.join(self.url, name)) for name in names})


def find_scans(inputs: Iterable[str]) -> list[ScanPath]:
    """Files stand for themselves and folders for the scans below them. A folder with none stands for itself,
    so that reading it gives the user a cause."""
    found = []
    for given in inputs:
        below = _scans_below(given) if storage.is_folder(given) else []
        found += [ScanPath.of(path) for path in below or [given]]
    return found


def find_data_set(folder: str) -> list[ScanPath]:
    """As `find_scans`, for work that needs scans to be there and each id to mean one of them."""
    if not storage.exists(folder):
        raise InputError("no such file or folder", folder)
    paths = _scans_below(folder) if storage.is_folder(folder) else [folder]
    if not paths:
        raise InputError(f"holds no scans ({', '.join(SUFFIXES)} files or folders of frames)", folder)
    return one_for_each_id([ScanPath.of(path) for path in paths])


def holds_scans(url: str, frames: bool) -> bool:
    """Scan files, or with `frames` also a folder that can only be one scan's frames."""
    if not storage.is_folder(url):
        return storage.suffix(url) in SUFFIXES
    for _, files in storage.walk(url):
        names = frame_names(files) if frames else []
        if any(storage.suffix(name) in SUFFIXES for name in files) or (
            len(names) in (16, 64) and all(map(_FRAME_NAME.match, names))
        ):
            return True
    return False


def one_for_each_id(scans: list[ScanPath]) -> list[ScanPath]:
    """One scan in several formats, as the TSA ships them, counts once, in the first format of `SUFFIXES`."""
    chosen: dict[str, ScanPath] = {}
    for scan in sorted(scans, key=_format_rank):
        first = chosen.setdefault(scan.id, scan)
        if first.url != scan.url and _format_rank(first) == _format_rank(scan):
            raise InputError(f"has the same name as {first.given}; a table could not tell them apart", scan.given)
    return [scan for scan in scans if chosen[scan.id] is scan]


def _format_rank(scan: ScanPath) -> int:
    suffix = storage.suffix(scan.url)
    return SUFFIXES.index(suffix) if suffix in SUFFIXES else len(SUFFIXES)


def _scans_below(root: str) -> list[str]:
    scans = []
    for folder, files in storage.walk(root):
        named = [name for name in files if posixpath.splitext(name)[1].lower() in SUFFIXES]
        scans += [storage.join(folder, name) for name in named]
        images = frame_names(files)
        if not named and (len(images) >= _FEWEST_FRAMES or (images and all(map(_FRAME_NAME.match, images)))):
            scans.append(folder)
    return scans
