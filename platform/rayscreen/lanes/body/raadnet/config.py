"""Settings of `train raadnet`."""

from dataclasses import dataclass, replace
from typing import Literal

from rayscreen.errors import require
from rayscreen.lanes.body.simulator.threats import SUBTLE_SHAPES
from rayscreen.training.schedule import Schedule

Architecture = Literal["fast", "paper"]
NETWORK_KEYS = ("architecture", "head", "width", "backbone")  # the settings that weights belong to
MOBILENET = "timm/mobilenetv2_100.ra_in1k"


@dataclass(frozen=True)
class Projection:
    """The settings of the threats that are drawn onto the scans of `--clear`."""

    copies: int = 3  # of each scan
    share: float = 0.3  # of a copy's zones, which get a threat
    subtle: float = 0.7  # the share of those threats that are thin and faint
    shapes: tuple[str, ...] = SUBTLE_SHAPES

    def __post_init__(self) -> None:
        require(0 <= self.copies <= 100, "copies must be 0 to 100")
        require(0 < self.share < 1 and 0 <= self.subtle <= 1, "share must lie between 0 and 1, and subtle be 0 to 1")
        require(set() < set(self.shapes) <= set(SUBTLE_SHAPES), f"shapes are some of {', '.join(SUBTLE_SHAPES)}")


@dataclass(frozen=True)
class RaadNetConfig:
    """The settings of the RaadNet ensemble, its training and its alarm threshold."""

    architecture: Architecture
    width: int  # channels of the head; the paper's second phase has twice as many
    schedule: Schedule
    balance: float  # positives are repeated to this many for each negative, zone by zone
    head: Literal["plain", "gated"]  # of the fast architecture
    # A mean of probabilities alarms where any one fold is fairly sure: more often than the threshold was set for.
    average: Literal["probabilities", "logits"]
    negatives: float  # the share of clear zones in an epoch
    int8: bool  # export in 8-bit integers, if that adds under 0.003 of log-loss
    thawed_epochs: int = 0  # the last epochs, in which the backbone learns too
    folds: int = 3
    false_alarm_rate: float = 0.05  # of whole passengers, which the threshold is set for
    backbone: str | None = None  # a MobileNetV2's hub name, safetensors file or folder; null for the shipped stem
    group_by_build: bool = True  # scans that name no Person share a fold with those of like measurements
    projection: Projection = Projection()
    novelty: float = 0.01  # with --clear, the share of those passengers that the anomaly score may stop; 0 for none

    def __post_init__(self) -> None:
        require(1 <= self.width <= 1024, "width must be 1 to 1024")
        require(0 < self.balance <= 10, "balance must be above 0 and at most 10")
        require(0 < self.negatives <= 1, "negatives must be above 0 and at most 1")
        require(2 <= self.folds <= 20, "folds must be 2 to 20")
        require(0 < self.false_alarm_rate < 1, "false_alarm_rate must lie between 0 and 1")
        require(0 <= self.novelty < 1, "novelty must be from 0 to under 1")
        require(self.thawed_epochs >= 0, "thawed_epochs must not be negative")
        require(
            self.architecture == "paper" or not self.thawed_epochs,
            "thawed_epochs needs the paper architecture: the fast one trains on cached features",
        )


PRESETS = {
    "fast": RaadNetConfig(
        architecture="fast",
        width=32,
        schedule=Schedule(epochs=12, batch_size=32, learning_rate=4e-3, weight_decay=0.05),
        balance=0.65,
        head="gated",
        average="logits",
        negatives=0.3,
        int8=True,
    ),
    "paper": RaadNetConfig(
        architecture="paper",
        width=64,
        schedule=Schedule(
            epochs=80,
            batch_size=64,
            learning_rate=1e-3,
            final_learning_rate=5e-5,
            warm_up=0,
            decay_from=0.1,
            decay_until=0.9,
        ),
        balance=1,
        head="plain",
        average="probabilities",
        negatives=1.0,
        int8=False,
        thawed_epochs=5,
        backbone=MOBILENET,
    ),
}
PRESETS["gpu"] = replace(
    PRESETS["paper"], schedule=replace(PRESETS["paper"].schedule, batch_per_worker=256, compile=True)
)
PRETRAINED = (MOBILENET,)
