"""A scan in memory, and the scanner that took it."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from rayscreen.errors import InputError, require
from rayscreen.lanes.body.geometry import FIELD_MM, HEIGHT, MAX_VIEWS, VIEW_COUNTS, WIDTH, Angles, Posture, angles_of

MIN_SIDE, MAX_SIDE = 64, 4096
MAX_PIXELS = 2**28  # in all views, or in a volume; the TSA's .a3d has 173 million


@dataclass(frozen=True)
class Scanner:
    """A scanner profile. The bottom row of a frame is the floor."""

    pixel_width_mm: float | None = None  # by default a frame spans the TSA's 1 m by 2.0955 m
    pixel_height_mm: float | None = None
    axis_column: float | None = None  # by default the middle
    turn: Literal["clockwise", "counterclockwise"] = "clockwise"  # the subject's, seen from above
    # Each frame's angle from the front, in degrees of that turn. By default 16 or 64 frames are one even turn.
    angles: Angles | None = None
    posture: Posture = "up"  # of the arms

    def __post_init__(self) -> None:
        if (self.pixel_width_mm is None) != (self.pixel_height_mm is None):
            raise InputError("give both pixel_width_mm and pixel_height_mm, or neither")
        for size in (self.pixel_width_mm, self.pixel_height_mm):
            if size is not None and not 0.1 <= size <= 30:
                raise InputError(f"a pixel must measure 0.1 to 30 mm, not {size:g}")
        if self.axis_column is not None and not 0 <= self.axis_column <= MAX_SIDE:
            raise InputError(f"the axis must lie within the frame, not at column {self.axis_column:g}")
        require(self.posture in get_args(Posture), f"posture is up or down, not {self.posture!r}")
        if self.angles is not None:
            object.__setattr__(self, "angles", angles := tuple(map(float, self.angles)))
            require(1 <= len(angles) <= MAX_VIEWS, f"angles must list 1 to {MAX_VIEWS} views")
            require(all(abs(angle) <= 360 for angle in angles), "angles must be from -360 to 360 degrees")
            require(len({angle % 360 for angle in angles}) == len(angles), "two of the angles are the same view")

    def check_views(self, count: int, kind: str = "views") -> None:
        """Raise `InputError` unless the profile gives an angle to each of that many frames."""
        if self.angles is None:
            stated = "a scan has 16 or 64, unless a scanner profile (--scanner) states their angles"
            require(count in VIEW_COUNTS, f"holds {count} {kind}; {stated}")
        else:
            stated = f"the scanner profile (--scanner) has angles for {len(self.angles)}"
            require(count == len(self.angles), f"holds {count} {kind}, but {stated}")


@dataclass(frozen=True, eq=False)
class Scan:
    """The frames of one scan, with the profile of the scanner that took them."""

    frames: np.ndarray  # (views, height, width), upright, in the file's own number type
    scanner: Scanner = Scanner()
    scale: float = 1.0  # physical value of one unit of `frames`
    simulated: bool = False
    from_volume: bool = False  # its frames are projections of a volume

    def __post_init__(self) -> None:
        check_shape(self.frames.shape)
        self.scanner.check_views(len(self.frames))
        if self.frames.dtype.kind not in "uif":
            raise InputError(f"holds {self.frames.dtype} values, not real numbers")
        height, width = self.frames.shape[1:]
        if self.scanner.pixel_width_mm is None and abs(width / height * HEIGHT / WIDTH - 1) > 0.05:
            raise InputError(
                f"frames of {width} x {height} lack the proportions of the TSA's {WIDTH} x {HEIGHT}; "
                "give their pixel size in a scanner profile (--scanner)"
            )

    @property
    def pixel_mm(self) -> np.ndarray:
        """Return the width and height of a pixel in mm."""
        if self.scanner.pixel_width_mm is None:
            return FIELD_MM / self.frames.shape[:0:-1]
        return np.array([self.scanner.pixel_width_mm, self.scanner.pixel_height_mm])

    @property
    def order(self) -> np.ndarray:
        """Return the index of the frame that shows each view, clockwise from the front."""
        return self._frame_angles().argsort()

    @property
    def angles(self) -> Angles:
        """Return the angle of each view, in that order."""
        return tuple(np.sort(self._frame_angles()).tolist())

    def _frame_angles(self) -> np.ndarray:
        stated = angles_of(self.scanner.angles or len(self.frames))
        return np.multiply(stated, 1 if self.scanner.turn == "clockwise" else -1) % 360

    def to_pixels(self, points_mm: np.ndarray) -> np.ndarray:
        """Convert mm in the common geometry to pixels of this scan's frames."""
        height, width = self.frames.shape[1:]
        axis = width / 2 if self.scanner.axis_column is None else self.scanner.axis_column
        return (points_mm - (0, FIELD_MM[1])) / self.pixel_mm + (axis, height)

    def to_mm(self, points: np.ndarray) -> np.ndarray:
        """Convert pixels of this scan's frames to mm in the common geometry."""
        return (points - self.to_pixels(np.zeros(2))) * self.pixel_mm


def check_shape(shape: tuple[int, ...]) -> None:
    """Raise `InputError` unless a scan can have this (views, height, width), before memory is spent on it."""
    if len(shape) != 3:
        raise InputError(f"has shape {shape}; a scan is (views, height, width)")
    if not 1 <= shape[0] <= MAX_VIEWS:
        raise InputError(f"has {shape[0]} views; a scan has at most {MAX_VIEWS}, as (views, height, width)")
    check_size(shape, shape[1:])


def check_size(shape: tuple[int, ...], sides: tuple[int, ...]) -> None:
    """Raise `InputError` if any of `sides` is out of range, or if `shape` has too many pixels."""
    if not all(MIN_SIDE <= side <= MAX_SIDE for side in sides):
        raise InputError(f"has shape {shape}; the sides of a frame must be {MIN_SIDE} to {MAX_SIDE} pixels")
    if np.prod(shape, dtype=np.int64) > MAX_PIXELS:
        raise InputError(f"has shape {shape}, over the limit of {MAX_PIXELS:,} pixels")


def check_length(claimed: int, held: int) -> None:
    """Raise `InputError` unless a file holds exactly as many bytes as its header claims.

    Extra bytes may be another scan, which would go unscreened.
    """
    if held != claimed:
        fault = "is truncated" if held < claimed else "is too long"
        raise InputError(f"{fault}: its header claims {claimed:,} bytes and it holds {held:,}")
