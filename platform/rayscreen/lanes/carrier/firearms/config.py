"""Settings of `train firearm`."""

from rayscreen.detection.config import Augmentation, DetectorConfig, as_transformer, for_gpus
from rayscreen.training.schedule import Schedule

PRESETS = {
    "fast": DetectorConfig(
        architecture="fast",
        backbone="mobilenetv3_large_100",
        weights="timm/mobilenetv3_large_100.ra_in1k",
        size=352,
        schedule=Schedule(
            epochs=10,
            batch_size=24,
            learning_rate=2e-3,
            weight_decay=0.05,
            learning_rate_scales={"backbone": 0.5},
            optimizer="muon",
        ),
        augmentation=Augmentation(
            crop=128,
            crops_per_image=16,
            zoom=1.4,
            turned=0.2,
            turn_degrees=20,
            colour=0.5,
            pasted=0.8,
            most_crops=10_000,
            longest=112,
        ),
        clear_share=0.35,
        false_alarm_rate=0.03,  # on the few dozen clear photos that set it, 0.05 often ends above a tenth
        int8=False,
        local_context=True,
    ),
    "paper": DetectorConfig(
        architecture="paper",
        backbone="resnet101",
        weights="timm/resnet101.a1_in1k",
        size=640,
        schedule=Schedule(epochs=24, batch_size=8, learning_rate=1e-4, weight_decay=0.05),
        augmentation=Augmentation(crop=608, crops_per_image=2, zoom=1.5, turned=0, turn_degrees=0, colour=0.5),
        clear_share=0.3,
        false_alarm_rate=0.05,
    ),
}
PRESETS["gpu"] = for_gpus(PRESETS["fast"])
PRESETS["transformer"] = as_transformer(PRESETS["paper"])
