"""Settings that all detector training methods share."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from rayscreen.artifacts.card import Card
from rayscreen.config import from_plain
from rayscreen.errors import require
from rayscreen.io.dicos import INTENSITY
from rayscreen.training.schedule import Schedule


@dataclass(frozen=True)
class Augmentation:
    """Settings of the random training crops and their augmentation."""

    crop: int  # side of a training crop, in the network's pixels
    crops_per_image: int  # in one epoch
    zoom: float  # crops are magnified or shrunk by up to this factor
    turned: float  # share of crops rotated by a random angle
    turn_degrees: float
    colour: float  # strength of colour and density changes
    pasted: float = 0.0  # threats pasted into a crop, on average
    most_crops: int | None = None  # in one epoch, however many images there are
    longest: int | None = None  # an object's most pixels in a crop; longer ones are shrunk, and found in coarser views

    def __post_init__(self) -> None:
        require(64 <= self.crop <= 2048 and self.crop % 32 == 0, "crop must be a multiple of 32 from 64 to 2048")
        require(self.crops_per_image >= 1, "crops_per_image must be 1 or more")
        require(self.most_crops is None or self.most_crops >= 2, "most_crops must be 2 or more")
        require(self.longest is None or self.longest >= 48, "longest must be 48 or more")
        require(1 <= self.zoom <= 4, "zoom must be 1 to 4")
        require(0 <= self.turned <= 1 and 0 <= self.colour <= 2, "turned must be 0 to 1, and colour 0 to 2")
        require(0 <= self.pasted <= 5, "pasted must be 0 to 5")


@dataclass(frozen=True)
class SelfTraining:
    """Settings of adaptation to a site from its unlabelled images."""

    share: float = 0.2  # of the crops, which come from the site's images once the teacher labels them
    burn_in: float = 0.3  # the share of the epochs before that; fine-tuning needs none
    confident: float = 0.7  # the teacher's score from which its box is a label; at 0.5, wrong ones undo training
    doubtful: float = 0.3  # from this score up to that one, its box is a region to ignore
    recoloured: float = 0.8  # the share of the labelled crops that take the colours of one of the site's images

    def __post_init__(self) -> None:
        require(0 <= self.share < 1 and 0 <= self.burn_in < 1, "share and burn_in must be from 0 to under 1")
        require(0 < self.doubtful <= self.confident < 1, "doubtful and confident must rise between 0 and 1")
        require(0 <= self.recoloured <= 1, "recoloured must be 0 to 1")


@dataclass(frozen=True)
class DetectorConfig:
    """Settings of a detector's network, training, validation split, threshold and export."""

    architecture: Literal["fast", "paper", "transformer"]
    backbone: str  # a timm model's name; for a transformer with no weights, its type, such as d_fine
    weights: str | None  # its pretrained weights: a model hub name, a safetensors file or its folder; null for random
    size: int  # in the network's pixels, the side of a square as large as the median training image
    schedule: Schedule
    augmentation: Augmentation
    clear_share: float  # of the crops, when there are clear images
    false_alarm_rate: float  # of whole images, which the threshold is set for
    validation_share: float = 0.1  # of the boxed images, unless --val or the data's own split names them
    clear_validation_share: float = 0.25
    width: float = 1.0  # the share of channels kept inside each basic block of a ResNet; other backbones have none
    int8: bool = True  # export in 8-bit integers, if that costs under 0.01 of AP50
    local_context: bool = False  # a backbone's squeeze-and-excitation sees a crop's area, and not the whole image
    self_training: SelfTraining = SelfTraining()  # with --unlabelled

    def __post_init__(self) -> None:
        require(64 <= self.size <= 4096, "size must be 64 to 4096")
        require(0 < self.width <= 1, "width must be above 0 and at most 1")
        require(self.width == 1 or self.architecture != "transformer", "width must be 1 for a transformer")
        for name in ("clear_share", "false_alarm_rate", "validation_share", "clear_validation_share"):
            require(0 < getattr(self, name) < 1, f"{name} must lie between 0 and 1")

    @staticmethod
    def of(card: Card) -> DetectorConfig:
        """Return the settings of a model's detector. A model that bundles one keeps them under `firearm`."""
        return from_plain(card.config.get("firearm", card.config), DetectorConfig)


def for_gpus[Config: DetectorConfig](fast: Config) -> Config:
    """Return a lane's `gpu` preset: its `fast` design, with a ResNet-50, large batches and a long schedule."""
    return replace(
        fast,
        backbone="resnet50",
        weights="timm/resnet50.a1_in1k",
        local_context=False,
        schedule=Schedule(40, 16, learning_rate=4e-4, weight_decay=0.05, batch_per_worker=128, compile=True),
        augmentation=replace(fast.augmentation, most_crops=None),
    )


def as_transformer[Config: DetectorConfig](paper: Config) -> Config:
    """Return a lane's `transformer` preset, which keeps the augmentation of its `paper` one."""
    return replace(
        paper,
        architecture="transformer",
        backbone="rt_detr_v2",
        weights="PekingU/rtdetr_v2_r18vd",
        size=560,  # so that most images fit the square unshrunk
        schedule=replace(paper.schedule, epochs=36, weight_decay=1e-4),
        augmentation=replace(paper.augmentation, crop=640),
        int8=False,
    )


@dataclass(frozen=True)
class DetectorPreprocessing:
    """What every detector's card has under `preprocessing`. A lane's subclass adds how it sees its images."""

    classes: tuple[str, ...]
    image_types: tuple[str, ...] = field(default=(INTENSITY,), kw_only=True)  # that it was trained or calibrated on
    layout: dict[str, Any] | None = field(default=None, kw_only=True)  # of a network that a library defines
