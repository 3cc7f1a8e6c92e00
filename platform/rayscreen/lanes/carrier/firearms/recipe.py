"""`train firearm`: the recipe of the firearm detector."""

from collections.abc import Sequence

from rayscreen.detection.config import DetectorConfig
from rayscreen.detection.data.examples import Example
from rayscreen.detection.data.opaque import OpaqueCropper
from rayscreen.detection.recipe import DetectorRecipe
from rayscreen.detection.task import DetectionTask
from rayscreen.io.annotations.sets import Annotated
from rayscreen.lanes.carrier.firearms.config import PRESETS
from rayscreen.lanes.carrier.firearms.preprocessor import PhotoPreprocessor
from rayscreen.lanes.carrier.screener import CarrierPreprocessing, CarrierScreener


class FirearmRecipe(DetectorRecipe[DetectorConfig]):
    """Trains a detector of firearms, and of people if the data has that class."""

    lane, method, presets, screener = "carrier", "firearm", PRESETS, CarrierScreener

    def preprocessor(self, images: Sequence[Annotated]) -> PhotoPreprocessor:
        return PhotoPreprocessor.for_images(images, self.config.size, self.config.augmentation.longest)

    def task(self, classes: tuple[str, ...], examples: list[Example], held_out: list[Example]) -> DetectionTask:
        return DetectionTask(self.config, classes, OpaqueCropper(examples, classes, self.config), held_out)

    def preprocessing(
        self, classes: tuple[str, ...], preprocessor: PhotoPreprocessor, stats: list[None], threat_area: float
    ) -> CarrierPreprocessing:
        return CarrierPreprocessing(classes, preprocessor)
