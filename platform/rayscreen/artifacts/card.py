"""A model's card: how it was trained, what it was shown to find, and all that decides its results."""

import json
from dataclasses import dataclass, field
from typing import Any, TypedDict

from rayscreen.artifacts.migrations import MODEL
from rayscreen.config import fingerprint

_FIRST_KEYS = ("files", "preprocessing", "calibration", "operating_point")
# The keys that a model's id covers, by the format that the card was written in.
_DECIDING = {1: _FIRST_KEYS, 2: (*_FIRST_KEYS, "lane", "simulated", "config", "envelope", "gpu", "references")}


@dataclass(frozen=True)
class Calibration:
    """Platt scaling parameters. A calibrated probability is sigmoid(slope * logit + intercept)."""

    slope: float = 1.0
    intercept: float = 0.0


@dataclass(frozen=True)
class Evidence:
    """What a model found among real threats that it was not trained on."""

    threats: int = 0
    scores: tuple[float, ...] = ()  # of those threats, in rising order; of very many, an evenly spaced sample


@dataclass(frozen=True)
class Validation:
    """The rates that a threshold gave on the data that set it, with one-sided 95% confidence bounds."""

    pd: float | None
    pfa: float | None
    pfa_bound: float | None
    real_pd_bound: float  # of the `evidence`
    evidence: Evidence


@dataclass(frozen=True)
class OperatingPoint:
    """The threshold at which a model alarms, and the classes that it alarms on."""

    threshold: float
    rule: str  # how the threshold was chosen, in words
    alarm_classes: tuple[str, ...]
    prior: float  # the share of positives in training, with which an input that has no score enters a log-loss
    validation: Validation | None = None
    class_thresholds: dict[str, float] = field(default_factory=dict)  # if any, `threshold` is the highest of them


@dataclass(frozen=True)
class Runtime:
    """The calibration and the operating point of a model's float32 weights, where its graph is in 8 bits."""

    calibration: Calibration
    operating_point: OperatingPoint


@dataclass(frozen=True)
class Reference:
    """What a network gave for a fixed pattern when it was exported. It must give the same wherever it runs."""

    inputs: tuple[tuple[str, tuple[int, ...]], ...]  # the number type and the shape of each
    from_graph: tuple[float, ...]
    from_weights: tuple[float, ...]
    size: float  # what a difference from them is measured against


@dataclass(frozen=True)
class Spread:
    """The usual range of one statistic over good inputs, and its median."""

    low: float
    median: float
    high: float


@dataclass(frozen=True)
class Baseline:
    """What a model's own inputs were like, against which a service measures drift."""

    inconclusive: float  # the share of them that lie outside the envelope
    statistics: dict[str, Spread]  # of the highest score, and of each of the lane's readings


class TrainingData(TypedDict, total=False):
    """What a card says of the data that its model was trained on. A method records what applies, and may add counts."""

    fingerprint: str
    digests: list[str]  # of the inputs, by which `evaluate` knows them again
    person_digests: list[str]
    folds: dict[str, int]  # by scan id
    scans: int
    people: int | None  # None where some scans name no person
    grouped_by_build: bool
    photos: int
    unlabelled_images: int  # of the site that it was adapted to


@dataclass(frozen=True)
class Card:
    """The contents of `card.json`: how a model was trained, how it performed, and which files it consists of."""

    lane: str
    method: str
    simulated: bool  # trained on simulated data only
    config: dict[str, Any]  # `ModelFolder.config` gives it as the method's dataclass
    data: TrainingData
    metrics: dict[str, Any]  # on validation data
    history: list[list[dict[str, float]]]  # for each fit, for each epoch
    preprocessing: dict[str, Any] = field(default_factory=dict)  # `ModelFolder.preprocessing` gives it as a dataclass
    calibration: Calibration | None = None
    operating_point: OperatingPoint | None = None
    gpu: Runtime | None = None
    envelope: dict[str, float] = field(default_factory=dict)  # the limit on each of the lane's measures of an input
    baseline: Baseline | None = None
    references: dict[str, Reference] = field(default_factory=dict)  # by part
    files: dict[str, str] = field(default_factory=dict)  # name: SHA-256
    id: str = ""
    parent: str | None = None  # the id of the model that this one was fine-tuned from
    exported: bool = False  # Its folder has the graphs, and no weights.
    format_version: int = MODEL.version

    @property
    def is_int8(self) -> bool:
        """Return whether the graph that gives the scores is in 8-bit integers."""
        return bool(self.preprocessing.get("int8"))


def id_of(stored: dict[str, Any]) -> str:
    """Return the id of a card as it is stored: its method, and a hash of everything that decides a result."""
    deciding = [stored[key] for key in _DECIDING[stored["format_version"]]]
    if stored["format_version"] > 1:  # 1 and 1.0 are one number, which tools for JSON write in either way.
        deciding = json.loads(json.dumps(deciding), parse_int=float)
    return f"{stored['method']}-{fingerprint(deciding)[:12]}"
