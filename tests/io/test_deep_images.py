"""Pixels of over 8 bits mean what DICOS, TIFF and PNG say that they mean."""

import io
import struct

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageOps
from pydicom import encaps, uid

from rayscreen.errors import InputError
from rayscreen.io.images import read_header, read_image, read_picture
from support import dicos_bytes

GREY = np.random.default_rng(1).integers(200, 4000, size=(12, 20), dtype=np.uint16)
RGB = np.random.default_rng(2).integers(256, size=(12, 20, 3), dtype=np.uint8)


def changed(data, syntax=None, elements=(), **attributes):
    dataset, buffer = pydicom.dcmread(io.BytesIO(data)), io.BytesIO()
    dataset.file_meta.TransferSyntaxUID = syntax or uid.ExplicitVRLittleEndian
    for element in elements:
        dataset.add_new(*element)
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value) if value is not None else delattr(dataset, keyword)
    dataset.save_as(buffer)
    return buffer.getvalue()


def grey(data):
    return read_picture(data).pixels[..., 0]


def compressed(pixels, syntax, stream, *description):
    return changed(dicos_bytes(pixels, *description), syntax, PixelData=encaps.encapsulate([stream]))


def lossless(pixels, **options):
    return imagecodecs.jpeg8_encode(pixels, lossless=True, **options)


def test_compressed_dicos_needs_no_further_install():
    for syntax, stream in (
        (uid.JPEGLosslessSV1, lossless(GREY, bitspersample=16)),
        (uid.JPEGLossless, lossless(GREY, bitspersample=12, predictor=5)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode(GREY)),
        (uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(GREY, codecformat="j2k", reversible=True)),
    ):
        assert np.array_equal(grey(compressed(GREY, syntax, stream)), GREY), syntax.name
    for syntax, stream in (
        (uid.JPEGLosslessSV1, lossless(RGB, colorspace="RGB", outcolorspace="RGB")),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode(RGB)),
    ):
        assert np.array_equal(read_picture(compressed(RGB, syntax, stream, "RGB", 8)).pixels, RGB), syntax.name


def test_a_codec_with_no_decoder_is_named_with_the_command_that_adds_one():
    with pytest.raises(InputError, match=r"High-Throughput JPEG 2000.*`pip install pylibjpeg pylibjpeg-openjpeg`"):
        read_picture(compressed(GREY, uid.HTJ2KLossless, b"\xff\x4f\xff\x51"))


def test_a_compressed_stream_that_is_cut_short_or_of_another_size_is_refused():
    stream, larger = (lossless(pixels, bitspersample=16) for pixels in (GREY, np.tile(GREY, (4, 4))))
    for spoilt in (stream[:200], larger, lossless(GREY.T.copy(), bitspersample=16)):
        with pytest.raises(InputError, match="DICOS"):
            read_picture(compressed(GREY, uid.JPEGLosslessSV1, spoilt))


@pytest.mark.parametrize(("tag", "vr", "dtype"), [(0x11, "OL", "<u4"), (0x12, "OD", "<u8"), (0x13, "OF", "<f4")])
def test_wide_dicos_pixels_are_read_from_their_own_attributes(tag, vr, dtype):
    values, bits = GREY.astype(dtype).tobytes(), 8 * np.dtype(dtype).itemsize
    data = changed(
        dicos_bytes(GREY), None, [(0x7FE00000 + tag, vr, values)], PixelData=None, BitsAllocated=bits, BitsStored=bits
    )
    assert np.array_equal(grey(data), GREY)
    if vr == "OD":  # DICOS's toolkit gives this length in eight bytes.
        assert np.array_equal(grey(data[: -len(values) - 6] + struct.pack("<Q", len(values)) + values), GREY)


def test_the_modality_lut_is_applied_before_an_inverse_image_is_turned_round():
    assert np.array_equal(grey(changed(dicos_bytes(GREY + 30000), RescaleSlope=1, RescaleIntercept=-30000)), GREY)
    assert np.array_equal(grey(changed(dicos_bytes(4000 - GREY), RescaleSlope=-1, RescaleIntercept=4000)), GREY)
    shares = grey(changed(dicos_bytes(GREY), RescaleSlope=0.00025, RescaleIntercept=0)) / 65535
    assert np.allclose(shares, GREY / 4000, atol=1e-4)
    inverse = dicos_bytes(4095 - GREY, "MONOCHROME1", 12)
    assert np.array_equal(
        grey(changed(inverse, RescaleSlope=1, RescaleIntercept=-9, PresentationLUTShape="INVERSE")), GREY
    )


@pytest.mark.parametrize("elements", [[("SS", -2000)], [("US", 2**16 - 2000)], [("SS", -1000), ("SS", -3000)]])
def test_padding_is_white_and_changes_no_other_pixel(elements):
    signed = GREY.astype(np.int16)
    signed[0] = -2000
    pixels = grey(changed(dicos_bytes(signed), None, [(0x00280120 + at, *it) for at, it in enumerate(elements)]))
    assert np.array_equal(pixels[1:], GREY[1:]) and (pixels[0] == GREY[1:].max()).all()


@pytest.mark.parametrize(
    ("attributes", "name"),
    [
        ({}, "intensity"),
        ({"ImageType": "ORIGINAL"}, "intensity"),
        ({"ImageType": ["ORIGINAL", "PRIMARY"]}, "intensity"),
        ({"ImageType": ["ORIGINAL", "HIGH_ENERGY"]}, "high energy"),
        ({"ImageType": ["DERIVED", "ZEFF"]}, "zeff"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "LOW ENERGY"]}, "low energy"),
        ({"PixelIntensityRelationship": "LOG"}, "logarithmic intensity"),
    ],
)
def test_a_dicos_file_says_what_its_pixels_measure(attributes, name):
    assert read_picture(changed(dicos_bytes(GREY), **attributes)).image_type == name


def tiff(pixels, **options):
    tifffile.imwrite(buffer := io.BytesIO(), pixels, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "lzw"}, {"bigtiff": True}])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_white_is_zero_tiff_is_the_same_picture_as_its_8_bit_twin(options, orientation, tmp_path):
    options = options | {"photometric": "miniswhite", "extratags": [(274, "H", 1, orientation)]}
    twin = np.asarray(
        ImageOps.exif_transpose(Image.open(io.BytesIO(tiff(RGB[..., 0], **options | {"bigtiff": False}))))
    )
    (path := tmp_path / "a.tif").write_bytes(tiff(RGB[..., 0] * np.uint16(257), **options))
    assert np.array_equal(grey(path), twin * np.uint16(257))
    assert np.array_equal(read_image(str(path), lambda *_: None), grey(path))
    assert (read_header(str(path)).height, read_header(str(path)).width) == twin.shape


def test_what_is_transparent_in_a_deep_image_is_white():
    alpha = np.repeat([[0, 65535]], 10, axis=1).repeat(12, axis=0).astype(np.uint16)
    keyed = io.BytesIO()
    Image.fromarray(np.where(alpha, GREY, 7).astype(np.uint16)).save(keyed, "PNG", transparency=7)
    rgba, premultiplied = np.dstack([GREY] * 3 + [alpha]), np.dstack([np.where(alpha, GREY, 0)] * 3 + [alpha])
    for data in (
        imagecodecs.png_encode(rgba),
        imagecodecs.png_encode(np.dstack([GREY, alpha])),
        keyed.getvalue(),
        tiff(rgba, photometric="rgb", extrasamples=["unassalpha"]),
        tiff(premultiplied.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", extrasamples=["assocalpha"]),
        tiff(np.dstack([GREY, alpha]), photometric="minisblack", extrasamples=["unassalpha"]),
    ):
        assert np.array_equal(grey(data), np.where(alpha, GREY, 65535))


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_damage_anywhere_gives_pixels_or_an_input_error():
    rng, refused = np.random.default_rng(0), 0
    jpeg = compressed(GREY, uid.JPEGLosslessSV1, lossless(GREY, bitspersample=16))
    for data in [tiff(GREY, compression="zlib"), imagecodecs.png_encode(np.dstack([GREY] * 4)), jpeg] * 150:
        spoilt = np.frombuffer(data, np.uint8).copy()
        spoilt[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
        try:
            assert read_picture(spoilt[: rng.choice([None, rng.integers(len(data))])].tobytes()).pixels.shape[2] == 3
        except InputError:
            refused += 1
    assert refused
