"""Measures of whether a scan can show a threat, by zone and by view.

They are taken from a scan's crops alone, so that a crop store gives the same values as the scans that it was cut from.
The frames are divided into cells of 16 by 25 mm, each with a brightness and amounts of fine and coarse detail.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from rayscreen.lanes.body.frames import HALF
from rayscreen.lanes.body.geometry import ZONE_NAMES, ZONES
from rayscreen.lanes.body.zones.crops import Crops
from rayscreen.lanes.body.zones.views import ViewSet
from rayscreen.screening.envelope import Measure, Reading, Readings

_SEARCH = "remove what covers it and scan again, or search it by hand"
_CHECK = "scan again, and have the scanner checked if this recurs"
_ABSORBED = f"something absorbs the waves on the {{where}}; {_SEARCH}"
# The figures are each measure's margin, and its tightest, built-in and loosest limit.
MEASURES = {
    "volume": Measure("it is a volume, and the model was not validated on views made from volumes", 0, 0.5, 0.5, 1),
    "noise": Measure(f"the scan is too noisy {{where}}; {_CHECK}", 0.06, -0.85, -0.75, -0.2),
    "haze": Measure(
        f"the scan has too little contrast {{where}}; are its values linear? If so, {_CHECK}", 0.15, -3.1, -2.8, 0
    ),
    "blur": Measure(
        "the scan is blurred or too coarse {where}; scan again, with the person standing still", 0.05, 1.5, 1.75, 2
    ),
    "other": Measure("someone or something else is in the booth; scan the person alone", 0.002, 0.006, 0.008, 0.3),
    "cropped": Measure("part of the body is outside the frame; centre the person and scan again", 3, 12, 14, 40),
    "feet": Measure(
        "the feet are below the frame, or the legs are bent; scan the person standing", 0.01, 0.9, 0.915, 1.1
    ),
    "sheet": Measure(f"a flat sheet may shield the {{where}}; {_SEARCH}", 0.08, 1.0, 1.2, 2.5),
    "foil": Measure(f"foil may shield the {{where}}; {_SEARCH}", 0.1, 3.4, 3.7, 5, is_shield=True),
    "dark": Measure(_ABSORBED, 0.02, -0.03, -0.03, 0.5, is_shield=True),
    "dark_ankle": Measure(_ABSORBED, 0.1, -2.7, -2.7, -1, is_shield=True),
    "dark_forearm": Measure(_ABSORBED, 0.05, -1.7, -1.7, -1, is_shield=True),
}

_CELL = 4  # pixels of a working frame
_SPARE = HALF[1] % _CELL  # rows at the top that fill no cell
_ROWS, _COLUMNS = HALF[1] // _CELL, HALF[0] // _CELL
_MEAN = np.full(_CELL, 1 / _CELL, np.float32)
_COARSE = 3  # the step of the coarse differences, in pixels
# Zones are painted on three layers, so that the air between two limbs does not count as the inside of either.
_LAYER = dict.fromkeys(ZONES, 0) | dict.fromkeys((1, 2, 8, 11, 13, 15), 1) | dict.fromkeys((3, 4, 10, 12, 14, 16), 2)
_FOREARMS, _ANKLES = (2, 4), (15, 16)
_ALL_BUT_THOSE = np.array([0 if zone in (*_FOREARMS, *_ANKLES) else zone for zone in range(256)], np.uint8)
_CHEST, _RIGHT_CALF = 5, 13


@dataclass(frozen=True)
class _Cells:
    """The cells of all views, stacked as (views * rows, columns)."""

    brightness: np.ndarray
    detail: np.ndarray  # (fine and coarse, across and down, ...): mean absolute second differences
    layers: np.ndarray  # (3, ...): the zone of each cell, or 0
    zone: np.ndarray  # the same on one layer
    views: ViewSet

    @classmethod
    def of(cls, crops: Crops, outlines: np.ndarray) -> _Cells:
        frames = crops.frames()[:, _SPARE:].reshape(-1, HALF[0])
        padded = cv2.copyMakeBorder(frames, *[_COARSE] * 4, cv2.BORDER_REPLICATE)

        def middle_rows(down: int, across: int) -> np.ndarray:
            return padded[_COARSE + down + 1 :: _CELL, _COARSE + across :][: len(crops.views) * _ROWS, : HALF[0]]

        def pooled(rows: np.ndarray) -> np.ndarray:
            return (rows.astype(np.float32).reshape(-1, _CELL) @ _MEAN).reshape(-1, _COLUMNS)

        centre = middle_rows(0, 0)
        detail = [
            [
                pooled(cv2.absdiff(cv2.addWeighted(middle_rows(y, x), 0.5, middle_rows(-y, -x), 0.5, 0), centre))
                for y, x in ((0, step), (step, 0))
            ]
            for step in (1, _COARSE)
        ]
        layers = np.zeros((3, len(crops.views), _ROWS, _COLUMNS), np.uint8)
        fixed = np.rint(16 * ((outlines - (0, _SPARE)) / _CELL - 0.5)).astype(np.int32)
        for (zone, view), start, end in zip(crops.views.pairs, crops.starts.tolist(), crops.starts[1:].tolist()):
            cv2.fillConvexPoly(layers[_LAYER[zone], view], fixed[start:end], zone, shift=4)
        stacked = layers.reshape(3, -1, _COLUMNS)
        brightness = pooled(cv2.addWeighted(centre, 0.5, middle_rows(2, 0), 0.5, 0))
        return cls(brightness, np.array(detail), stacked, stacked.max(axis=0), crops.views)

    def worst(self, values: np.ndarray, zones: np.ndarray, views: int) -> Reading:
        """Return the highest value that some cell of one zone reaches in that many views of 16, and the zone."""
        inside, count = np.flatnonzero(zones > 0), len(self.views)
        peaks = np.full((len(ZONES) + 1) * count, -np.inf, np.float32)
        places = zones.ravel()[inside].astype(int) * count + inside % self.zone.size // (_ROWS * _COLUMNS)
        np.maximum.at(peaks, places, values.ravel()[inside % self.zone.size])
        reached = np.sort(peaks.reshape(-1, count)[1:])[:, -self.views.share(views)]
        return Reading(float(reached.max()), ZONE_NAMES[reached.argmax()])


def measure(crops: Crops, from_volume: bool = False) -> Readings:
    """Return every measure's worst value in a scan."""
    cells = _Cells.of(crops, outlines := crops.outlines())
    by_view = np.sort(cells.brightness.reshape(len(crops.views), -1)[:, ::3])
    unseen = (by_view == 0).sum(axis=1)
    air, skin = (
        by_view[range(len(by_view)), (unseen + share * (by_view.shape[1] - 1 - unseen)).astype(int)]
        for share in (0.25, 0.98)
    )
    haze = np.log((air + 1) / (skin + 1))
    return {
        "volume": Reading(float(from_volume)),
        "haze": Reading(float(haze.max()), f"in view {haze.argmax()}"),
        **_sharpness(cells),
        **_shields(cells, np.repeat(air, _ROWS)[:, None]),
        **_framing(cells, crops, outlines, np.repeat(air + 0.2 * (skin - air), _ROWS)[:, None]),
    }


def _sharpness(cells: _Cells) -> Readings:
    """Compare coarse with fine detail in each zone and each view. Blur takes the fine detail, and noise adds to it."""
    inside = np.flatnonzero(cells.zone > 0)
    groups = ((cells.zone.ravel()[inside] - 1, len(ZONES)), (inside // (_ROWS * _COLUMNS), len(cells.views)))
    detail = cells.detail.reshape(4, -1).take(inside, axis=1)
    sums = np.hstack([[np.bincount(group, values, count) for values in detail] for group, count in groups]) + 1
    softness = np.log(sums[2:] / sums[:2])  # (across and down, zones and then views)
    places = [*(f"on the {name}" for name in ZONE_NAMES), *(f"in view {view}" for view in range(len(cells.views)))]
    blur, noise = softness.max(axis=0), -softness[0]
    return {name: Reading(float(by.max()), places[by.argmax()]) for name, by in (("blur", blur), ("noise", noise))}


def _shields(cells: _Cells, air: np.ndarray) -> Readings:
    """Look for patches that are too even, too glittering or too dark to be skin or clothing."""
    patch, coarse = np.ones((3, 3), np.uint8), 4 * (cells.detail[1, 0] + cells.detail[1, 1])
    evenness = cv2.erode(cv2.log((cells.brightness + 1) / (coarse + 8)), patch)
    darkness = cv2.log((air + 1) / (cv2.dilate(cells.brightness, patch) + 1))
    rim = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 5))  # A zone's outline takes in air round the limb.
    cores = np.array([layer * cv2.erode(np.minimum(layer, 1), rim, borderValue=0) for layer in cells.layers]).reshape(
        -1, _COLUMNS
    )
    return {
        "sheet": cells.worst(evenness, cells.zone, views=2),
        "foil": cells.worst(cv2.blur(coarse, (5, 5)) / 100, cells.zone, views=2),
        "dark": cells.worst(darkness, cv2.LUT(cores, _ALL_BUT_THOSE), views=3),
        "dark_ankle": max(_gap(cells, zone) for zone in _ANKLES),
        "dark_forearm": max(_gap(cells, zone) for zone in _FOREARMS),
    }


def _gap(cells: _Cells, zone: int) -> Reading:
    """Return how dark three whole rows of a zone are, in three views. Round hands and feet, a patch may be just air."""
    rows = np.where(cells.layers[_LAYER[zone]] == zone, cells.brightness, -1).max(axis=1).reshape(-1, _ROWS)
    rows[rows < 0] = 255  # outside the zone
    darkest = np.maximum.reduce([rows[:, :-2], rows[:, 1:-1], rows[:, 2:]]).min(axis=1)
    return Reading(-float(np.log(np.sort(darkest)[cells.views.share(3) - 1] + 1)), ZONE_NAMES[zone - 1])


def _framing(cells: _Cells, crops: Crops, outlines: np.ndarray, lit: np.ndarray) -> Readings:
    """Look for echoes away from the person, and for zones that reach beyond the frame."""
    chest, knee = (
        outlines[crops.starts[at] : crops.starts[at + 1], 1].min()
        for at in (crops.views.crop_nearest(_CHEST, 0), crops.views.crop_nearest(_RIGHT_CALF, 0))
    )
    away = (cv2.dilate(cells.zone, np.ones((5, 7), np.uint8)) == 0) & (cells.brightness > lit)
    below_head = away.reshape(-1, _ROWS, _COLUMNS)[:, max(int(chest) // _CELL, 0) : -4]  # and above the floor
    others = np.count_nonzero(below_head, axis=(1, 2)) / (np.count_nonzero(cells.zone) / len(cells.views) + 1)
    beyond = max(-outlines.min(), outlines[:, 0].max() - HALF[0])
    return {
        "other": Reading(float(np.sort(others)[-cells.views.share(3)])),
        "cropped": Reading(float(beyond)),
        "feet": Reading(float(np.log(max(knee - chest, 1) / max(HALF[1] - knee, 1)))),
    }
