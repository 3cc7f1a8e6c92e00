"""A scan saved as a folder of images, one for each view."""

import posixpath
import re
from collections import Counter
from functools import cache

import cv2
import numpy as np

from rayscreen.errors import InputError
from rayscreen.io import images, storage
from rayscreen.lanes.body.geometry import VIEW_COUNTS
from rayscreen.lanes.body.scans.scan import Scanner, check_shape

_COLOUR_MAPS = ("VIRIDIS", "PINK", "HOT", "BONE", "INFERNO", "MAGMA", "PLASMA", "CIVIDIS", "JET", "TURBO")
_SIZE_SLACK = 0.02  # panels cut from a contact sheet differ by a pixel or two
_NUMBER = re.compile(r"([0-9]+)[^0-9]*$")


def series_name(name: str) -> str:
    """Return what a file's name has in common with those of the other frames of a numbered series."""
    return re.sub(r"[0-9]+", "#", posixpath.splitext(name)[0].lower())


def are_front_and_back(names: list[str]) -> bool:
    """Return whether two images are named alike, but for the words front and back."""
    stems = [name.lower() for name in names]
    return len(stems) == 2 and any(a != b and "back".join(a.rsplit("front", 1)) == b for a, b in (stems, stems[::-1]))


def frame_names(files: list[str]) -> list[str]:
    """Return the images among a folder's files, without any stray pictures beside a numbered series."""
    names = [name for name in files if posixpath.splitext(name)[1].lower() in images.SUFFIXES]
    if are_front_and_back(names):
        return sorted(names, key=lambda name: "back" in name.lower().rpartition("front")[2])
    patterns = list(map(series_name, names))
    series = [pattern for pattern, count in Counter(patterns).items() if count in VIEW_COUNTS]
    if len(series) == 1 and len(names) - patterns.count(series[0]) < 4:
        return [name for name, pattern in zip(names, patterns) if pattern == series[0]]
    return names


def read_frames(folder: str, scanner: Scanner) -> np.ndarray:
    """Read a folder with an image for each of the scanner's views, as a greyscale (views, height, width) array."""
    names = frame_names(storage.listing(folder)[1])
    scanner.check_views(len(names), "frame images")
    numbers = [_NUMBER.search(posixpath.splitext(name)[0]) for name in names]
    if all(numbers) and len({int(number[1]) for number in numbers if number}) not in (1, len(names)):
        raise InputError("two of its frames have the same number")
    frames = [
        images.read_image(storage.join(folder, name), lambda *size: check_shape((len(names), *size))) for name in names
    ]
    height, width = frames[0].shape[:2]
    for name, frame in zip(names, frames):
        if not np.allclose(frame.shape[:2], (height, width), rtol=_SIZE_SLACK):
            raise InputError(f"its frames differ in size: {name} is not {width} x {height} like {names[0]}")
    grey = _without_colour(frames)
    return np.stack([f if f.shape == (height, width) else cv2.resize(f.astype("f4"), (width, height)) for f in grey])


def _without_colour(frames: list[np.ndarray]) -> list[np.ndarray]:
    """Undo the colour map that frames were drawn with, since its luminance is not the echo's strength."""
    coloured = [frame[::11, ::11].reshape(-1, 3) for frame in frames if frame.ndim == 3]
    if not coloured:
        return frames
    sample = np.concatenate(coloured)
    sample = sample[:: len(sample) // 2000 + 1].astype("f4")
    if np.ptp(sample, axis=1).mean() < 2:
        return [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if frame.ndim == 3 else frame for frame in frames]
    misfit = {name: _distances(sample, colour_map(name)).min(axis=1).mean() for name in _COLOUR_MAPS}
    name = min(misfit, key=misfit.__getitem__)
    if misfit[name] > 12:
        raise InputError("its frames are in colour, but in no known colour map; save them as grey images")
    return [_levels(frame, colour_map(name)) if frame.ndim == 3 else frame for frame in frames]


@cache
def colour_map(name: str) -> np.ndarray:
    """Return the OpenCV colour map of this name as (256, 3) RGB values from 0 to 255."""
    ramp = np.arange(256, dtype=np.uint8)[None]
    return cv2.applyColorMap(ramp, getattr(cv2, f"COLORMAP_{name}"))[0, :, ::-1].astype("f4")


def _distances(colours: np.ndarray, palette: np.ndarray) -> np.ndarray:
    squared = (colours**2).sum(axis=1)[:, None] - 2 * colours @ palette.T + (palette**2).sum(axis=1)
    return np.sqrt(squared.clip(0))


def _levels(frame: np.ndarray, palette: np.ndarray) -> np.ndarray:
    packed, where = np.unique(frame.astype(np.int32) @ np.array([65536, 256, 1], np.int32), return_inverse=True)
    colours = ((packed[:, None] >> (16, 8, 0)) & 255).astype("f4")
    chunks = np.array_split(colours, len(colours) // 2**14 + 1)
    nearest = np.concatenate([_distances(chunk, palette).argmin(axis=1) for chunk in chunks])
    return nearest.astype(np.uint8)[where].reshape(frame.shape[:2])
