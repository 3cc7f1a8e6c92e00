"""The TSA's .aps, .a3daps and .a3d files: one 512-byte header, then samples from the floor up."""

import math
from dataclasses import replace
from typing import IO

import numpy as np

from rayscreen.errors import InputError
from rayscreen.lanes.body.geometry import MAX_VIEWS, PIXEL_MM, VIEW_COUNTS, VIEWS, Posture, angles_of, view_axes
from rayscreen.lanes.body.scans.scan import MAX_SIDE, Scan, Scanner, check_length, check_shape, check_size

# name: (offset, type, value in a real .aps file). The fields left out are blank or zero there.
_FIELDS = {
    "comments1": (40, "S80", b""),
    "comments2": (120, "S80", b""),
    "energy_type": (200, "<i2", 2),
    "config_type": (202, "<i2", 2),
    "file_type": (204, "<i2", 12),
    "trans_type": (206, "<i2", 7),
    "scan_type": (208, "<i2", 2),
    "data_type": (210, "<i2", 5),
    "frequency": (228, "<f4", 25000),
    "mat_velocity": (232, "<f4", 3e8),
    "num_pts": (236, "<i4", 1),
    "num_polarization_channels": (240, "<i2", 1),
    "band_width": (252, "<f4", 30058.71),
    "word_type": (276, "<i2", 4),
    "word_precision": (278, "<i2", 16),
    "max_data_value": (284, "<f4", 65535),
    "avg_data_value": (288, "<f4", 0),
    "data_scale_factor": (292, "<f4", 1.971939e-08),
    "x_units": (302, "<u2", 1),
    "y_units": (304, "<u2", 1),
    "z_units": (306, "<u2", 1),
    "t_units": (308, "<u2", 4),
    "scan_direction": (326, "<i2", 1),
    "data_storage_order": (328, "<i2", 9),
    "scanner_type": (330, "<i2", 31),
    "x_inc": (332, "<f4", PIXEL_MM[0] / 1000),
    "y_inc": (336, "<f4", PIXEL_MM[1] / 1000),
    "t_inc": (344, "<f4", 22.5),
    "num_x_pts": (348, "<i4", 512),
    "num_y_pts": (352, "<i4", 660),
    "num_z_pts": (356, "<i4", 1),
    "num_t_pts": (360, "<i4", 16),
    "scanner_radius": (460, "<f4", 0.63),
    "x_offset": (464, "<f4", -0.5),
    "ahis_software_version": (488, "<f4", 7.1),
}
_OFFSETS, _KINDS, _ = zip(*_FIELDS.values())
HEADER = np.dtype({"names": list(_FIELDS), "formats": _KINDS, "offsets": _OFFSETS})
HEADER_BYTES = 512
_WORDS: dict[int, np.dtype] = {4: np.dtype("<u2"), 7: np.dtype("<f4")}
_PAST_SURFACE = 0.05  # of a volume's depth: 5 cm, enough to pass through clothes and a threat to the skin
_SIMULATED = b"Simulated by rayscreen"
_ARMS_DOWN = b"Arms down"  # as the second comment


def has_header(start: bytes) -> bool:
    """Return whether a file's first bytes could be a TSA header, which has no signature."""
    if len(start) < HEADER_BYTES:
        return False
    header = np.frombuffer(start, HEADER, count=1)[0]
    return int(header["word_type"]) in _WORDS and all(0 < header[f"num_{axis}_pts"] <= MAX_SIDE for axis in "xyt")


def read(file: IO[bytes], size: int, scanner: Scanner, volume: bool | None) -> Scan:
    """Read a TSA file of `size` bytes as a scan.

    `volume` says whether this is an .a3d file; with None the header's sizes decide. `scanner` gives only what the
    header does not state. No real header of a volume is known.
    """
    if size < HEADER_BYTES:
        raise InputError(f"is truncated or not a TSA scan: {size} bytes cannot hold the 512-byte header")
    header = np.frombuffer(file.read(HEADER_BYTES), HEADER, count=1)[0]
    word = _WORDS.get(int(header["word_type"]))
    if word is None:
        raise InputError(f"is not a TSA scan: its header has word type {header['word_type']}, not 4 or 7")
    nx, ny, nt = (int(header[f"num_{axis}_pts"]) for axis in "xyt")
    if volume is None:
        volume = nt > MAX_VIEWS
    shape = (ny, nt, nx) if volume else (nt, ny, nx)
    check_length(HEADER_BYTES + math.prod(shape) * word.itemsize, size)
    if volume:
        check_size(shape, shape)
    else:
        check_shape(shape)
    scale = float(header["data_scale_factor"])
    if not 0 < scale < math.inf:
        raise InputError(f"is corrupt: its header has a scale factor of {scale}")
    payload = file.read(size - HEADER_BYTES)
    if len(payload) != size - HEADER_BYTES:
        raise InputError("was truncated while it was being read")
    samples = np.frombuffer(payload, word).reshape(shape)
    scanner = replace(scanner, angles=None) if volume else _described(header, scanner)
    frames = project_volume(samples) if volume else samples
    return Scan(frames[:, ::-1], scanner, scale, simulated=header["comments1"] == _SIMULATED, from_volume=volume)


def _described(header: np.void, scanner: Scanner) -> Scanner:
    """Return the profile with what a header states: the pixels, the angles of a whole turn, and a simulated posture."""
    views, step = int(header["num_t_pts"]), float(header["t_inc"])
    if header["x_inc"] > 0 and header["y_inc"] > 0:
        width_mm, height_mm, left_mm = (1000 * float(header[key]) for key in ("x_inc", "y_inc", "x_offset"))
        axis, angles = -left_mm / width_mm if left_mm < 0 else None, scanner.angles
        scanner = Scanner(width_mm, height_mm, axis, scanner.turn if angles else "clockwise", angles, scanner.posture)
    if len(scanner.angles or ()) != views and (views in VIEW_COUNTS or math.isclose(views * step, 360, rel_tol=1e-3)):
        turn = "clockwise" if scanner.angles else scanner.turn
        scanner = replace(scanner, turn=turn, angles=None if views in VIEW_COUNTS else angles_of(views))
    if header["comments1"] == _SIMULATED:
        scanner = replace(scanner, posture="down" if header["comments2"] == _ARMS_DOWN else "up")
    return scanner


def project_volume(volume: np.ndarray) -> np.ndarray:
    """Return 16 maximum-intensity projections of a (height, depth, width) volume, whose depth grows toward the back.

    A ray ends a little past the first surface it meets, so that the far side does not show through.
    """
    height, depth, width = volume.shape
    columns = np.empty((depth, width, height), volume.dtype)
    for row in range(depth):
        columns[row] = volume[:, row].T
    if not np.isfinite([columns.min(), columns.max()]).all():
        return np.full((VIEWS, height, width), np.nan, np.float32)
    surface = (0.25 * np.quantile(columns.max(axis=2), 0.99)).astype(volume.dtype)
    reach = round(_PAST_SURFACE * depth)
    frames = np.empty((VIEWS, height, width), volume.dtype)
    across = np.arange(width) + 0.5 - width / 2
    for frame, (cos, sin) in zip(frames, view_axes(VIEWS)):
        brightest, behind = np.zeros((width, height), volume.dtype), np.zeros((width, height), np.uint16)
        for away in np.arange(0.5 - depth / 2, depth / 2):
            rows = np.floor(across * sin + away * cos + depth / 2).astype(int).clip(0, depth - 1)
            cols = np.floor(across * cos - away * sin + width / 2).astype(int).clip(0, width - 1)
            np.maximum(brightest, columns[rows, cols] * (behind < reach), out=brightest)
            behind += brightest > surface
        frame[:] = brightest.T
    return frames


def simulated_file(frames: np.ndarray, posture: Posture = "up") -> tuple[bytes, np.ndarray]:
    """Return the header and the payload of a TSA file that holds upright uint16 `frames` and is marked as simulated."""
    header = np.zeros((), HEADER)
    for name, (_, _, value) in _FIELDS.items():
        header[name] = value
    header["comments1"], header["comments2"] = _SIMULATED, _ARMS_DOWN if posture == "down" else b""
    header["num_t_pts"], header["num_y_pts"], header["num_x_pts"] = frames.shape
    header["t_inc"] = 360 / len(frames)
    header["avg_data_value"] = frames[:, ::4, ::4].mean()
    return header.tobytes().ljust(HEADER_BYTES, b"\0"), np.ascontiguousarray(frames[:, ::-1], "<u2")
