"""Measures of whether an X-ray image can show a threat. Sizes are in the network's pixels."""

import cv2
import numpy as np

from rayscreen.detection.measures import blockiness, grain, grey_of, place
from rayscreen.detection.views import View, unit_range
from rayscreen.screening.envelope import Measure, Reading, Readings

_AGAIN = "scan the bag again, and have the scanner checked if this recurs"
_DENSE = "has a region at the {where} that is too dense to see through; take that item out and scan again"
# The figures are each measure's margin, and its tightest, built-in and loosest limit.
MEASURES = {
    "noise": Measure(f"is too noisy; {_AGAIN}", 0.1, 0.5, 2.2, 4),
    "blur": Measure(f"is blurred at the {{where}}; {_AGAIN}", 0.08, 1.1, 1.7, 1.8),
    "lost": Measure(f"has lost lines across the bag; {_AGAIN}", 0.03, 0.2, 0.35, 1),
    "small_dense": Measure(_DENSE, 0.05, 1.3, 2.2, 2.6, is_shield=True),
    "dense": Measure(_DENSE, 0.05, 1.2, 1.6, 2.2, is_shield=True),
    "wide_dense": Measure(_DENSE, 0.05, 0.8, 1.2, 2, is_shield=True),
    "cut": Measure("shows a bag that is cut off at the {where}; scan the whole bag", 0.03, 0.45, 0.8, 0.8),
    "repeated": Measure(f"repeats its lines, as when the belt stalls; {_AGAIN}", 1, 8, 14, 40),
    "painted": Measure(
        f"has a blank patch at the {{where}}, such as a window on the screen; {_AGAIN}", 20, 150, 400, 2000
    ),
    "blocky": Measure(
        "is too compressed or too coarse to show a threat; save it at a higher quality", 0.1, 0.9, 1.4, 2
    ),
    "small": Measure(
        "is smaller than the bags that the model knows; is it at the scanner's own scale?", 0.04, 0.2, 2, 2
    ),
    "faint": Measure(f"is too faint; {_AGAIN}", 0.1, 0.8, 1.4, 3),
}

_COARSE = 3  # the step of the coarse differences
_BUSY = 30  # the least mean square of those in a tile that has something to be sharp
_FLAT = 12  # the most grey levels by which a line with nothing in it varies
_LEAST_STEPS = 1000  # grey levels, summed along a line that crosses more than a rail or a frame
_BELT = 230  # the grey level above which nothing is there
_SIDES = {"small_dense": 10, "dense": 20, "wide_dense": 32}  # of squares, in steps of two pixels
_FRAME = 6  # the most lines that a frame takes
_USUAL_SIDE = 352
_HUED = (0.8, 5)  # the attenuation of three channels together, between which a pixel's hue is reliable


def measure(view: View, pixels: np.ndarray) -> Readings:
    """Return every measure's worst value in the view of an image, and the traits of its scanner's style."""
    grey = _without_frame(grey_of(view))
    fine, coarse = _edge_energies(grey)
    softness = 0.5 * np.log((coarse + 0.01) / (fine + 0.01)).max(axis=0)
    softness *= coarse.mean(axis=0) >= min(_BUSY, coarse.mean())
    small = cv2.blur(grey, (3, 3))[::2, ::2].copy()
    return {
        "noise": Reading(grain(grey)),
        "blur": Reading(float(softness.max()), place(*divmod(int(softness.argmax()), 3), softness.shape)),
        "lost": Reading(max(_lost_lines(grey), _lost_lines(cv2.transpose(grey)))),
        **{name: _densest_square(small, side) for name, side in _SIDES.items()},
        "cut": _cut_off(small),
        "repeated": Reading(max(_repeated_lines(grey), _repeated_lines(cv2.transpose(grey)))),
        "painted": _painted(small),
        "blocky": Reading(blockiness(pixels)),
        "small": Reading(float(np.log(_USUAL_SIDE / grey.size**0.5))),
        "faint": Reading(-float(np.log(1 - np.sort(small[::2, ::2], axis=None)[small.size // 400] / 256))),
        **_style(view, grey, fine),
    }


def _without_frame(grey: np.ndarray) -> np.ndarray:
    """Return an image without the dark lines that a screenshot has along its edges, which would look like blur."""
    for _ in range(4):
        is_frame = np.quantile(grey[:_FRAME], 0.98, axis=1) < _BELT
        grey = np.rot90(grey[_FRAME if is_frame.any() else 0 :])
    return np.ascontiguousarray(grey)


def _style(view: View, grey: np.ndarray, fine: np.ndarray) -> Readings:
    """Return the hues that a scanner gives to organic things and to metal, and the sharpness of a bag's contents.

    A hue is one channel's share of the attenuation, at one end of the palette, so it hardly depends on what is packed.
    These have no limits, and only show drift.
    """
    colours = unit_range(view.pixels[::3, ::3], view.white_level).reshape(-1, 3)
    attenuations = -np.log(colours.clip(min=0.02))
    totals = attenuations @ np.ones(3, np.float32)
    is_hued = (totals > _HUED[0]) & (totals < _HUED[1])
    red, green, _ = (attenuations[is_hued] / totals[is_hued, None]).T if is_hued.any() else np.full((3, 1), 1 / 3)
    organic, metal = np.quantile(red, [0.1, 0.98]).tolist()
    darkness = float(np.square(255 - grey[::4, ::4], dtype=np.float32).mean())
    return {
        "organic_red": Reading(organic),
        "organic_green": Reading(float(green[red <= organic].mean())),
        "metal_red": Reading(metal),
        "sharpness": Reading(0.5 * float(np.log((fine.mean() + 0.01) / (darkness + 1)))),
    }


def _edge_energies(grey: np.ndarray) -> np.ndarray:
    """Return the mean squares of second differences: (fine and coarse, across and down, 3 by 3 tiles).

    Blur takes the fine ones and leaves the coarse, whatever the contrast.
    """
    height, width = grey.shape

    def shifted(down: int, across: int) -> np.ndarray:
        return grey[_COARSE + down : height - _COARSE + down : 2, _COARSE + across : width - _COARSE + across]

    centre, energies = shifted(0, 0), np.empty((4, 3, 3))
    rows, columns = (np.linspace(0, side, 4).astype(int) for side in centre.shape)
    for tiles, (down, across) in zip(energies, ((0, 1), (1, 0), (0, _COARSE), (_COARSE, 0))):
        between = cv2.addWeighted(shifted(down, across), 0.5, shifted(-down, -across), 0.5, 0)
        for row, column in np.ndindex(3, 3):
            tile = slice(*rows[row : row + 2]), slice(*columns[column : column + 2])
            tiles[row, column] = cv2.norm(between[tile], centre[tile], cv2.NORM_L2SQR)
    return energies.reshape(2, 2, 3, 3) / np.outer(np.diff(rows), np.diff(columns))


def _lost_lines(grey: np.ndarray) -> float:
    """Return how abruptly the contents end at a band of featureless rows, as a share of the fullest row."""
    is_flat, worst = np.ptp(grey, axis=1) < _FLAT, 0.0
    fullest = max(float(255 * grey.shape[1] - cv2.reduce(grey, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).min()), 20 * 255)
    for before in np.flatnonzero(is_flat[1:] != is_flat[:-1]).tolist():
        first, inward = (before + 1, 1) if is_flat[before + 1] else (before, -1)
        deeper, outside = first + 3 * inward, (first - 2 * inward, first - 6 * inward)
        if min(deeper, *outside) >= 0 and max(deeper, *outside) < len(grey) and is_flat[deeper]:
            worst = max(worst, min(cv2.norm(grey[row], grey[first], cv2.NORM_L1) for row in outside) / fullest)
    return worst


def _repeated_lines(grey: np.ndarray) -> float:
    """Return the longest run of rows that have contents, and are the same as the row four before."""
    has_contents = cv2.absdiff(grey[4:, 2:], grey[4:, :-2]).sum(axis=1) > _LEAST_STEPS
    is_repeated = (cv2.absdiff(grey[4:], grey[:-4]).max(axis=1) < _FLAT) & has_contents
    return float(np.diff(np.flatnonzero(np.r_[True, ~is_repeated, True])).max() - 1)


def _painted(grey: np.ndarray) -> Reading:
    """Return the area of the largest region of one exact shade that is not the belt. Real things have a grain."""
    is_flat = (cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8)) <= 1) & (grey < _BELT)
    _, _, stats, centres = cv2.connectedComponentsWithStats(is_flat.view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
    x, y = centres[areas.argmax()]
    return Reading(float(areas.max()), place(y, x, grey.shape) if areas.any() else "")


def _cut_off(grey: np.ndarray) -> Reading:
    """Return how wide the largest object is where it meets the frame, as a share of its widest part."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats((cv2.blur(grey, (3, 3)) < _BELT).view(np.uint8))
    largest = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax() if len(stats) > 1 else labels > 0
    return max(
        Reading(float(widths[at] / max(widths.max(), 1)), side)
        for widths, sides in ((largest.sum(axis=0), ("left", "right")), (largest.sum(axis=1), ("top", "bottom")))
        for at, side in zip((1, -2), sides)
    )


def _densest_square(grey: np.ndarray, side: int) -> Reading:
    """Return the attenuation that every pixel of some square reaches."""
    lightest = cv2.dilate(grey, np.ones((side, side), np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=255)
    level, _, (x, y), _ = cv2.minMaxLoc(lightest)
    return Reading(-float(np.log((level + 10) / 265)), place(y, x, grey.shape))
