"""TIFF files of over 8 bits a sample, of which Pillow misreads some and refuses others."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from rayscreen.errors import InputError
from rayscreen.io import integrity, storage

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK = 0, 1, 2, 5  # photometric interpretations
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2  # kinds of extra sample

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # It would print what our own error then names.


def is_tiff(start: bytes) -> bool:
    """Return whether a file's first bytes hold the signature of TIFF or of BigTIFF."""
    return start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@contextmanager
def deep_page(stream: IO[bytes]) -> Iterator[Any]:
    """Yield the one image of a TIFF file as tifffile's page, or None if Pillow reads it rightly."""
    import tifffile

    try:
        with tifffile.TiffFile(stream) as file:
            page = file.pages.first
            is_deep = np.max(page.bitspersample) > 8 and page.photometric in (
                _WHITE_IS_ZERO,
                _BLACK_IS_ZERO,
                _RGB,
                _CMYK,
            )
            if is_deep and (file.pages.is_multipage or page.imagedepth > 1):
                raise InputError(integrity.SEVERAL_IMAGES)
            yield page if is_deep else None
    except InputError:
        raise
    except Exception as error:  # tifffile and its codecs raise many kinds
        if storage.is_access_error(error):
            raise
        raise InputError(f"is a damaged image: {error}") from None


def orientation(page: Any) -> int:
    """Return EXIF's number for how a page's pixels are stored."""
    return int(page.tags.valueof("Orientation", 1))


def decode(page: Any, check_size: Callable[[int, int], None]) -> np.ndarray:
    """Return a page's grey or RGB pixels, not yet upright. White is the highest value, and shows through alpha."""
    check_size(page.imagelength, page.imagewidth)
    check_size(page.tilelength, page.tilewidth)
    colours = {_RGB: 3, _CMYK: 4}.get(page.photometric, 1)
    if page.samplesperpixel > colours + 1:
        raise InputError(f"has {page.samplesperpixel} channels, and not those of a grey or a colour image")
    if sum(map(all, zip(page.dataoffsets, page.databytecounts))) < math.prod(page.chunked):
        raise InputError("is a damaged image: some of its pixels are missing")
    stored = page.asarray(maxworkers=1, squeeze=False)  # (planes, depth, height, width, samples)
    pixels = np.concatenate(stored[:, 0], axis=-1)
    white = 2**page.bitspersample - 1 if pixels.dtype.kind == "u" else max(pixels.max(), 1)
    colour, extra = pixels[..., :colours], pixels[..., colours:]
    if page.photometric == _WHITE_IS_ZERO:
        colour = white - colour if pixels.dtype.kind == "u" else white - colour.astype(float)
    elif page.photometric == _CMYK:
        colour = ((white - colour[..., :3]) * (1 - colour[..., 3:] / white)).round().astype(pixels.dtype)
    if extra.size and (kind := next(iter(page.extrasamples), 0)) in (_PREMULTIPLIED_ALPHA, _ALPHA):
        opacity = extra / white
        blended = (colour * opacity if kind == _ALPHA else colour) + white * (1 - opacity)
        colour = blended.clip(max=white).round().astype(pixels.dtype) if pixels.dtype.kind != "f" else blended
    return colour[..., 0] if colour.shape[2] == 1 else colour
