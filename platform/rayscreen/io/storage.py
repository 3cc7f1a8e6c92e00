"""Files by path or URL. Names are taken literally: brackets and stars are never patterns."""

import errno
import os
import posixpath
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from rayscreen.errors import InputError, Outage, errors_for_path
from rayscreen.io import progress, rtsp

Location = str | os.PathLike[str]

MAX_DEPTH = 100
_PARTIAL = ".partial-"
PARTIAL_NAME = re.compile(r"\.partial-[0-9a-f]{32}")  # of a file that is still being written
_SERVER_FAULTS = (errno.EIO, errno.EBUSY, getattr(errno, "EREMOTEIO", errno.EIO))
_REQUESTS_AT_ONCE, _MANY = 32, 2000
_LOCAL = LocalFileSystem()


def _locate(url: Location) -> tuple[fsspec.AbstractFileSystem, str]:
    url = os.fspath(url)
    if is_local(url):
        return _LOCAL, absolute(url)
    if rtsp.is_stream(url):
        raise InputError("is a camera's stream, which only a carrier model can screen", rtsp.public_name(url))
    try:
        return fsspec.url_to_fs(url, use_listings_cache=False)  # other processes write there too
    except (ValueError, ImportError) as error:
        raise InputError(str(error), url) from None


@contextmanager
def _at(url: Location) -> Iterator[tuple[fsspec.AbstractFileSystem, str]]:
    with errors_for_path(url := os.fspath(url)):
        fs, path = _locate(url)
        try:
            yield fs, path
        except Exception as error:
            if is_local(url):
                raise
            raise _from_remote(error, url, fs, path) from None


def _from_remote(error: Exception, url: str, fs: fsspec.AbstractFileSystem, path: str) -> Exception:
    """Return the error to raise for a remote store's error: an `Outage`, an `InputError` or the error itself.

    s3fs turns a store's answers into OSErrors, and lets the errors of its HTTP clients through.
    """
    library = type(error).__module__.partition(".")[0]  # by name, since both are slow to import
    silent = library == "aiohttp" or {"ConnectionError", "HTTPClientError", "IncompleteReadError", "TimeoutError"} & {
        kind.__name__ for kind in type(error).__mro__
    }
    if silent or getattr(error, "errno", None) in _SERVER_FAULTS:
        return Outage(f"the store does not answer ({error}); run the command again once it does", url)
    refused = library == "botocore" or (isinstance(error, OSError) and not isinstance(error, FileNotFoundError))
    if refused and _refuses(fs, posixpath.dirname(path.rstrip("/")) or path):
        return Outage(f"the store refuses access ({error}); check that its keys are right and have not expired", url)
    return InputError(str(error)) if library == "botocore" else error


def _refuses(fs: fsspec.AbstractFileSystem, folder: str) -> bool:
    """Return whether a refused file's folder is refused too, which means that the file itself is not to blame.

    S3 gives no reason when it refuses a HEAD request, so expired keys look like one forbidden file.
    """
    try:
        fs.info(folder)
    except Exception as error:
        return not isinstance(error, FileNotFoundError)
    return False


def is_access_error(error: Exception) -> bool:
    """Return whether a parser's error came from the storage under it, and so says nothing of the file's contents."""
    return isinstance(error, PermissionError) or getattr(error, "errno", None) in _SERVER_FAULTS


def is_local(url: str) -> bool:
    """Return whether a URL names a path in the local file system."""
    return "://" not in url or url.startswith("file://")


def absolute(url: Location) -> str:
    """Return a local path as an absolute path, and a remote URL unchanged."""
    url = os.fspath(url)
    return os.path.abspath(os.path.expanduser(url.removeprefix("file://"))) if is_local(url) else url


def resolved(url: str) -> str:
    """Return a local path as an absolute path with its symbolic links resolved, and a remote URL unchanged."""
    return os.path.realpath(absolute(url)) if is_local(url) else url


def join(url: Location, *names: str) -> str:
    """Return a path or URL with these names appended."""
    return posixpath.join(os.fspath(url), *names)


def name(url: str) -> str:
    """Return the last component of a path or URL."""
    last = url.rpartition("/")[2]
    return last if last.strip(".") and last[0] != "~" else posixpath.basename(absolute(url).rstrip("/"))


def parent(url: str) -> str:
    """Return the absolute path or URL of the folder that holds a file or folder."""
    return posixpath.dirname(absolute(url).rstrip("/"))


def stem(url: str) -> str:
    """Return a file's name without its last extension."""
    return posixpath.splitext(name(url))[0]


def suffix(url: str) -> str:
    """Return a file's last extension in lower case, with its dot."""
    return posixpath.splitext(name(url))[1].lower()


def exists(url: Location) -> bool:
    """Return whether there is a file or folder at a path or URL."""
    with _at(url) as (fs, path):
        return fs.exists(path)


def is_folder(url: Location) -> bool:
    """Return whether a path or URL is a folder."""
    if is_local(url := os.fspath(url)):
        return os.path.isdir(absolute(url))
    return _info(url).get("type") == "directory"  # on S3, `isdir` would list every key below


def _info(url: str) -> dict[str, Any]:
    with _at(url) as (fs, path), suppress(FileNotFoundError, NotADirectoryError):
        return fs.info(path)
    return {}


def refuse_file(folder: str) -> None:
    """Raise `InputError` if `folder` is a file. Call this before long work whose output goes there."""
    if exists(folder) and not is_folder(folder):
        raise InputError("is a file, not a folder", folder)


def natural_key(text: str) -> list[Any]:
    """Return a sort key that ignores case and puts frame2 before frame10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text.lower()))]


def is_hidden(name: str) -> bool:
    """Return whether a file manager would hide a file or folder of this name."""
    return name.startswith(".") or name == "__MACOSX"


def listing(url: str, ignore: Callable[[str], bool] = is_hidden) -> tuple[list[str], list[str]]:
    """Return the names of a folder's subfolders and files in natural order, less those that `ignore` picks."""
    folders, files = [], []
    with _at(url) as (fs, path):
        try:
            entries = fs.ls(path, detail=True)
        except FileNotFoundError:
            if is_local(url):
                raise
            entries = []  # some stores go on listing a folder whose last key is gone
        for entry in entries:
            base = posixpath.basename(entry["name"].rstrip("/"))
            if ignore(base) or entry["name"].rstrip("/") == path:
                continue
            if entry["type"] == "directory" or (entry.get("islink") and fs.isdir(entry["name"])):
                folders.append(base)
            else:
                files.append(base)
    return sorted(folders, key=natural_key), sorted(files, key=natural_key)


def walk(
    url: str, ignore: Callable[[str], bool] = is_hidden, ancestors: frozenset[str] = frozenset()
) -> Iterator[tuple[str, list[str]]]:
    """Yield `url` and each folder below it, with its file names. Links are followed, except back into an ancestor."""
    real = resolved(url)
    if len(ancestors) > MAX_DEPTH:
        raise InputError(f"lies more than {MAX_DEPTH} folders deep", url)
    if real not in ancestors:
        folders, files = listing(url, ignore)
        yield url, files
        for folder in folders:
            yield from walk(join(url, folder), ignore, ancestors | {real})


def files_below(folder: str) -> list[str]:
    """Return the URLs of all files at any depth in a folder, except hidden ones."""
    return [join(inner, file) for inner, files in walk(folder) for file in files]


def size(url: str) -> int | None:
    """Return a file's size in bytes, 0 for a folder, or None if nothing is there."""
    info = _info(url)
    return 0 if info.get("type") == "directory" else info.get("size")


def stamp(url: str) -> str:
    """Return a string that changes whenever the file does. It comes from metadata, so the file is not read."""
    with _at(url) as (fs, path):
        info = fs.info(path)
    return ":".join(str(info[key]) for key in ("size", "mtime", "ETag", "etag", "LastModified") if key in info)


@contextmanager
def reading(url: Location, limit: int | None = None) -> Iterator[tuple[IO[bytes], int]]:
    """Open a file, and yield it with its size in bytes. A file of over `limit` bytes raises `InputError`."""
    with _at(url) as (fs, path):
        info = fs.info(path)
        if info["type"] != "file" or info["size"] is None:
            raise InputError("is not a file of known size")
        if limit is not None and info["size"] > limit:
            raise InputError(f"is {info['size']:,} bytes, over the limit of {limit:,}")
        with fs.open(path, "rb") as file:
            yield file, info["size"]


def read_bytes(url: Location, limit: int | None = None) -> bytes:
    """Return a file's contents. A file of over `limit` bytes raises `InputError`."""
    with reading(url, limit) as (file, _):
        return file.read()


def read_range(url: str, start: int, size: int) -> bytes:
    """Return up to `size` bytes of a file, from the offset `start`."""
    with _at(url) as (fs, path):
        return fs.cat_file(path, start=start, end=start + size)


def peek(url: str, size: int) -> bytes:
    """Return the first bytes of a file that another writer may replace or remove, or none if it is gone.

    It takes one request, since the file may change between two.
    """
    with _at(url) as (fs, path), suppress(FileNotFoundError):
        return fs.cat_file(path, start=0, end=size)
    return b""


def read_start(url: str, size: int) -> bytes:
    """Return a file's first bytes. A folder, a pipe or a dead link is an `InputError`."""
    with reading(url) as (_, length):
        return read_range(url, 0, size) if length else b""


def each[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], near: str, title: str = ""
) -> list[Output]:
    """Return the output of an I/O-bound function for each item, in order.

    The calls run on many threads if the URL `near` is remote. With a `title`, progress is shown for many items.
    """
    items, outputs = list(items), list[Output]()
    shown = len(items) if title and len(items) > _MANY else 0
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool, progress.track(title, shown) as report:
        for output in (map if is_local(near) else pool.map)(function, items):
            outputs.append(output)
            report(len(outputs))
    return outputs


@contextmanager
def as_utf8() -> Iterator[None]:
    """Turn a `UnicodeDecodeError` into an `InputError` that asks for UTF-8."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it again as UTF-8") from None


def read_text(url: Location, limit: int) -> str:
    """Return a UTF-8 file's text, without any byte order mark. A file of over `limit` bytes raises `InputError`."""
    with reading(url, limit) as (file, _), as_utf8():
        return file.read().decode("utf-8-sig")


def write(url: Location, *chunks: Any, private: bool = False, durable: bool = True) -> None:
    """Write buffers as one file that appears whole or not at all, even after a power cut.

    A `private` file is for its owner only. Scratch files that no later command reads need not be `durable`.
    """
    with _at(url) as (fs, path):
        if not isinstance(fs, LocalFileSystem):
            fs.pipe_file(path, b"".join(chunks))  # object stores replace a key in one step
            return
        folder = os.path.dirname(path)
        os.makedirs(folder, exist_ok=True)
        partial = os.path.join(folder, _PARTIAL + uuid.uuid4().hex)
        try:
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o600 if private else 0o666), "wb") as file:
                file.writelines(chunks)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(partial, path)
            if durable:
                sync_folder(folder)
        finally:
            with suppress(FileNotFoundError):
                os.remove(partial)


def sync_folder(path: str) -> None:
    """Put a local folder's names on disk, so that a file that was just made or renamed there outlives a power cut."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def create(url: str, data: bytes) -> bool:
    """Write a file to an object store unless one is there already, and return whether it was written."""
    with _at(url) as (fs, path):
        try:
            fs.pipe_file(path, data, mode="create")
        except OSError as error:
            # s3fs knows only Amazon's wording of this refusal as a `FileExistsError`.
            if isinstance(error, FileExistsError) or "pre-conditions" in str(error):
                return False
            raise
    return True


def make_private(folder: str) -> None:
    """Make a local folder that only its owner can enter. In a bucket, that is for the bucket's policy."""
    if is_local(folder):
        with _at(folder) as (_, path):
            os.makedirs(path, exist_ok=True)
            if os.stat(path).st_uid == os.getuid():
                os.chmod(path, 0o700)


@contextmanager
def marker(folder: str) -> Iterator[str]:
    """Yield the URL of a temporary empty file, by which other nodes can check that they share a local folder.

    If the folder does not exist yet, the file goes into its nearest ancestor that does.
    """
    while not exists(folder):
        folder = parent(folder)
    write(url := join(absolute(folder), _PARTIAL + uuid.uuid4().hex))
    try:
        yield url
    finally:
        remove(url)


def sweep(folder: str) -> None:
    """Remove what a killed `write` left in a folder."""
    if is_local(folder) and is_folder(folder):
        for entry in os.scandir(absolute(folder)):
            if PARTIAL_NAME.fullmatch(entry.name):
                os.remove(entry.path)


def remove(url: str) -> None:
    """Remove a file or a folder with all in it, if it is there."""
    with _at(url) as (fs, path):
        if not isinstance(fs, LocalFileSystem):
            each(fs.rm_file, fs.find(path), url)  # `rm` would expand patterns here
        elif fs.exists(path):
            fs.rm(path, recursive=True)
