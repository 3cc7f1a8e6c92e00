"""The steps of training that every method shares, and what each method adds to them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from rayscreen import config
from rayscreen.artifacts.card import Card, TrainingData
from rayscreen.artifacts.folder import ModelFolder, Part
from rayscreen.engine.outcomes import Omissions, Trained
from rayscreen.engine.run import Run
from rayscreen.errors import InputError
from rayscreen.evaluation import evidence
from rayscreen.evaluation.summary import Summary
from rayscreen.io.outputs import claim_folder
from rayscreen.training.checkpoints import Checkpoint
from rayscreen.training.trainer import Fit


@dataclass
class Recipe[Config](ABC):
    """One trainable method, on one data set, in one run. A subclass's keyword fields are the method's options.

    `train` calls `configure`, `read_data`, `fits`, `export` and `summarise` in that order. A step keeps what the later
    ones need as attributes.
    """

    data: str
    run: Run
    _: KW_ONLY

    lane: ClassVar[str]
    method: ClassVar[str]
    presets: ClassVar[Mapping[str, Any]]
    parts: ClassVar[Sequence[str]]  # all that its model folder may hold

    def __post_init__(self) -> None:
        self.parent: ModelFolder | None = None  # the model that is fine-tuned
        self.omissions = Omissions()
        self.reads: list[str] = []  # files outside the run's folder that the fits load

    def train(self) -> Trained:
        """Run every step of training, and write the model folder."""
        with claim_folder(self.run.out):
            self.prepare()
            card, parts = self.export(self.fit())
            summary = self.summarise(card)
            if card.operating_point:
                summary.notices.extend(evidence.notices(card.operating_point, card.simulated))
            model = self.run.finish(card, parts, self.parent)
            self.run.track(self.method, self.config, model.card)
            return Trained(model, summary, self.omissions)

    def prepare(self) -> None:
        """Run the steps that come before the fits. Checks that need no data come before the data is read."""
        self.config = self.configure()
        self.run.check(self.parts)
        self.fingerprint = self.read_data()
        self.run.check_or_write_manifest(self.config, self.fingerprint)

    def configure(self) -> Config:
        """Return the method's config for this run, and open the `parent` if there is one."""
        return self.run.configure(self.presets)

    @abstractmethod
    def read_data(self) -> str:
        """Read and split the data, and return a fingerprint of all that the checkpoints depend on beside the config."""

    @abstractmethod
    def fits(self) -> list[Fit]:
        """Return the fits to train, which may run side by side."""

    def fit(self) -> list[Checkpoint]:
        """Train the fits, and return their outcomes."""
        return self.run.fit(self.fits(), self.reads)

    @abstractmethod
    def export(self, outcomes: list[Checkpoint]) -> tuple[Card, dict[str, Part]]:
        """Export the trained networks, calibrate them, and return the model's card and parts."""

    @abstractmethod
    def summarise(self, card: Card) -> Summary:
        """Return the figures and the notices that the user is shown."""

    def card(self, outcomes: list[Checkpoint], simulated: bool, data: TrainingData, **fields: Any) -> Card:
        """Return a card with what every method records. It is simulated only if the parent was too.

        `preprocessing` is the dataclass that the lane's screener reads back.
        """
        fields = {"metrics": {}} | fields | {"preprocessing": config.to_plain(fields.get("preprocessing", {}))}
        return Card(
            self.lane,
            self.method,
            simulated and (self.parent is None or self.parent.card.simulated),
            config.to_plain(self.config),
            data | {"fingerprint": self.fingerprint},
            history=[outcome.history for outcome in outcomes],
            **fields,
        )

    def inherited_digests(self) -> set[str]:
        """Return the digests of the inputs that the parent was trained on, if there is a parent."""
        return set(self.parent.card.data["digests"] if self.parent else ())

    def require_same_network(self, settings: Config, keys: Sequence[str]) -> None:
        """Refuse a parent of another method, or one that differs in any of the `keys` that weights depend on."""
        if not (parent := self.parent):
            return
        if parent.card.method != self.method:
            raise InputError(f"is a {parent.card.method} model, and not one from `train {self.method}`", parent.url)
        trained = parent.config(type(settings))
        for key in keys:
            if (theirs := getattr(trained, key)) != getattr(settings, key):
                raise InputError(
                    f"has another network than these settings; give `{key}: {theirs}` in --config", parent.url
                )
