"""The record that describes a lane. It only names the lane's code, which is imported when it is first needed."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Lazy:
    """A class, function or value, named as `package.module:name`."""

    path: str

    def load(self) -> Any:
        """Import the module, and return what is named."""
        return pkgutil.resolve_name(self.path)


@dataclass(frozen=True)
class Method:
    """A way to train, with what `rayscreen train METHOD --help` says of it."""

    recipe: Lazy  # a subclass of `Recipe`
    summary: str
    data: str  # what it trains on
    presets: tuple[str, ...] = ("fast", "paper")
    options: Mapping[str, str] = field(default_factory=dict)  # the help of each of the recipe's options
    instead: Mapping[str, Any] = field(default_factory=dict)  # the fields of its lane that differ for its models


@dataclass(frozen=True)
class Lane:
    """One kind of input, with all that trains, measures and screens models for it.

    Each function also takes an `executor`. Its other keyword parameters are the options that it accepts.
    """

    name: str
    inputs: str  # what it screens, in the plural
    screener: Lazy  # a subclass of `Screener`
    screening: Lazy  # a subclass of `Screening`, which screens files and folders
    methods: Mapping[str, Method]
    evaluate: Lazy  # (model folder, data, out=, overwrite=, threshold=) -> Evaluation
    calibrate: Lazy  # (screener, data, target) -> Recalibrated
    simulate: Lazy  # (out, count, seed) -> counts by name
    judge: Lazy | None = None  # (screener, data) -> Judgement, for `compare` and `accept`
    label: Lazy | None = None  # (screener, inputs, out) -> PreLabelled
    check: Lazy | None = None  # (data) -> Checked, or None if the data is not in one of this lane's own forms
    score: Lazy | None = None  # (truth, predictions, threshold, **options) -> Evaluation, or None likewise
    pretrained: Lazy | None = None  # the names of the hub models that its default presets download
    several_parts: bool = False  # whether a passenger may have more than one input in this lane
    previews: bool = False  # whether its inputs are images that the console may show

    def for_method(self, method: str) -> Lane:
        """Return the lane as it is for the models of one method, which may screen another form of its input."""
        return replace(self, **self.methods[method].instead) if method in self.methods else self
