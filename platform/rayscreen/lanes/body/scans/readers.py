"""Reads a scan in any supported format from a path, a URL, bytes or an array."""

import io
import math
import os
import tokenize
from typing import IO

import numpy as np

from rayscreen.errors import InputError, errors_for_path
from rayscreen.io import storage
from rayscreen.io.images import refuse_placeholder
from rayscreen.io.yaml_files import read_config
from rayscreen.lanes.body.scans import tsa
from rayscreen.lanes.body.scans.frame_folders import read_frames
from rayscreen.lanes.body.scans.scan import Scan, Scanner, check_length, check_shape

SUFFIXES = (".aps", ".a3daps", ".a3d", ".npy")  # of two files with one stem, the earlier kind is used

Source = storage.Location | bytes | np.ndarray | Scan


def read_scanner(scanner: Scanner | storage.Location | None) -> Scanner:
    """Return the given scanner profile, the one in a YAML file, or the default profile for None."""
    if isinstance(scanner, Scanner):
        return scanner
    return read_config(Scanner(), None if scanner is None else os.fspath(scanner))


def read_scan(source: Source, scanner: Scanner | storage.Location | None = None) -> Scan:
    """Read a scan, or raise `InputError` with the cause.

    `scanner` is a profile, or the file that holds one, for the formats that carry none.
    """
    profile = read_scanner(scanner)
    if isinstance(source, Scan):
        return source
    if isinstance(source, np.ndarray):
        return Scan(source, profile)
    if isinstance(source, bytes | bytearray | memoryview):
        return _read_file(io.BytesIO(source), len(source), profile, "")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a {type(source).__name__} is not a scan; give a path, a file's bytes or an array of views")
    url = os.fspath(source)
    with errors_for_path(url):
        if storage.is_folder(url):
            return Scan(read_frames(url, profile), profile)
        with storage.reading(url) as (file, size):
            return _read_file(file, size, profile, storage.suffix(url))


def _read_file(file: IO[bytes], size: int, scanner: Scanner, suffix: str) -> Scan:
    start = file.read(64)
    file.seek(0)
    refuse_placeholder(start)
    if start.startswith(np.lib.format.MAGIC_PREFIX) or suffix == ".npy":
        return Scan(_read_npy(file, size), scanner)
    if suffix == ".ahi":
        raise InputError("raw .ahi recordings cannot be screened; use the .aps file made from it")
    return tsa.read(file, size, scanner, volume=suffix == ".a3d" if suffix in SUFFIXES else None)


def _read_npy(file: IO[bytes], size: int) -> np.ndarray:
    npy = np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
    except ValueError, TypeError, SyntaxError, tokenize.TokenError:
        raise InputError("is not a .npy file, or its header is damaged") from None
    if dtype.kind not in "uif":
        raise InputError(f"holds {dtype} values, not real numbers")
    check_shape(shape)
    claimed = math.prod(shape) * dtype.itemsize
    check_length(claimed, size - file.tell())
    return np.frombuffer(file.read(claimed), dtype).reshape(shape, order="F" if fortran_order else "C")
