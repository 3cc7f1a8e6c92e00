"""`train concealed`: the shared detector on single body images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rayscreen.detection.config import Augmentation, DetectorConfig, as_transformer, for_gpus
from rayscreen.detection.data.crops import Crop
from rayscreen.detection.data.examples import Example
from rayscreen.detection.data.opaque import OpaqueCropper
from rayscreen.detection.recipe import DetectorRecipe
from rayscreen.detection.task import DetectionTask
from rayscreen.io.annotations.sets import Annotated
from rayscreen.lanes.body.concealed.preprocessor import BodyImagePreprocessor
from rayscreen.lanes.body.concealed.screener import ConcealedPreprocessing, ConcealedScreener
from rayscreen.training.schedule import Schedule

_SPOTS = 0.85
_FAST = DetectorConfig(
    architecture="fast",
    backbone="mobilenetv3_large_100",
    weights="timm/mobilenetv3_large_100.ra_in1k",
    size=192,
    schedule=Schedule(
        epochs=6,
        batch_size=24,
        learning_rate=2e-3,
        weight_decay=0.05,
        learning_rate_scales={"backbone": 0.5},
        optimizer="muon",
    ),
    augmentation=Augmentation(
        crop=128,
        crops_per_image=6,
        zoom=1.15,
        turned=0.2,
        turn_degrees=10,
        colour=0.4,
        pasted=0.15,
        most_crops=3000,
        longest=112,
    ),
    clear_share=0.35,
    false_alarm_rate=0.03,
    validation_share=0.2,  # so that its threat-free images are enough to set the threshold
    int8=False,
    local_context=True,
)
PRESETS = {
    "fast": _FAST,
    "paper": replace(
        _FAST,
        architecture="paper",
        backbone="resnet101",
        weights="timm/resnet101.a1_in1k",
        size=512,
        schedule=Schedule(epochs=24, batch_size=8, learning_rate=1e-4, weight_decay=0.05),
        augmentation=Augmentation(crop=608, crops_per_image=2, zoom=1.25, turned=0, turn_degrees=0, colour=0.4),
        local_context=False,
    ),
}
PRESETS["gpu"] = for_gpus(PRESETS["fast"])
PRESETS["transformer"] = as_transformer(PRESETS["paper"])


class BodyCropper(OpaqueCropper):
    """Makes training crops of body images.

    A crop around a person is shrunk to fit them. So most crops of an unarmed person are of a spot, or the model would
    never see phones, wallets and buckles at the scale at which it sees threats.
    """

    halved = 0  # A scanner has one scale, and a halved gun looks like a harmless spot.

    def cut(self, example: Example, rng: np.random.Generator, objects: bool = True) -> Crop:
        is_unarmed = bool((example.classes == self.person).all())
        return super().cut(example, rng, objects and not (is_unarmed and rng.random() < _SPOTS))


class ConcealedRecipe(DetectorRecipe[DetectorConfig]):
    """Trains a detector of concealed objects, and of people if the data has that class."""

    lane, method, presets, screener = "body", "concealed", PRESETS, ConcealedScreener
    one_scene = True

    def preprocessor(self, images: Sequence[Annotated]) -> BodyImagePreprocessor:
        return BodyImagePreprocessor.for_images(images, self.config.size, self.config.augmentation.longest)

    def task(self, classes: tuple[str, ...], examples: list[Example], held_out: list[Example]) -> DetectionTask:
        return DetectionTask(self.config, classes, BodyCropper(examples, classes, self.config), held_out)

    def preprocessing(
        self, classes: tuple[str, ...], preprocessor: BodyImagePreprocessor, stats: list[None], threat_area: float
    ) -> ConcealedPreprocessing:
        return ConcealedPreprocessing(classes, preprocessor)
