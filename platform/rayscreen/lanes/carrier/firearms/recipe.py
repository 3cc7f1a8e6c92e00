"""`train firearm`: the detector's recipe, and its crops of photos."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from rayscreen.detection.config import DetectorConfig
from rayscreen.detection.data.crops import Crop, Cropper, Cutting, warp
from rayscreen.detection.data.examples import Example
from rayscreen.detection.recipe import DetectorRecipe
from rayscreen.detection.task import DetectionTask
from rayscreen.io.annotations.sets import Annotated
from rayscreen.lanes.carrier.firearms.config import PRESETS
from rayscreen.lanes.carrier.firearms.preprocessor import PhotoPreprocessor
from rayscreen.lanes.carrier.screener import CarrierPreprocessing, CarrierScreener

_LUMA = np.array([0.299, 0.587, 0.114])
_NIGHT = 0.08  # the share of crops that are made dark and noisy


class PhotoCropper(Cropper):
    """Makes training crops of photos, with copy-paste and colour augmentation."""

    pad_value, upright = PhotoPreprocessor.pad_value, True
    margin = 0.35  # wide enough to bring along the hand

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


class FirearmRecipe(DetectorRecipe[DetectorConfig]):
    """Trains a detector of firearms, and of people if the data has that class."""

    lane, method, presets, screener = "carrier", "firearm", PRESETS, CarrierScreener

    def preprocessor(self, images: Sequence[Annotated]) -> PhotoPreprocessor:
        largest = np.percentile([image.height * image.width for image in images], 90) ** 0.5
        size, longest = self.config.size, self.config.augmentation.longest
        coarser, levels = (0.5, max(math.ceil(math.log2(size / longest)), 1)) if longest else (0.7, 1)
        return PhotoPreprocessor(size, round(largest), coarser, levels)

    def task(self, classes: tuple[str, ...], examples: list[Example], held_out: list[Example]) -> DetectionTask:
        return DetectionTask(self.config, classes, PhotoCropper(examples, classes, self.config), held_out)

    def preprocessing(
        self, classes: tuple[str, ...], preprocessor: PhotoPreprocessor, stats: list[None], threat_area: float
    ) -> CarrierPreprocessing:
        return CarrierPreprocessing(classes, preprocessor)
