"""Image files, read upright and at their full bit depth."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageOps

from rayscreen.io import storage
from rayscreen.io.errors import InputError, blaming

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm", ".gif")
MAX_FILE_BYTES = 2**28
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "PPM", "GIF")


def refuse_placeholder(start: bytes) -> None:
    """Given a file's first bytes, refuse the files that stand where data should be."""
    if not start:
        raise InputError("is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("is a Git LFS pointer, not the data; run `git lfs pull`")


def read_image(url: str, check_size: Callable[[int, int], None]) -> np.ndarray:
    """(height, width) for grey, else (height, width, 3) RGB. `check_size` sees both before any decoding."""
    with blaming(url):
        data = storage.read_bytes(url, MAX_FILE_BYTES)
        refuse_placeholder(data)
        try:
            with Image.open(io.BytesIO(data), formats=_FORMATS) as file:
                check_size(file.height, file.width)
                image = ImageOps.exif_transpose(file)
                return np.asarray(image if image.mode[0] in "IF" or image.mode == "L" else image.convert("RGB"))
        except InputError:
            raise
        except Image.UnidentifiedImageError:
            raise InputError("is not an image") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"is a damaged image: {error}") from None


def write_image(url: str, rgb: np.ndarray) -> None:
    """In the format that the name's extension asks for, and for its owner only."""
    if storage.suffix(url) not in SUFFIXES:
        raise InputError("a picture's name must end in an image extension, such as .png", url)
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, Image.registered_extensions()[storage.suffix(url)])
    storage.write(url, buffer.getvalue(), private=True)
