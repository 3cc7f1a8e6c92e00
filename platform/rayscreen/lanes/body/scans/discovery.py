"""Finds the scans among a user's files and folders."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rayscreen import config
from rayscreen.errors import InputError, Problem, some
from rayscreen.io import discovery, storage
from rayscreen.lanes.body.scans import tsa
from rayscreen.lanes.body.scans.frame_folders import are_front_and_back, frame_names, series_name
from rayscreen.lanes.body.scans.readers import SUFFIXES

# Fewer images than this are pictures among the data, unless their names show a scan with frames missing.
_FEWEST_FRAMES = 4
_FRAME_NAME = re.compile(r"(frame|view)?[ _-]?[0-9]+\.", re.IGNORECASE)
_FORMAT_NAME = re.compile(r"(?<![a-z])(a3daps|aps|a3d|npy|frames)(?![a-z])", re.IGNORECASE)
_KIND = discovery.Kind(
    "a scan", (*SUFFIXES, ".ahi"), lambda start: start.startswith(np.lib.format.MAGIC_PREFIX) or tsa.has_header(start)
)


@dataclass(frozen=True, slots=True)
class ScanPath:
    """The location and the id of one scan."""

    given: str  # as the user would write it
    url: str  # as any process can open it
    id: str  # the file's stem or the folder's name, which labels refer to

    @classmethod
    def of(cls, given: str) -> ScanPath:
        """Return the location and the id of the scan at a path or URL."""
        name = storage.name(given)
        stem = posixpath.splitext(name)[0] if storage.suffix(given) in SUFFIXES else name
        return cls(given, storage.absolute(given), stem.encode(errors="replace").decode())

    def stamp(self) -> str:
        """Return a string that changes when the scan's file, or any of its frame images, changes."""
        if not storage.is_folder(self.url):
            return storage.stamp(self.url)
        names = frame_names(storage.listing(self.url)[1])
        return config.fingerprint({name: storage.stamp(storage.join(self.url, name)) for name in names})


def find_scans(inputs: Iterable[str]) -> tuple[list[ScanPath], list[Problem]]:
    """Return all that may be a scan among some files and folders, and the other files in those folders.

    A folder with no scan stands for itself, so that reading it gives the user a cause.
    """
    found, skipped = list[ScanPath](), list[Problem]()
    for given in inputs:
        below, others = _scans_below(given) if storage.is_folder(given) else ({}, [])
        found += map(ScanPath.of, below or [given])
        skipped += others
    return found, skipped


def find_data_set(folder: str) -> tuple[list[ScanPath], list[Problem]]:
    """Return one scan for each id in a data set, and its other files, the doubtful ones among them."""
    if not storage.exists(folder):
        raise InputError("no such file or folder", folder)
    below, skipped = _scans_below(folder) if storage.is_folder(folder) else ({folder: False}, [])
    skipped += [_KIND.doubting(path) for path, doubtful in below.items() if doubtful]
    scans = [ScanPath.of(path) for path, doubtful in below.items() if not doubtful]
    if not scans:
        others = f". {some(skipped[::-1], 2)}" if skipped else ""
        raise InputError(f"holds no scans ({', '.join(SUFFIXES)} files or folders of frames){others}", folder)
    chosen = one_for_each_id(scans)
    skipped += [
        Problem(scan.given, f"skipped: it is {chosen[scan.id].given} in another format")
        for scan in scans
        if chosen[scan.id] is not scan
    ]
    return [scan for scan in scans if chosen[scan.id] is scan], skipped


def holds_scans(url: str, frames: bool) -> bool:
    """Return whether `url` is or holds a scan file. With `frames`, a folder of 16 or 64 numbered frames counts too."""
    if not storage.is_folder(url):
        return storage.suffix(url) in SUFFIXES
    for _, files in storage.walk(url):
        names = frame_names(files) if frames else []
        if any(storage.suffix(name) in SUFFIXES for name in files) or (
            len(names) in (16, 64) and all(map(_FRAME_NAME.match, names))
        ):
            return True
    return False


def one_for_each_id(scans: list[ScanPath]) -> dict[str, ScanPath]:
    """Return one scan for each id, in the first format of `SUFFIXES` that it comes in.

    Files are one scan only if they share a folder, or lie in folders named for their formats, as the TSA ships them.
    Different scans with the same id raise `InputError`.
    """
    chosen: dict[str, ScanPath] = {}
    formats: dict[tuple[str, int], ScanPath] = {}
    for scan in sorted(scans, key=_format_rank):
        first, same_format = chosen.setdefault(scan.id, scan), formats.setdefault((scan.id, _format_rank(scan)), scan)
        if same_format.url != scan.url or (first is not scan and _batch(first) != _batch(scan)):
            other = first if same_format.url == scan.url else same_format
            raise InputError(f"has the same name as {other.given}; a table could not tell them apart", scan.given)
    return chosen


def _batch(scan: ScanPath) -> str:
    return posixpath.normpath(_FORMAT_NAME.sub("", storage.parent(scan.url)))


def _format_rank(scan: ScanPath) -> int:
    suffix = storage.suffix(scan.url)
    return SUFFIXES.index(suffix) if suffix in SUFFIXES else len(SUFFIXES)


def _scans_below(root: str) -> tuple[dict[str, bool], list[Problem]]:
    """Return whether each possible scan is doubtful, and the files that cannot be one."""
    scans, skipped = dict[str, bool](), list[Problem]()
    for folder in discovery.survey(root, _KIND):
        for name in folder.inputs:
            scans[storage.join(folder.url, name)] = name in folder.doubtful or name.lower().endswith(".ahi")
        stems = {posixpath.splitext(name)[0] for name in folder.inputs if name not in folder.doubtful}
        visible = [name for name in folder.others if not storage.is_hidden(name)]
        frames = frame_names([name for name in visible if posixpath.splitext(name)[0] not in stems])
        named_as_frames = are_front_and_back(frames) or (bool(frames) and all(map(_FRAME_NAME.match, frames)))
        is_scan = not stems and (len(frames) >= _FEWEST_FRAMES or named_as_frames)
        if is_scan or named_as_frames or max(Counter(map(series_name, frames)).values(), default=0) > 1:
            scans[folder.url], used = folder.hidden or not is_scan, set(frames)
        else:
            used = set()
        skipped += [_KIND.skipping(storage.join(folder.url, name)) for name in folder.others if name not in used]
    return scans, skipped
