"""Training crops of images in which a pasted object hides what lies behind it, as in a photo and unlike an X-ray."""

import cv2
import numpy as np

from rayscreen.detection.area import AreaPreprocessor
from rayscreen.detection.data.crops import Crop, Cropper, Cutting, warp
from rayscreen.detection.data.examples import Example

_LUMA = np.array([0.299, 0.587, 0.114])
_NIGHT = 0.08  # the share of crops that are made dark and noisy


class OpaqueCropper(Cropper):
    """Makes training crops with copy-paste and colour augmentation."""

    pad_value, upright = AreaPreprocessor.pad_value, True
    margin = 0.35  # wide enough to bring along a hand, or the skin around an object

    def change(self, crop: Crop, example: Example, rng: np.random.Generator) -> Crop:
        """Return the crop with pasted patches, random changes of colour and gamma, and at times blur or night."""
        pixels, strength = crop.pixels, self.settings.colour
        objects = self.paste(pixels, crop.objects, self.examples, rng)
        saturation = 0 if rng.random() < 0.15 * strength else np.exp(strength * rng.normal(0, 0.3))
        gains = np.exp(strength * (rng.normal(0, 0.2) + rng.normal(0, 0.05, 3) * (1 if saturation else 0)))
        mixing = gains[:, None] * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
        pixels = cv2.transform(pixels, np.column_stack([mixing, np.full(3, strength * rng.normal(0, 0.04))]))
        pixels = cv2.pow(pixels.clip(1e-4, 1), np.exp(strength * rng.normal(0, 0.2)))
        if rng.random() < 0.2 * strength:
            pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1.3))
        if rng.random() < _NIGHT * strength:
            pixels = pixels * np.float32(rng.uniform(0.2, 0.6))
            pixels += rng.standard_normal((*pixels.shape[:2], 1), np.float32) * np.float32(rng.uniform(0, 0.02))
        return Crop(pixels, objects)

    def lay(self, canvas: np.ndarray, cutting: Cutting, matrix: np.ndarray, rng: np.random.Generator) -> None:
        """Alpha-blend the cutting into `canvas`."""
        opacity, size = cutting.fade(), canvas.shape[:2]
        canvas *= 1 - warp(opacity, cutting.shifted(matrix), size, 0)
        canvas += warp(cutting.pixels * opacity, cutting.shifted(matrix), size, 0)
