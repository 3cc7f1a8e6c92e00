"""The pixels of a 2-D DICOS (or DICOM) file, with the meaning that its attributes give them."""

import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rayscreen.errors import InputError, printable

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = (".dcs", ".dcm", ".dicos")
START_BYTES = 132
INTENSITY = "intensity"  # the image type of an ordinary picture

_UNTYPED = ("", "primary", "secondary")  # Medical DICOM has these where DICOS names what the pixels measure.
# DICOS's own attributes for pixels that are wider than 16 bits, each with DICOM's for the same bytes.
_WIDE_PIXELS = {0x7FE00011: "PixelData", 0x7FE00012: "PixelData", 0x7FE00013: "FloatPixelData"}
_WHITE = 2**16 - 1


def is_dicos(start: bytes) -> bool:
    """Return whether a file's first bytes hold the DICOS (or DICOM) signature."""
    return start[128:START_BYTES] == b"DICM"


def decode(data: bytes, check_size: Callable[[int, int], None]) -> tuple[np.ndarray, str]:
    """Return a file's grey or RGB pixels, with white as the highest value, and its image type, such as `high energy`.

    `check_size` is called with the height and width before the pixels are decoded.
    """
    import pydicom  # a quarter of a second that other formats need not wait for

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about DICOS values that medical DICOM does not know
            dataset = pydicom.dcmread(io.BytesIO(_with_dicom_length(data)))
            if "Rows" not in dataset:
                raise InputError("is a DICOS file with no image, such as a threat report")
            check_size(dataset.Rows, dataset.Columns)
            pixels = None if int(dataset.get("NumberOfFrames") or 1) > 1 else _stored_values(dataset)
            if pixels is None or pixels.shape[:2] != (dataset.Rows, dataset.Columns):
                raise InputError("is a DICOS volume or series, not one 2-D image")
            if dataset.PhotometricInterpretation == "PALETTE COLOR":
                pixels = pydicom.pixels.apply_color_lut(pixels, dataset)
            return _brightness(pixels, dataset) if pixels.ndim == 2 else pixels, _image_type(dataset)
    except InputError:
        raise
    except Exception as error:  # pydicom has no error class of its own for bad values
        raise InputError(f"is a DICOS file that cannot be decoded: {' '.join(str(error).split())}") from None


def _with_dicom_length(data: bytes) -> bytes:
    """Return a file with the length of any 64-bit pixels in DICOM's four bytes, and not in DICOS's eight."""
    before, tag, after = data.partition(b"\xe0\x7f\x12\x00OD")
    if tag and int.from_bytes(after[:8], "little") == len(after) - 8:
        return b"".join([before, tag, b"\0\0", after[:4], after[8:]])
    return data


def _stored_values(dataset: Dataset) -> np.ndarray:
    """Return the pixels as they are stored. What pydicom cannot read is first put into a form that it can."""
    from pydicom import encaps, uid
    from pydicom.pixels import get_decoder

    syntax = dataset.file_meta.TransferSyntaxUID
    for tag, keyword in _WIDE_PIXELS.items():
        if tag in dataset and "PixelData" not in dataset:
            setattr(dataset, keyword, dataset[tag].value)
    if syntax in (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes):
        import imagecodecs  # pydicom's own choice for lossless JPEG is under the GPL.

        frame = encaps.get_frame(dataset.PixelData, 0, number_of_frames=1)
        if not frame.rstrip(b"\0\xff").endswith(b"\xff\xd9"):
            raise InputError("is a DICOS file whose compressed pixels are cut short")
        shape = (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
        room: Any = bytearray(2 * int(np.prod(shape)))  # A stream that claims a larger image is refused undecoded.
        is_lossy = syntax == uid.JPEGExtended12Bit
        if syntax in uid.JPEGLSTransferSyntaxes:
            values = imagecodecs.jpegls_decode(frame, out=room)
        else:
            space = "RGB" if shape[2] == 3 and not is_lossy else None  # which keeps the samples as they are stored
            values = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space, out=room)
        if shape[2] == 3 and is_lossy:
            dataset.PhotometricInterpretation = "RGB"
        is_planar = values.shape == (shape[2], *shape[:2]) != shape
        if not is_planar and np.atleast_3d(values).shape != shape:
            raise InputError("is a DICOS file whose compressed pixels are of another size than it states")
        dataset.PlanarConfiguration = int(is_planar)
        dataset.PixelData = values.astype(f"<u{dataset.BitsAllocated // 8}").tobytes()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    elif syntax in uid.JPEG2000TransferSyntaxes and not get_decoder(syntax).is_available:
        raise InputError(
            f"is a DICOS file in {syntax.name}; `pip install pylibjpeg pylibjpeg-openjpeg` adds its decoder"
        )
    return dataset.pixel_array


def _brightness(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Return grey pixels through the modality LUT, the right way up, and with any padding as white."""
    from pydicom.pixels import apply_modality_lut

    padding, first = np.zeros(stored.shape, bool), _padding_value(dataset, "Value", stored.dtype)
    if first is not None:
        last = _padding_value(dataset, "RangeLimit", stored.dtype)
        low, high = sorted([first, first if last is None else last])
        padding = np.isnan(stored) if np.isnan(first) else (stored >= low) & (stored <= high)
    if padding.all():
        raise InputError("is a DICOS image that holds nothing but padding")
    values = apply_modality_lut(stored, dataset)
    is_inverted = dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    if values.dtype in (np.uint8, np.uint16) and not (is_inverted or padding.any()):
        return values
    shown = values[~padding].astype(float)
    if not np.isfinite(shown).all():
        raise InputError("has pixels that are not finite")
    if is_inverted:
        has_range = stored.dtype.kind == "u" and stored.itemsize <= 2
        ends = apply_modality_lut(np.array([0, 2**dataset.BitsStored - 1]), dataset) if has_range else shown
        shown = ends.max() - shown
    shown -= min(shown.min(), 0)
    if shown.max() > _WHITE or (shown != shown.round()).any():
        shown *= _WHITE / max(shown.max(), 1)
    dtype = np.uint8 if stored.itemsize == 1 and shown.max() <= 255 else np.uint16
    pixels = np.full(stored.shape, shown.max().round(), dtype)
    pixels[~padding] = shown.round()
    return pixels


def _padding_value(dataset: Dataset, name: str, dtype: np.dtype) -> float | None:
    value = next(
        (
            dataset[key].value
            for kind in ("", "Float", "DoubleFloat")
            if (key := f"{kind}PixelPadding{name}") in dataset
        ),
        None,
    )
    # Files often give a signed image's value as the unsigned number of the same bits.
    return value - 2**16 if value is not None and dtype == np.int16 and value >= 2**15 else value


def _image_type(dataset: Dataset) -> str:
    values = dataset.get("ImageType") or ""  # one string, or a list of several
    stated = [] if isinstance(values, str) else [printable(value).replace("_", " ").strip().lower() for value in values]
    # DICOS names the type second. Medical DICOM names an energy later, among much else.
    names = [*stated[1:2], *(name for name in stated[2:] if "energy" in name or "zeff" in name)]
    name = next((name[:32] for name in names if name not in _UNTYPED), INTENSITY)
    return f"logarithmic {name}" if dataset.get("PixelIntensityRelationship") == "LOG" else name
