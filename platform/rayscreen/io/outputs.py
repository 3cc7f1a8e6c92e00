"""The rule for all outputs: one has one writer at a time, and replaces only what rayscreen wrote for that purpose.

A local output is locked with `flock`, which ends with its process however that ends. An object store has no locks, so
there the writer holds a lease: a small file that it keeps rewriting, and that lapses once it stops changing.
"""

import fcntl
import hashlib
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from rayscreen.errors import Failure, InputError, errors_for_path
from rayscreen.io import progress, storage

OWN_PREFIX = ".rayscreen-"  # of the hidden files and folders that rayscreen keeps beside its outputs
LEASE_RENEWAL_S, LEASE_LAPSE_S = 3.0, 30.0
_LEASE_BYTES = 128  # more than any lease has
_LOCK = f"{OWN_PREFIX}lock"
_IN_USE = "is being written by another rayscreen command; wait for that to end, or write somewhere else"

Recogniser = Callable[[str], bool]  # says whether the file at a URL is an earlier output of the same kind


@contextmanager
def claim_folder(url: str) -> Iterator[None]:
    """Lock a folder for writing. If this creates the folder and it is still empty at the end, it is removed."""
    storage.refuse_file(url)
    with _locked(storage.join(url, _LOCK), url):
        yield


@contextmanager
def claim_file(url: str, is_ours: Recogniser, overwrite: bool = False) -> Iterator[None]:
    """Lock a file for writing. Unless `overwrite` is set, it must be new, empty or an earlier output."""
    name = hashlib.sha256(os.fsencode(storage.name(url))).hexdigest()[:16]  # the name itself may be too long to extend
    with _locked(storage.join(storage.parent(url), f"{_LOCK}-{name}"), url):
        require_replaceable(url, is_ours, overwrite)
        yield


@contextmanager
def claim_files(folder: str | None, names: Iterable[str], is_ours: Recogniser, overwrite: bool) -> Iterator[None]:
    """Claim each of these files in a folder, if one is named."""
    with ExitStack() as claims:
        if folder:
            storage.refuse_file(folder)
            for name in names:
                claims.enter_context(claim_file(storage.join(folder, name), is_ours, overwrite))
        yield


@contextmanager
def claim_new_folder(url: str, why: str) -> Iterator[None]:
    """Lock a folder for writing, which must be empty for this reason."""
    with claim_folder(url):
        if storage.is_folder(url) and any(storage.listing(url)):
            raise InputError(f"is not empty, and {why}; name a new folder", url)
        yield


def require_replaceable(url: str, is_ours: Recogniser, overwrite: bool = False) -> None:
    """Raise `InputError` if writing to `url` could destroy the user's own work.

    An empty file, as `mktemp` makes, may be replaced.
    """
    if storage.is_folder(url):
        raise InputError("is a folder, not a file", url)
    if not overwrite and storage.size(url) and not is_ours(url):
        raise InputError("holds something that may be your own work, which would be lost; --overwrite replaces it", url)


def _locked(lock: str, output: str) -> AbstractContextManager[None]:
    return _flocked(Path(storage.absolute(lock)), output) if storage.is_local(lock) else _leased(lock, output)


@contextmanager
def _flocked(lock: Path, output: str) -> Iterator[None]:
    with errors_for_path(output):
        new_folders = [folder for folder in lock.parents if not folder.exists()]
        while (handle := _try_flock(lock)) is None:
            pass
    try:
        yield
    finally:
        with suppress(OSError):
            lock.unlink()
            for folder in new_folders:
                folder.rmdir()
        os.close(handle)


def _try_flock(lock: Path) -> int | None:
    """Return the descriptor of the locked file, or None if its last holder removed it in the meantime."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    handle = os.open(lock, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        raise InputError(_IN_USE) from None
    with suppress(FileNotFoundError):
        if os.path.samestat(os.fstat(handle), lock.stat()):
            return handle
    os.close(handle)
    return None


@contextmanager
def _leased(lease: str, output: str) -> Iterator[None]:
    holder, released = uuid.uuid4().hex, threading.Event()

    def contents() -> bytes:
        return f"{holder} {time.time_ns()}".encode()

    def is_held() -> bool:
        return _read_lease(lease).startswith(holder.encode())

    def renew() -> None:
        while not released.wait(LEASE_RENEWAL_S):
            with suppress(Failure):  # the work itself meets any outage, and reports it
                if is_held():
                    storage.write(lease, contents())

    try:
        while not storage.create(lease, contents()):
            _wait_for_lapse(lease, output)
    except Failure as error:
        raise type(error)(error.cause, output) from None
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        with suppress(Failure):
            if is_held():
                storage.remove(lease)


def _read_lease(lease: str) -> bytes:
    return storage.peek(lease, _LEASE_BYTES)


def _wait_for_lapse(lease: str, output: str) -> None:
    """Remove a lease that nobody renews. Watching it change needs no agreement between machines' clocks."""
    progress.note(f"{output} has a writer, or had one that was killed. Finding out takes up to {LEASE_LAPSE_S:g} s.")
    seen, deadline = _read_lease(lease), time.monotonic() + LEASE_LAPSE_S
    while time.monotonic() < deadline:
        time.sleep(LEASE_RENEWAL_S / 4)
        if not (current := _read_lease(lease)):
            return
        if current != seen:
            raise InputError(_IN_USE)
    storage.remove(lease)
