"""Out-of-distribution (OOD) detection for X-ray images, and detection of regions that X-rays did not penetrate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from rayscreen.detection.measures import grey_of
from rayscreen.detection.views import View, border, unit_range
from rayscreen.lanes.baggage.scale import LEAST_IMAGES, ScaleTest, texture
from rayscreen.screening.spoiling import squeezed

_LEVELS = 10  # bins for each channel of the colour histogram (the palette)
_OCCUPIED, _OPAQUE = 0.85, 0.13  # the transmissions below which a pixel counts as contents, and as opaque
_STEP = 2  # the stride at which pixels are sampled
_PERCENTILES = (1, 50, 99)  # the low, usual and high value of a statistic over the training images
_WRONG_SCALES = {  # Each reason has the factors by which the width and the height have shrunk.
    "it is squeezed; is the belt at its usual speed?": (2, 1),
    "it is shrunk; is it at the scanner's own scale?": (2, 2),
}
UNLIKE = "is unlike the X-ray images that the model was trained on"


@dataclass(frozen=True)
class ImageStats:
    """The colour, texture and size statistics of one image, which `OODDetector` compares with its limits."""

    palette: np.ndarray  # each colour's share of the contents; all 0 for a blank image
    saturation: float
    neutral: float  # share of the contents that is grey, as a photo's shadows are
    roughness: float
    belt: float  # share of the edge that is empty
    area: int  # of the whole image, in its own pixels
    opaque: float  # area of the largest solid dark region, in the network's pixels
    texture: np.ndarray
    wrong_textures: tuple[np.ndarray, ...] = ()  # at each of the wrong scales, if it is to be learnt from

    @classmethod
    def for_learning(cls, view: View, pixels: np.ndarray) -> ImageStats:
        """Return an image's statistics, with those that it would have at wrong scales."""
        wrong = (replace(view, pixels=squeezed(view.pixels, *factors)) for factors in _WRONG_SCALES.values())
        return replace(cls.of(view, pixels), wrong_textures=tuple(texture(grey_of(copy)) for copy in wrong))

    @classmethod
    def of(cls, view: View, pixels: np.ndarray) -> ImageStats:
        """Return the statistics of an image's view. The whole image's `pixels` give only the area."""
        area = pixels.shape[0] * pixels.shape[1]
        pixels = unit_range(view.pixels[::_STEP, ::_STEP], view.white_level)
        red, green, blue = cv2.split(pixels)
        least, most = cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        solid = cv2.morphologyEx((grey < _OPAQUE).astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
        contents = (least < _OCCUPIED) & (solid == 0)
        count = max(int(contents.sum()), 1)
        colours = cv2.calcHist([pixels], [0, 1, 2], contents.astype(np.uint8), [_LEVELS] * 3, [0, 1.001] * 3)
        areas = cv2.connectedComponentsWithStats(solid)[2][1:, cv2.CC_STAT_AREA] if solid.any() else np.zeros(1)
        return cls(
            colours.ravel() / count,
            float((most - least)[contents].sum() / count),
            float(((most - least < 0.1) & (least < 0.7) & contents).sum() / count),
            float(np.abs(cv2.Laplacian(grey, -1))[contents].sum() / count),
            float((border(least) > _OCCUPIED).mean()),
            area,
            float(areas.max() * _STEP**2),
            texture(grey_of(view)),
        )


@dataclass(frozen=True)
class OODDetector:
    """Limits on image statistics, each a margin beyond the 1st or 99th percentile of the training images.

    In the fields' names, a "surprise" is a colour's negative log-likelihood.
    """

    surprises: tuple[float, ...]  # each colour's negative log-likelihood (NLL) in the training images
    usual_surprise: float  # the median over training images of their mean colour NLL
    most_surprise: float  # the limit on an image's mean colour NLL
    least_saturation: float
    most_neutral: float
    least_roughness: float
    most_roughness: float
    least_belt: float
    least_area: float
    most_opaque: float
    scales: tuple[ScaleTest, ...] = ()  # none if there were too few images

    @classmethod
    def learn(cls, stats: Sequence[ImageStats], threat_area: float) -> OODDetector:
        """Return a detector whose limits are fitted to the training images' statistics.

        `threat_area` is the area of a typical threat's box. An opaque region of half that area can hide a threat.
        """
        palettes = np.array([image.palette for image in stats])
        color_nlls = -np.log(palettes.mean(axis=0) + 1e-6)
        columns = [
            palettes @ color_nlls,
            *zip(
                *(
                    (image.saturation, image.neutral, image.roughness, image.belt, image.area, image.opaque)
                    for image in stats
                )
            ),
        ]
        color_nll, saturation, neutral, roughness, belt, area, opaque = np.percentile(
            columns, _PERCENTILES, axis=1
        ).T.tolist()
        is_enough, textures = len(stats) >= LEAST_IMAGES, np.array([image.texture for image in stats])
        wrong = zip(*(image.wrong_textures for image in stats)) if is_enough else ()
        return cls(
            tuple(color_nlls.round(2).tolist()),
            usual_surprise=color_nll[1],
            most_surprise=color_nll[2] + 0.7,
            least_saturation=0.6 * saturation[0] - 0.02,
            most_neutral=2 * neutral[2] + 0.06,
            least_roughness=0.2 * roughness[0],
            most_roughness=2.5 * roughness[2],
            least_belt=0.6 * belt[0],
            least_area=0.4 * area[0],
            most_opaque=max(threat_area / 2, 1.5 * opaque[2]),
            scales=tuple(ScaleTest.learn(textures, np.array(spoilt)) for spoilt in wrong),
        )

    def inconclusive_reason(self, stats: ImageStats) -> str | None:
        """Return why the image cannot be called clear, or None. A threat that is found in it still alarms."""
        opaque = "has a large region that the X-rays did not get through" if stats.opaque > self.most_opaque else None
        if not stats.palette.any():
            return opaque or "is blank"
        color_nll, beltless = stats.palette @ self.surprises, stats.belt < self.least_belt
        faults = {
            "it is too small; is it a thumbnail?": stats.area < self.least_area,
            "it has other colours": color_nll > (self.usual_surprise + 1 if beltless else self.most_surprise),
            "it has too little colour": stats.saturation < self.least_saturation or stats.neutral > self.most_neutral,
            "it is too noisy": stats.roughness > self.most_roughness,
            "it is too smooth": stats.roughness < self.least_roughness,
            "no empty belt lies round the bag": beltless and not opaque,
        }
        return next((f"{UNLIKE}: {fault}" for fault, is_found in faults.items() if is_found), opaque)

    def scale_reason(self, stats: ImageStats) -> str | None:
        """Return what is wrong with an image's scale, if anything. Other faults look like this too, so ask it last."""
        faults = (fault for fault, test in zip(_WRONG_SCALES, self.scales) if test.fails(stats.texture))
        return next((f"{UNLIKE}: {fault}" for fault in faults), None)
