"""A body image as the detector sees it, and measures of whether it can show a concealed object.

Scanners differ too much for fixed limits, so the bounds here are wide, and a model's own images set its limits.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from rayscreen.detection.area import AreaPreprocessor
from rayscreen.detection.measures import grain, grey_of
from rayscreen.detection.views import View
from rayscreen.screening.envelope import Measure, Reading, Readings
from rayscreen.screening.spoiling import Spoiling, blurred, covered, grown, noisy

_OTHER_SCANNER = "has other proportions than the model's images; is it cropped, or from another scanner?"
# The figures are each measure's margin, and its tightest, built-in and loosest limit.
MEASURES = {
    "blank": Measure("is blank; check the scanner", 0.2, 0.5, 2.5, 3),
    "wide": Measure(_OTHER_SCANNER, 0.3, -9, 9, 9),
    "tall": Measure(_OTHER_SCANNER, 0.3, -9, 9, 9),
    "small": Measure("has fewer pixels than the model's images", 0.4, -9, 9, 9),
    "lost": Measure("has a strip with no signal; scan again, and check the scanner's channels", 0.05, 0.03, 0.5, 0.7),
    "patch": Measure("has a patch with no detail, which could hide an object; search by hand", 0.01, 0.004, 0.7, 1),
    "noise": Measure("is too noisy to show a concealed object; check the scanner", 0.25, 1, 4, 5),
    "blur": Measure("is blurred; ask the person to stand still, and scan again", 0.2, -9, 9, 9),
}
SPOILINGS = {
    "blur": Spoiling(lambda pixels, box, degree, rng: blurred(pixels, 0.03 * degree * pixels.shape[0]), "blur"),
    "noise": Spoiling(lambda pixels, box, degree, rng: noisy(pixels, 0.8 * degree, rng), "noise"),
    "lost-rows": Spoiling(lambda pixels, box, *_: covered(pixels, np.array([0, box[1], pixels.shape[1], box[3]]), 0.0)),
    "patch": Spoiling(lambda pixels, box, *_: covered(pixels, grown(box, 4), float(np.median(pixels)))),
}
_FLAT = 1  # the most grey levels between the pixels of a line or a patch that has no signal
_PATCH = np.ones((7, 7), np.uint8)


@dataclass(frozen=True)
class BodyImagePreprocessor(AreaPreprocessor):
    """Scales every body image to the same area, and measures it."""

    are_coarse = True  # Shrunk, a gun looks like any other bright spot.

    def measure(self, view: View, pixels: np.ndarray) -> Readings:
        grey, (height, width) = grey_of(view), pixels.shape[:2]
        darkest, brightest = np.quantile(grey[::2, ::2], [0.005, 0.995])
        fine, middle, coarse = (cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma) for sigma in (1, 2, 6))
        is_flat = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _PATCH) < _FLAT
        return {
            "blank": Reading(-math.log((brightest - darkest + 1) / 256)),
            "wide": Reading(math.log(width / height)),
            "tall": Reading(math.log(height / width)),
            "small": Reading(-math.log(height * width) / 2),
            "lost": Reading(max(float((np.ptp(grey, axis=axis) <= _FLAT).mean()) for axis in (0, 1))),
            "patch": Reading(float(is_flat.mean())),
            "noise": Reading(grain(grey)),
            "blur": Reading(math.log((cv2.norm(middle, coarse) + 1) / (cv2.norm(fine, middle) + 1))),
        }
