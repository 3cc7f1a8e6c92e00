"""Watched folders, in which each file that a scanner writes is screened once it is complete, and only once.

A folder is listed again and again, since a network share sends no notice of new files. A decision's key comes from its
file's place and contents, so the audit log itself says which files have been screened.
"""

import asyncio
import fcntl
import hashlib
import logging
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import psutil

from rayscreen.errors import InputError, printable, require
from rayscreen.io import storage
from rayscreen.io.discovery import is_finished_input
from rayscreen.service.audit import Origin, key_of
from rayscreen.service.review.store import ReviewStore

SETTLE_S = 1.0  # for which a file must stay unchanged
PATIENCE_S = 30.0  # for which one that cannot be read may still be awaiting its end
_LEAST_PAUSE_S, _PAUSE_FACTOR = 0.2, 10  # Listing takes at most a tenth of the time.
_AT_ONCE = 4
_SHARES = ("nfs", "cifs", "smb", "9p", "ceph", "fuse")  # file systems that may refuse a lease whoever has the file open

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WatchedFolder:
    """A folder that a scanner writes one lane's inputs to."""

    lane: str
    path: str  # absolute
    source: str


@dataclass(frozen=True)
class Arrival:
    """A file that has stopped changing."""

    lane: str
    origin: Origin
    data: bytes
    fault: str | None  # why it could not be opened
    is_overdue: bool  # It gets a decision even if it cannot be read.


def watched_folders(given: Sequence[str], served: Collection[str], own: Sequence[str]) -> list[WatchedFolder]:
    """Return the folders that `LANE=FOLDER` settings name. None may hold another, or the service's `own` files."""
    folders = list[WatchedFolder]()
    for setting in given:
        lane, _, folder = setting.partition("=")
        require(bool(folder), f"--watch takes LANE=FOLDER, such as baggage=incoming, not {setting!r}")
        require(lane in served, f"--watch names the lane {lane!r}, and the served ones are {', '.join(served)}")
        if not (storage.is_local(folder) and storage.is_folder(folder)):
            raise InputError("is not a local folder, so it cannot be watched", folder)
        path = Path(storage.resolved(folder))
        if any(Path(storage.resolved(url)).is_relative_to(path) for url in own):
            raise InputError("holds the audit log, the review store or the tokens, so it cannot be watched", folder)
        if any(path.is_relative_to(other.path) or Path(other.path).is_relative_to(path) for other in folders):
            raise InputError("overlaps another watched folder, so its files would be screened twice", folder)
        folders.append(WatchedFolder(lane, str(path), printable(path.name)))
    names = [(folder.lane, folder.source) for folder in folders]
    return [
        replace(folder, source=printable(folder.path)) if names.count(name) > 1 else folder
        for folder, name in zip(folders, names)
    ]


class Watcher:
    """Finds the files of one folder that are due, and hands them to `screen`, which returns whether it logged one."""

    def __init__(
        self, folder: WatchedFolder, store: ReviewStore, most_bytes: int, screen: Callable[[Arrival], Awaitable[bool]]
    ) -> None:
        self.folder, self._store, self._most_bytes, self._screen = folder, store, most_bytes, screen
        self._waiting: dict[str, tuple[str, float, float]] = {}  # each file's stamp, when it got it, and when it is due
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._sees_writers = _grants_leases(folder.path)
        self._unlisted: list[OSError] = []  # for each subfolder that could not be listed last time
        self.is_failing = False

    @cached_property
    def _done(self) -> dict[str, str]:
        """Return the stamps of the files that have been screened, by their names."""
        return {os.fsdecode(name): stamp for name, stamp in self._store.stamps(self.folder.path).items()}

    async def run(self) -> None:
        """Watch until cancelled. A fault, such as a share that is gone, is told once and then waited out."""
        while True:
            try:
                started = time.monotonic()
                due = await asyncio.to_thread(self._due)
                pause = max(_LEAST_PAUSE_S, _PAUSE_FACTOR * (time.monotonic() - started))
                async with asyncio.TaskGroup() as group:
                    for name in due:
                        group.create_task(self._take(name))
                if self._unlisted:
                    raise self._unlisted[0]
                self.is_failing, pause = False, 0 if due else pause
            except* Exception as errors:
                if not self.is_failing:
                    _log.error("%s", printable(f"{self.folder.path} cannot be watched: {errors.exceptions[0]}"))
                self.is_failing, pause = True, SETTLE_S
            await asyncio.sleep(pause)

    def _due(self) -> list[str]:
        """List the folder, and return the names of the files that have settled, oldest first."""
        self._unlisted = []
        stamps, now = dict(_stamps(self.folder.path, self._unlisted)), time.monotonic()
        if gone := self._done.keys() - stamps.keys():
            self._store.set_stamps(self.folder.path, dict.fromkeys(map(os.fsencode, gone)))
            self._done = {name: stamp for name, stamp in self._done.items() if name in stamps}
        earlier, self._waiting = self._waiting, {}
        for name, stamp in stamps.items():
            if self._done.get(name) != stamp:
                is_same = name in earlier and earlier[name][0] == stamp
                self._waiting[name] = earlier[name] if is_same else (stamp, now, now + SETTLE_S)
        due = [name for name, (*_, due_at) in self._waiting.items() if due_at <= now]
        return sorted(due, key=stamps.__getitem__)

    async def _take(self, name: str) -> None:
        async with self._turns:
            stamp, since, _ = self._waiting[name]
            arrival = await asyncio.to_thread(self._read, name, stamp, time.monotonic() - since >= PATIENCE_S)
            if arrival is None:
                self._waiting[name] = stamp, since, time.monotonic() + SETTLE_S
            elif await self._screen(arrival):
                await asyncio.to_thread(self._store.set_stamps, self.folder.path, {os.fsencode(name): stamp})
                self._done[name] = stamp
            else:
                self._waiting[name] = stamp, since, time.monotonic() + PATIENCE_S

    def _read(self, name: str, stamp: str, is_overdue: bool) -> Arrival | None:
        """Return a file, or None if it has gone or is still being written.

        One that its writer never closes is screened once it is overdue, but only if it can be read whole.
        """
        data, fault = b"", None
        try:
            with open(os.path.join(self.folder.path, name), "rb") as file:
                if (size := os.fstat(file.fileno()).st_size) > self._most_bytes:
                    fault = f"is {size:,} bytes, over the limit of {self._most_bytes:,}"
                else:
                    data = file.read(size)
                is_open = self._sees_writers and _has_writer(file.fileno())
                if (is_open and not is_overdue) or _stamp(os.fstat(file.fileno())) != stamp:
                    return None
                is_overdue &= not is_open
        except FileNotFoundError:
            return None
        except OSError as error:
            fault, stamp = f"cannot be opened: {error.strerror}", f"{stamp} unopened"
        key = key_of(self.folder.lane, self.folder.path, name, stamp if fault else hashlib.sha256(data).hexdigest())
        return Arrival(self.folder.lane, Origin(printable(name), self.folder.source, key=key), data, fault, is_overdue)


def _stamps(folder: str, faults: list[OSError], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the relative name and the stamp of each file at any depth that could be a finished input.

    A subfolder that cannot be listed adds to `faults`, and does not hold up the others.
    """
    with os.scandir(folder) as entries:
        for entry in entries:
            if not is_finished_input(entry.name):
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    yield from _stamps(entry.path, faults, f"{prefix}{entry.name}/")
                elif entry.is_file():
                    yield prefix + entry.name, _stamp(entry.stat())
            except FileNotFoundError:
                continue
            except OSError as error:
                faults.append(error)


def _stamp(status: os.stat_result) -> str:
    """Return a string that changes with a file, and that sorts by the time of that change."""
    return f"{status.st_ctime_ns:020} {status.st_mtime_ns} {status.st_size}"


def _grants_leases(folder: str) -> bool:
    """Return whether a folder lies on a local file system of Linux."""
    mounts = [mount for mount in psutil.disk_partitions(all=True) if Path(folder).is_relative_to(mount.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return sys.platform == "linux" and not (nearest and nearest.fstype.startswith(_SHARES))


def _has_writer(descriptor: int) -> bool:
    """Return whether a program on this machine has the file open for writing, where Linux will tell.

    It refuses a read lease on such a file. It grants leases only to the file's owner and to root.
    """
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # The usual signal of a broken lease would be fatal.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
