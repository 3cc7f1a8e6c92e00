"""Decoded examples that the workers on one machine share, as files that each maps into its memory."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from rayscreen.errors import InputError

_SPARE_BYTES = 2**31  # that are left free on the disk


class NodeCache:
    """A private folder of arrays, which lasts while any process has it open.

    Each of them holds a shared lock on it, so the last one to leave removes it, and the next to come removes any that
    killed processes left.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._folder: Path | None = None

    @contextmanager
    def open(self) -> Iterator[None]:
        """Keep arrays within this context. Outside it, each is made anew."""
        _remove_unused()
        with _machine_lock():
            (folder := _root() / self._name).mkdir(exist_ok=True)
            fcntl.flock(held := os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)
        self._folder = folder
        try:
            yield
        finally:
            self._folder = None
            fcntl.flock(held, fcntl.LOCK_UN)  # Loader processes may still have copies of the descriptor.
            os.close(held)
            _remove_unused()

    def mapped(self, key: str, dtype: np.dtype, make: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the array with this key. One process makes it while others wait, unless the disk is nearly full."""
        if self._folder is None:
            return make()
        if not (file := self._folder / key).exists():
            with (self._folder / f"{key}.partial").open("ab") as partial:
                fcntl.flock(partial, fcntl.LOCK_EX)
                if not file.exists():
                    if shutil.disk_usage(self._folder).free < _SPARE_BYTES:
                        return make()
                    partial.truncate(0)
                    partial.write(make().tobytes())
                    partial.flush()
                    Path(partial.name).rename(file)
        return np.memmap(file, dtype, "r")


def _root() -> Path:
    (root := Path(tempfile.gettempdir(), f"rayscreen-cache-{os.getuid()}")).mkdir(0o700, exist_ok=True)
    if (found := root.lstat()).st_uid != os.getuid() or found.st_mode & 0o077:
        raise InputError("is not private to this user; remove it, or name another folder in TMPDIR", str(root))
    return root


@contextmanager
def _machine_lock() -> Iterator[None]:
    with (_root() / ".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _remove_unused() -> None:
    with _machine_lock():
        for folder in filter(Path.is_dir, _root().iterdir()):
            held = os.open(folder, os.O_RDONLY)
            with suppress(BlockingIOError):
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
            os.close(held)
