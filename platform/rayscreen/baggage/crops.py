"""Training crops of X-ray images: turned any way, laid over one another, and with patches projected in."""

from collections.abc import Sequence

import cv2
import numpy as np

from rayscreen import boxes
from rayscreen.baggage.config import BaggageConfig
from rayscreen.baggage.framing import XrayFraming
from rayscreen.baggage.projection import Patch, attenuation, busy_spot, surroundings
from rayscreen.detection.crops import Crop, Cropper, Objects
from rayscreen.detection.examples import Example
from rayscreen.detection.views import unit_range

_OVERLAID = 0.3  # share of crops with a second bag over them


class XrayCropper(Cropper):
    void, upright = XrayFraming.void, False

    def __init__(self, examples: Sequence[Example], config: BaggageConfig) -> None:
        super().__init__([it for it in examples if config.method != "baseline" or not it.clear], config.augmentation)
        self.projection = config.projection
        # Without projection the two kinds of bag never mix, as in the paper.
        self.donors = [it for it in self.examples if config.projection or not it.clear]

    def spot(self, example: Example, rng: np.random.Generator) -> np.ndarray:
        return busy_spot(example.rows(), rng, power=4)

    def change(self, crop: Crop, example: Example, rng: np.random.Generator) -> Crop:
        strength, objects = self.settings.colour, crop.objects
        total = attenuation(crop.pixels)
        if self.settings.pasted and (self.projection or not example.clear):
            if rng.random() < _OVERLAID:
                other = self.cut(self.donors[rng.integers(len(self.donors))], rng, objects=False)
                thinned = rng.uniform(0.6, 1) if len(other.objects.classes) else rng.uniform(0.2, 0.7)
                total += np.float32(thinned) * attenuation(other.pixels)
                objects += other.objects
            for _ in range(rng.binomial(8, self.settings.pasted / 8) + example.clear * (rng.random() < 0.5)):
                objects = self._project_threat(total, objects, rng)
            for _ in range(rng.binomial(8, self.settings.pasted / 8)):  # so that a pasted look means nothing
                self._project_harmless(total, objects, rng)
        mixing = np.eye(3) * np.exp(strength * rng.normal(0, 0.2)) + strength * rng.normal(0, 0.04, (3, 3))
        pixels = np.exp(cv2.transform(total, -mixing))
        if rng.random() < 0.2 * strength:
            pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 0.9))
        return Crop(np.minimum(pixels, 1, out=pixels), objects)

    def _project_threat(self, total: np.ndarray, objects: Objects, rng: np.random.Generator) -> Objects:
        donor, index = self.draw_object(rng)
        matrix = self._project(total, objects, donor, donor.xyxy[index], np.delete(donor.xyxy, index, 0), rng)
        return objects if matrix is None else objects + Objects.of(donor, matrix, np.array([index]))

    def _project_harmless(self, total: np.ndarray, objects: Objects, rng: np.random.Generator) -> None:
        (like, index), donor = self.draw_object(rng), self.donors[rng.integers(len(self.donors))]
        for _ in range(4):
            box = boxes.clip(boxes.around(self.spot(donor, rng), boxes.sides(like.xyxy[index])), *donor.shape[:2])
            if self._project(total, objects, donor, box, donor.xyxy, rng) is not None:
                return

    def _project(
        self,
        total: np.ndarray,
        objects: Objects,
        donor: Example,
        box: np.ndarray,
        avoid: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray | None:
        """Add a donor's box to `total`, unless it would bring along a threat in `avoid` or bury one in `objects`."""
        left, top, right, bottom = window = surroundings(box, *donor.shape[:2])
        if boxes.area(box) < 4 or (boxes.intersection(window, avoid) > 0.15 * boxes.area(avoid)).any():
            return None
        for _ in range(4):
            matrix = self.placement(boxes.centres(box), boxes.sides(box), rng)
            there = boxes.around(matrix @ [*boxes.centres(box), 1], np.hypot(*(matrix[:, :2] * boxes.sides(box)).T))
            present = objects.xyxy[:, 0]
            if not (
                boxes.intersection(there, present)
                > 0.35 * np.minimum(*np.broadcast_arrays(boxes.area(there), boxes.area(present)))
            ).any():
                patch = Patch.lift(unit_range(donor.rows(top, bottom)[:, left:right], donor.white), window, box)
                total += np.float32(rng.uniform(0.7, 1.2)) * patch.moved(matrix, total.shape[:2])
                return matrix
        return None
