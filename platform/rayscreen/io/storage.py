"""Files by path or URL. Names are taken literally: brackets and stars are never patterns."""

import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from rayscreen.io.errors import InputError, blaming

Location = str | os.PathLike[str]

_PARTIAL = ".partial-"


def _locate(url: Location) -> tuple[fsspec.AbstractFileSystem, str]:
    url = os.fspath(url)
    if is_local(url):
        return LocalFileSystem(), os.path.abspath(os.path.expanduser(url.removeprefix("file://")))
    try:
        return fsspec.url_to_fs(url, use_listings_cache=False)  # other processes write there too
    except (ValueError, ImportError) as error:
        raise InputError(str(error), url) from None


@contextmanager
def _at(url: Location) -> Iterator[tuple[fsspec.AbstractFileSystem, str]]:
    with blaming(os.fspath(url)):
        yield _locate(url)


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def absolute(url: Location) -> str:
    """The same place, as a process in another working directory must name it."""
    url = os.fspath(url)
    return _locate(url)[1] if is_local(url) else url


def join(url: Location, *names: str) -> str:
    return posixpath.join(os.fspath(url), *names)


def name(url: str) -> str:
    return posixpath.basename(absolute(url).rstrip("/"))


def parent(url: str) -> str:
    return posixpath.dirname(absolute(url).rstrip("/"))


def stem(url: str) -> str:
    return posixpath.splitext(name(url))[0]


def suffix(url: str) -> str:
    return posixpath.splitext(name(url))[1].lower()


def exists(url: Location) -> bool:
    with _at(url) as (fs, path):
        return fs.exists(path)


def is_folder(url: Location) -> bool:
    with _at(url) as (fs, path):
        return fs.isdir(path)


def refuse_file(folder: str) -> None:
    """Before long work whose output goes into `folder`."""
    if exists(folder) and not is_folder(folder):
        raise InputError("is a file, not a folder", folder)


def natural_key(text: str) -> list[Any]:
    """Sorts frame2 before frame10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text.lower()))]


def listing(url: str) -> tuple[list[str], list[str]]:
    """Names of a folder's subfolders and files in natural order, less the hidden ones."""
    folders, files = [], []
    with _at(url) as (fs, path):
        for entry in fs.ls(path, detail=True):
            base = posixpath.basename(entry["name"].rstrip("/"))
            if base.startswith(".") or base == "__MACOSX" or entry["name"].rstrip("/") == path:
                continue
            if entry["type"] == "directory" or (entry.get("islink") and fs.isdir(entry["name"])):
                folders.append(base)
            else:
                files.append(base)
    return sorted(folders, key=natural_key), sorted(files, key=natural_key)


def walk(url: str, ancestors: frozenset[str] = frozenset()) -> Iterator[tuple[str, list[str]]]:
    """Each folder under `url` with its file names. Follows links, except back into an ancestor."""
    real = os.path.realpath(absolute(url)) if is_local(url) else url
    if real not in ancestors:
        folders, files = listing(url)
        yield url, files
        for folder in folders:
            yield from walk(join(url, folder), ancestors | {real})


def files_below(folder: str) -> list[str]:
    return [join(inner, file) for inner, files in walk(folder) for file in files]


def stamp(url: str) -> str:
    """Changes whenever the file does, without reading it."""
    with _at(url) as (fs, path):
        info = fs.info(path)
    return ":".join(str(info[key]) for key in ("size", "mtime", "ETag", "etag", "LastModified") if key in info)


@contextmanager
def reading(url: Location) -> Iterator[tuple[IO[bytes], int]]:
    """An open file and its size in bytes."""
    with _at(url) as (fs, path):
        info = fs.info(path)
        if info["type"] != "file" or info["size"] is None:
            raise InputError("is not a file of known size")
        with fs.open(path, "rb") as file:
            yield file, info["size"]


def read_bytes(url: Location, limit: int | None = None) -> bytes:
    with reading(url) as (file, size):
        if limit is not None and size > limit:
            raise InputError(f"is {size:,} bytes, over the limit of {limit:,}")
        return file.read()


def read_range(url: str, start: int, size: int) -> bytes:
    with _at(url) as (fs, path):
        return fs.cat_file(path, start=start, end=start + size)


def read_text(url: Location, limit: int) -> str:
    try:
        return read_bytes(url, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it again as UTF-8", os.fspath(url)) from None


def write(url: Location, *chunks: Any, private: bool = False) -> None:
    """Write buffers as one file that appears whole or not at all. `private` is for its owner only."""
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
            os.replace(partial, path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(partial)


def sweep(folder: str) -> None:
    """Remove what a killed `write` left in a folder."""
    if is_local(folder) and is_folder(folder):
        for entry in os.scandir(absolute(folder)):
            if entry.name.startswith(_PARTIAL):
                os.remove(entry.path)


def remove(url: str) -> None:
    """Remove a file or a folder with all in it, if it is there."""
    with _at(url) as (fs, path):
        if not isinstance(fs, LocalFileSystem):
            for file in fs.find(path):  # `rm` would expand patterns here
                fs.rm_file(file)
        elif fs.exists(path):
            fs.rm(path, recursive=True)
