"""Settings of `train baggage`."""

from dataclasses import dataclass, replace
from typing import Literal

from rayscreen.detection.config import Augmentation, DetectorConfig, as_transformer, for_gpus
from rayscreen.errors import require
from rayscreen.training.schedule import Schedule


@dataclass(frozen=True, kw_only=True)
class BaggageConfig(DetectorConfig):
    """A detector's settings, with those of background adaptation and threat image projection."""

    # baseline leaves clear bags out of training, and naive takes them as plain negatives. The other two add the
    # paper's discriminator on background regions, and then its discriminator on anti-cropped features.
    method: Literal["baseline", "naive", "instance", "instance_image"]
    projection: bool  # threats are pasted into clear bags as well as staged ones
    adaptation_weight: float = 0.1  # the paper's lambda
    reversal_weight: float = 0.1
    reversal_ramp: int = 0  # the steps over which that weight rises from 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(min(self.adaptation_weight, self.reversal_weight) >= 0, "weights of losses must not be negative")
        require(self.reversal_ramp >= 0, "reversal_ramp must not be negative")


PRESETS = {
    "fast": BaggageConfig(
        architecture="fast",
        backbone="resnet18",
        weights="timm/resnet18.a1_in1k",
        size=352,
        schedule=Schedule(epochs=7, batch_size=16, learning_rate=2e-3, weight_decay=0.05),
        augmentation=Augmentation(
            crop=160, crops_per_image=16, zoom=1.6, turned=0.5, turn_degrees=45, colour=1, pasted=0.5
        ),
        clear_share=0.4,
        false_alarm_rate=0.05,
        method="naive",
        projection=True,
    ),
    "paper": BaggageConfig(
        architecture="paper",
        backbone="resnet101",
        weights="timm/resnet101.a1_in1k",
        size=600,
        schedule=Schedule(epochs=24, batch_size=8, learning_rate=1e-4, weight_decay=0.05),
        augmentation=Augmentation(crop=608, crops_per_image=2, zoom=1.3, turned=0, turn_degrees=0, colour=0.5),
        clear_share=0.5,
        false_alarm_rate=0.05,
        method="instance_image",
        projection=False,
    ),
}
PRESETS["gpu"] = for_gpus(PRESETS["fast"])
PRESETS["transformer"] = replace(as_transformer(PRESETS["paper"]), method="naive")
PRETRAINED = (PRESETS["fast"].weights,)
