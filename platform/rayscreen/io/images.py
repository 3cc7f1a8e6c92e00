"""Image files, read upright and at their full bit depth."""

import base64
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin

from rayscreen.errors import InputError, Problem, errors_for_path
from rayscreen.io import dicos, discovery, integrity, storage, tdr, tiff

SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".pnm", ".pbm", ".pgm", ".ppm", ".gif",
)  # fmt: skip
MAX_FILE_BYTES = 2**28
MAX_PIXELS = 80_000_000
MAX_SIDE = 65_535  # as in JPEG; decoders and filters spend memory on each row and column, however few the pixels
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)  # EXIF orientations in which the stored height and width are swapped
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "PPM", "GIF")
# Found in folders too, so that they get a result that names the cause.
_UNREADABLE_SUFFIXES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dng")
_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|BM....\0{4}|RIFF....WEBP|GIF8[79]a|P[1-6]\s+[#0-9]", re.DOTALL
)
_COMPRESSED = (b"\x1f\x8b\x08", b"PK\x03\x04", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")

# The comments that rayscreen puts in the images that it writes, by which it knows them again.
SIMULATED, FINDINGS, ZONES = "simulated by rayscreen", "findings drawn by rayscreen", "zones drawn by rayscreen"
FINDINGS_SUFFIX = ".screened.jpg"

KIND = discovery.Kind(
    "an image",
    (*SUFFIXES, *dicos.SUFFIXES, *_UNREADABLE_SUFFIXES),
    lambda start: bool(_SIGNATURE.match(start)) or dicos.is_dicos(start),
)

Source = storage.Location | bytes | bytearray | memoryview | np.ndarray | Image.Image


@dataclass(frozen=True)
class Picture:
    """A decoded, upright image, and whether rayscreen simulated it."""

    pixels: np.ndarray  # (height, width, 3) RGB, uint8 or uint16
    simulated: bool = False
    image_type: str = dicos.INTENSITY  # what its pixels measure, which only DICOS states


@dataclass(frozen=True)
class Header:
    """An image's upright size and its EXIF orientation."""

    height: int  # upright
    width: int
    orientation: int = 1  # EXIF's number for how the pixels are stored


def refuse_placeholder(start: bytes) -> None:
    """Raise `InputError` if a file's first bytes show that it is empty, a Git LFS pointer or compressed."""
    if not start:
        raise InputError("is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("is a Git LFS pointer, not the data; run `git lfs pull`")
    if start.startswith(_COMPRESSED):
        raise InputError("is compressed; unpack it first")


def is_image(url: str) -> bool:
    """Return whether a name has an image extension, including those of formats that cannot be decoded."""
    return storage.suffix(url) in KIND.suffixes


def find_images(
    inputs: Iterable[str], doubtful: bool = True, kind: discovery.Kind = KIND
) -> tuple[list[str], list[Problem]]:
    """Return the images that some files and folders stand for, and the other files in those folders.

    A folder with no image stands for itself, so that reading it gives the user a cause. Without `doubtful`, files that
    only may be images are among the skipped. Pictures and reports that `screen` wrote are neither. Another `kind`
    may take in more than images.
    """
    found, skipped = list[str](), list[Problem]()
    for given in inputs:
        earlier = len(found)
        for folder in discovery.survey(given, kind) if storage.is_folder(given) else []:
            for name in folder.inputs:
                url = storage.join(folder.url, name)
                if name in folder.doubtful and not doubtful:
                    skipped.append(kind.doubting(url))
                elif not _is_own_output(url):
                    found.append(url)
            skipped += [kind.skipping(storage.join(folder.url, name)) for name in folder.others]
        if len(found) == earlier:
            found.append(given)
    return found, skipped


def _is_own_output(url: str) -> bool:
    return (
        has_comment(url, FINDINGS) if url.endswith(FINDINGS_SUFFIX) else url.endswith(tdr.SUFFIX) and tdr.is_report(url)
    )


def read_image(url: str, check_size: Callable[[int, int], None]) -> np.ndarray:
    """Return an image file's upright pixels: (height, width) for grey, else (height, width, 3) RGB.

    `check_size` is called with the height and width before any decoding.
    """
    with errors_for_path(url):
        if (deep := _deep_tiff(data := storage.read_bytes(url, MAX_FILE_BYTES), check_size)) is not None:
            return deep
        with _opened(data) as file:
            check_size(file.height, file.width)
            _checked_pixels(data, file)
            return _upright(file)


def read_header(url: str) -> Header:
    """Return an image file's upright size and orientation. Only a DICOS file is decoded for this."""
    with storage.reading(url) as (stream, _):
        start = stream.read(dicos.START_BYTES)
        if dicos.is_dicos(start):
            return Header(*read_picture(url).pixels.shape[:2])
        refuse_placeholder(start)
        stream.seek(0)
        with tiff.deep_page(stream) if tiff.is_tiff(start) else nullcontext() as page:
            if page is not None:
                _check_size(*(size := (page.imagelength, page.imagewidth)))
                turn = tiff.orientation(page)
                return Header(*(size[::-1] if turn in SIDEWAYS_ORIENTATIONS else size), turn)
        stream.seek(0)
        with _translated(), Image.open(stream, formats=_FORMATS) as file:
            _check_size(file.height, file.width)
            # Pillow's own method for a PNG would decode it all, in case the tag follows the pixels.
            turn = Image.Image.getexif(file).get(ExifTags.Base.Orientation, 1)
            sideways = turn in SIDEWAYS_ORIENTATIONS and file.format != "TIFF"  # Pillow has turned a TIFF's size
            return Header(*(file.size if sideways else file.size[::-1]), turn)


def read_picture(source: Source | Picture, max_pixels: int = MAX_PIXELS) -> Picture:
    """Return an image as upright RGB for a detector. Transparent pixels become white."""
    check_size = partial(_check_size, limit=max_pixels)
    if isinstance(source, Picture):
        return source
    if isinstance(source, np.ndarray):
        return Picture(_as_rgb(source))
    if isinstance(source, Image.Image):
        check_size(source.height, source.width)
        with _translated():
            _require_one_image(source)
            pixels = _upright(source.copy(), "RGBA" if source.has_transparency_data else "RGB")
        return Picture(_as_rgb(pixels), _has_comment(source, SIMULATED))
    if not isinstance(source, str | os.PathLike):
        return _decode(bytes(source), check_size)
    with errors_for_path(os.fspath(source)):
        if storage.is_folder(source):
            raise InputError("is a folder with no images")
        return _decode(storage.read_bytes(source, MAX_FILE_BYTES), check_size)


def _decode(data: bytes, check_size: Callable[[int, int], None]) -> Picture:
    if dicos.is_dicos(data):
        stored, image_type = dicos.decode(data, check_size)
        return Picture(_as_rgb(stored), image_type=image_type)
    if (deep := _deep_tiff(data, check_size)) is not None:
        return Picture(_as_rgb(deep))
    with _opened(data) as file:
        check_size(file.height, file.width)
        _require_one_image(file)
        simulated = _has_comment(file, SIMULATED)
        if (pixels := _checked_pixels(data, file)) is not None:
            return Picture(pixels, simulated)
        if file.format == "PNG" and any(";16" in str(tile.args) for tile in file.tile):
            file.load()  # Pillow keeps only the high byte of deep colour, but it does name any damage
            pixels = _turned_upright(_deep_png(data), file.getexif().get(ExifTags.Base.Orientation, 1))
        else:
            pixels = _upright(file, "RGBA" if file.has_transparency_data else "RGB")
        return Picture(_as_rgb(pixels), simulated)


def _deep_tiff(data: bytes, check_size: Callable[[int, int], None]) -> np.ndarray | None:
    """Return the upright pixels of a TIFF with over 8 bits a sample, or None for any other file."""
    with tiff.deep_page(io.BytesIO(data)) if tiff.is_tiff(data) else nullcontext() as page:
        return None if page is None else _turned_upright(tiff.decode(page, check_size), tiff.orientation(page))


def _deep_png(data: bytes) -> np.ndarray:
    """Return a 16-bit PNG's pixels as grey, RGB or RGBA."""
    import imagecodecs

    pixels = imagecodecs.png_decode(data)
    return pixels[..., [0, 0, 0, 1]] if pixels.shape[2:] == (2,) else pixels


def _turned_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = pixels.swapaxes(0, 1) if orientation in SIDEWAYS_ORIENTATIONS else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _require_one_image(file: Image.Image) -> None:
    if file.format != "MPO" and getattr(file, "is_animated", False):  # A phone's MPO may add only previews.
        raise InputError(integrity.SEVERAL_IMAGES)


def _checked_pixels(data: bytes, file: Image.Image) -> np.ndarray | None:
    """Refuse a file with damage or a second image. Return the RGB pixels if checking them gave the upright picture."""
    if file.format in ("JPEG", "MPO", "PNG"):
        integrity.require_no_second_image(data, file)
    if file.format not in ("JPEG", "MPO"):
        return None
    pixels = integrity.decode_jpeg(data)
    return pixels if file.mode in ("RGB", "L") and file.getexif().get(ExifTags.Base.Orientation, 1) == 1 else None


def _has_comment(file: Image.Image, comment: str) -> bool:
    return file.info.get("comment") in (comment, comment.encode())


def has_comment(url: str, comment: str) -> bool:
    """Return whether a file is an image that rayscreen wrote with that comment."""
    try:
        with storage.reading(url) as (stream, _), _translated(), Image.open(stream, formats=_FORMATS) as file:
            return _has_comment(file, comment)
    except InputError:
        return False


def _upright(file: Image.Image, colour: str = "RGB") -> np.ndarray:
    ImageOps.exif_transpose(file, in_place=True)
    return np.asarray(file if file.mode[0] in "IF" or file.mode in ("L", colour) else file.convert(colour))


def _check_size(height: int, width: int, limit: int = MAX_PIXELS) -> None:
    if height * width > limit:
        raise InputError(f"has {width} x {height} pixels, over the limit of {limit:,}")
    if max(height, width) > MAX_SIDE:
        raise InputError(f"has {width} x {height} pixels, over the limit of {MAX_SIDE:,} on a side")


def _as_rgb(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or pixels.dtype.kind not in "uifb":
        raise InputError(f"is an array of {pixels.dtype} and shape {pixels.shape}, not (height, width[, RGB])")
    if not pixels.size:
        raise InputError("is empty")
    _check_size(*pixels.shape[:2])
    if pixels.dtype not in (np.uint8, np.uint16):
        if not np.isfinite(pixels).all():
            raise InputError("has pixels that are not finite")
        values = pixels.astype(np.float32) - min(float(pixels.min()), 0)
        white = next((full for full in (1, 255, 65535) if values.max() <= full), float(values.max()))
        pixels = (values * (65535 / white)).round().astype(np.uint16)
    if pixels.shape[2:] == (4,):
        white, opacity = np.iinfo(pixels.dtype).max, cv2.merge([np.ascontiguousarray(pixels[..., 3])] * 3)
        return white - cv2.multiply(white - pixels[..., :3], opacity, scale=1 / white)
    return np.ascontiguousarray(pixels) if pixels.shape[2:] == (3,) else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


@contextmanager
def _opened(data: bytes) -> Iterator[ImageFile.ImageFile]:
    refuse_placeholder(data)
    with _translated(), Image.open(io.BytesIO(data), formats=_FORMATS) as file:
        yield file


@contextmanager
def _translated() -> Iterator[None]:
    """Turn Pillow's decoding errors into `InputError`, and let storage errors through."""
    try:
        yield
    except InputError:
        raise
    except Image.UnidentifiedImageError:
        raise InputError(f"is not an image in one of the formats {', '.join(_FORMATS)}") from None
    except Image.DecompressionBombError:
        raise InputError(f"has more pixels than the limit of {MAX_PIXELS:,}") from None
    except (OSError, ValueError, SyntaxError, TypeError, EOFError) as error:
        if storage.is_access_error(error):
            raise
        raise InputError(f"is a damaged image: {error}") from None


def plain_copy(url: str, picture: Picture) -> tuple[str, bytes]:
    """Return the suffix and the bytes of a file that any program shows as this picture, which was read from `url`.

    An upright JPEG or PNG is copied as it is. Any other file becomes a PNG with the same pixels.
    """
    data = storage.read_bytes(url)
    if data.startswith((b"\x89PNG", b"\xff\xd8")):
        with _opened(data) as file:
            if file.getexif().get(ExifTags.Base.Orientation, 1) == 1:
                return ".png" if file.format == "PNG" else ".jpg", data
    return ".png", _png(picture.pixels)


def without_metadata(data: bytes, picture: Picture) -> bytes:
    """Return a JPEG or PNG with the very pixels of the picture that `data` holds, and no name, place or time."""
    if data.startswith((b"\x89PNG", b"\xff\xd8")):
        with _opened(data) as file:
            file.getexif()  # It reads the notes that follow a PNG's pixels.
            notes = {key for key in file.info if not str(key).startswith(("jfif", "dpi", "progress"))}
            is_bare = notes <= ({"comment"} if picture.simulated else set())
            if is_bare and all(name == "APP0" for name, _ in getattr(file, "applist", ()) if name != "COM"):
                return data
    if picture.simulated and picture.pixels.dtype == np.uint8:
        return _encoded(picture.pixels, "PNG", SIMULATED)
    return _png(picture.pixels)


def jpeg(rgb: np.ndarray) -> bytes:
    """Return 8-bit pixels as a JPEG file with no metadata."""
    return cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()


def _png(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".png", rgb[..., ::-1])[1].tobytes()


def data_url(image: Image.Image, kind: str, **options: Any) -> str:
    """Return an image as a URL that holds it, in the format `png` or `jpeg`."""
    image.save(buffer := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def write_image(url: str, rgb: np.ndarray, comment: str) -> None:
    """Write an image in the format that its name asks for. Unless it is simulated, only its owner can read it."""
    if storage.suffix(url) not in SUFFIXES:
        raise InputError("a picture's name must end in an image extension, such as .png", url)
    kind = Image.registered_extensions()[storage.suffix(url)]
    storage.write(url, _encoded(rgb, kind, comment), private=comment != SIMULATED)


def _encoded(rgb: np.ndarray, kind: str, comment: str) -> bytes:
    buffer, text = io.BytesIO(), PngImagePlugin.PngInfo()
    text.add_text("comment", comment)
    Image.fromarray(rgb).save(
        buffer, kind, pnginfo=text, comment=comment, **({"quality": 92} if kind == "JPEG" else {})
    )
    return buffer.getvalue()
