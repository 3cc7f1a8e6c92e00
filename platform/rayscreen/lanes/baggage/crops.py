"""Training crops of X-ray images: rotated at any angle, overlaid with other bags, and with patches projected in."""

from collections.abc import Sequence

import cv2
import numpy as np

from rayscreen.detection.data.crops import Crop, Cropper, Cutting
from rayscreen.detection.data.examples import Example
from rayscreen.lanes.baggage.config import BaggageConfig
from rayscreen.lanes.baggage.preprocessor import XrayPreprocessor
from rayscreen.lanes.baggage.projection import MARGIN, attenuation, busy_spot, projected

_OVERLAID = 0.3  # share of crops with a second bag over them


class XrayCropper(Cropper):
    """Makes training crops of X-ray images. It augments them as attenuations, which add where objects overlap."""

    pad_value, upright, margin = XrayPreprocessor.pad_value, False, MARGIN

    def __init__(self, examples: Sequence[Example], names: Sequence[str], config: BaggageConfig) -> None:
        self.projection, self.with_clear = config.projection, config.method != "baseline"
        super().__init__(examples, names, config)

    def use(self, examples: Sequence[Example]) -> None:
        super().use([example for example in examples if self.with_clear or not example.clear])
        # Without projection the two kinds of bag never mix, as in the paper.
        self.donors = [example for example in self.examples if self.projection or not example.clear]

    def spot(self, example: Example, rng: np.random.Generator) -> np.ndarray:
        """Return a random (x, y) that is likely to lie on dense contents."""
        return busy_spot(example.rows(), rng, power=4)

    def change(self, crop: Crop, example: Example, rng: np.random.Generator) -> Crop:
        """Return the crop with random colour changes and blur, and at times a second bag and projected patches."""
        strength, objects = self.settings.colour, crop.objects
        total = attenuation(crop.pixels)
        if self.settings.pasted and (self.projection or not example.clear):
            if rng.random() < _OVERLAID:
                other = self.cut(self.donors[rng.integers(len(self.donors))], rng, objects=False)
                thinned = rng.uniform(0.6, 1) if len(other.objects.classes) else rng.uniform(0.2, 0.7)
                total += np.float32(thinned) * attenuation(other.pixels)
                objects += other.objects
            objects = self.paste(total, objects, self.donors, rng)
        mixing = np.eye(3) * np.exp(strength * rng.normal(0, 0.2)) + strength * rng.normal(0, 0.04, (3, 3))
        pixels = np.exp(cv2.transform(total, -mixing))
        if rng.random() < 0.2 * strength:
            pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 0.9))
        return Crop(np.minimum(pixels, 1, out=pixels), objects)

    def lay(self, canvas: np.ndarray, cutting: Cutting, matrix: np.ndarray, rng: np.random.Generator) -> None:
        """Add the cutting's attenuation to `canvas`, at a random strength."""
        canvas += np.float32(rng.uniform(0.7, 1.2)) * projected(cutting, matrix, canvas.shape[:2])
