"""What every kind of training shares: its folder, its config, resuming, and running its fits."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final

from rayscreen import config
from rayscreen.artifacts.card import Card
from rayscreen.artifacts.folder import ModelFolder, Part
from rayscreen.engine.executor import Executor, Hardware
from rayscreen.engine.local import LOCAL
from rayscreen.engine.recognising import STORE_MANIFEST
from rayscreen.engine.tracking import MLflow, RunRecord, log_to_tensorboard
from rayscreen.errors import InputError, require
from rayscreen.io import storage
from rayscreen.io.outputs import OWN_PREFIX
from rayscreen.io.yaml_files import read_config
from rayscreen.training.callbacks import show_training
from rayscreen.training.checkpoints import Checkpoint
from rayscreen.training.trainer import Fit, remove_fit

_MANIFEST = "run.json"
_FIT_FOLDER = re.compile(r"fold[0-9]+|pose|pretraining|refiner|detector|pairs")  # in 0.5.0, which listed none
_SEEN: Final = ("digests", "person_digests")  # the keys of a card's `data` that list what it was trained on


@dataclass(frozen=True)
class Run:
    """One training run in the folder `out`: the model, `checkpoints/`, and until it ends a hidden work folder."""

    out: str
    preset: str = "fast"
    config_file: str | None = None
    epochs: int | None = None
    resume: bool = False
    overwrite: bool = False
    hardware: Hardware = Hardware()  # noqa: RUF009
    changes: Mapping[str, Any] = field(default_factory=dict)  # to the preset and the file, in a config file's form
    executor: Executor = LOCAL
    mlflow: MLflow | None = None

    def configure[Config](self, presets: Mapping[str, Config]) -> Config:
        """Return the run's config: its preset, then its config file, its changes and its number of epochs."""
        require(self.preset in presets, f"--preset is one of {', '.join(presets)} here, not {self.preset!r}")
        start, resumed = presets[self.preset], self._resumed_manifest()
        # A run goes on with the settings that it began with, which a later release's preset may not have.
        if resumed and self.preset in ("fast", resumed["preset"]):
            start = self._settings_of(resumed, like=start)
        chosen = config.override(read_config(start, self.config_file), self.changes)
        return chosen if self.epochs is None else config.override(chosen, {"schedule": {"epochs": self.epochs}})

    def _resumed_manifest(self) -> dict[str, Any] | None:
        """Return the manifest of the run that this one resumes, if it resumes one."""
        return self._read_manifest() if self.resume else None

    def _read_manifest(self) -> dict[str, Any] | None:
        """Return the manifest of the run in this folder, or None if rayscreen began no run here."""
        try:
            manifest = json.loads(storage.read_bytes(self.checkpoints(_MANIFEST)))
        except ValueError:  # it is missing, or is not JSON
            return None
        return manifest if isinstance(manifest, dict) and {"preset", "data", "config"} <= manifest.keys() else None

    def _fit_folders(self) -> list[str]:
        names = storage.listing(self.checkpoints())[0] if storage.is_folder(self.checkpoints()) else []
        recorded = (self._read_manifest() or {}).get("fits")
        return [
            self.checkpoints(name) for name in names if (name in recorded if recorded else _FIT_FOLDER.fullmatch(name))
        ]

    @property
    def exhaustive_split(self) -> bool:
        """Return whether this carries on a run of 0.5.0, which compared all pairs of its data to split it."""
        resumed = self._resumed_manifest()
        return resumed is not None and "bounded_split" not in resumed

    def _settings_of(self, resumed: dict[str, Any], like: Any) -> Any:
        try:
            return config.from_plain(resumed["config"], type(like))
        except KeyError, TypeError, ValueError:
            raise InputError("cannot be resumed: it is a run of another method", self.out) from None

    def work(self, *names: str) -> str:
        """Return a path in the hidden work folder, which is removed when the run finishes."""
        return storage.join(storage.absolute(self.out), f"{OWN_PREFIX}work", *names)

    def checkpoints(self, *names: str) -> str:
        """Return a path in the folder of checkpoints."""
        return storage.join(storage.absolute(self.out), "checkpoints", *names)

    def check(self, parts: Iterable[str]) -> None:
        """Raise `InputError`, before any long work, if the folder or the cluster cannot take this run.

        `parts` names the networks that the model may have.
        """
        self._check_folder(parts)
        self.executor.preflight(writes=[self.out], hardware=self.hardware)
        if self.mlflow:
            self.mlflow.check()

    def _check_folder(self, parts: Iterable[str]) -> None:
        """Raise `InputError` if the run would replace anything that the user did not ask to replace."""
        require(not (self.resume and self.overwrite), "give --resume or --overwrite, not both")
        storage.refuse_file(self.checkpoints())
        if storage.exists(storage.join(self.out, STORE_MANIFEST)):
            raise InputError("is a crop store; a model needs a folder of its own", self.out)
        ModelFolder.require_room(self.out, parts)
        if (
            storage.is_folder(self.checkpoints())
            and any(storage.listing(self.checkpoints()))
            and not self._read_manifest()
        ):
            raise InputError("holds files that rayscreen did not write; train into another folder", self.checkpoints())
        started, finished = bool(self._fit_folders()), ModelFolder.is_at(self.out)
        if self.resume and finished and not started:
            raise InputError("has no checkpoints to resume from", self.out)
        if (started or finished) and not (self.resume or self.overwrite):
            held = "a model" if finished else "an unfinished run"
            raise InputError(f"holds {held}; --resume carries on from it and --overwrite starts afresh", self.out)

    def starting_point(self, url: str | None) -> ModelFolder | None:
        """Return the model to fine-tune, if one is named."""
        model = ModelFolder.open(url) if url else None
        if model and model.url == storage.absolute(self.out):
            raise InputError("is both the model to start from and the folder to write to", url)
        return model

    def fit(self, fits: Sequence[Fit], reads: Iterable[str] = ()) -> list[Checkpoint]:
        """Train what is left of these fits, and return their outcomes. `reads` are the files that they load."""
        epochs_done = [len(found.history) if (found := Checkpoint.read(fit.folder)) else 0 for fit in fits]
        if max(epochs_done) > fits[0].schedule.epochs:
            raise InputError(f"has {max(epochs_done)} epochs done; --epochs cannot be fewer", self.out)
        if unfinished := [(fit, done) for fit, done in zip(fits, epochs_done) if done < fit.schedule.epochs]:
            names = {storage.name(url) for url in (*self._fit_folders(), *(fit.folder for fit in fits))}
            self._write_manifest((self._read_manifest() or {}) | {"fits": sorted(names)})
            spans = [(storage.name(fit.folder), done, fit.schedule.epochs) for fit, done in unfinished]
            with show_training(spans) as listener:
                left = [fit for fit, _ in unfinished]
                self.executor.fit(left, self.hardware, listener, reads=reads, writes=[self.out])
        return [fit.outcome() for fit in fits]

    def finish(self, card: Card, parts: dict[str, Part], parent: ModelFolder | None = None) -> ModelFolder:
        """Write the model folder, and remove the work folder.

        A fine-tuned model's card also lists the training data of its `parent`, since it has seen that too.
        """
        if parent:
            data = card.data.copy()
            for key in _SEEN:
                if key in data:
                    data[key] = sorted({*data[key], *parent.card.data.get(key, ())})
            card = replace(card, parent=parent.card.id, data=data)
        model = ModelFolder.write(self.out, card, parts)
        storage.remove(self.work())
        return model

    def track(self, method: str, settings: Any, card: Card | None) -> None:
        """Tell the trackers of the run as it ends. One that was stopped early has no card."""
        fits = {storage.name(folder): Checkpoint.read(folder) for folder in self._fit_folders()}
        curves = {name: checkpoint.history for name, checkpoint in fits.items() if checkpoint}
        made = (card.metrics, card.id) if card else ({}, None)
        record = RunRecord(storage.absolute(self.out), method, config.to_plain(settings), curves, *made)
        log_to_tensorboard(self.checkpoints(), record)
        if self.mlflow:
            self.mlflow.log(record)

    def check_or_write_manifest(self, settings: Any, data_fingerprint: str) -> None:
        """Record what the run trains on, or check that a resumed one has the same.

        Checkpoints belong to one data set and one config, in which only the number of epochs may change.
        """
        resumed, fits = self._resumed_manifest(), self._fit_folders()
        if resumed and fits:
            earlier = config.override(
                self._settings_of(resumed, settings), {"schedule": {"epochs": settings.schedule.epochs}}
            )
            for key, same in (("data", resumed["data"] == data_fingerprint), ("config", earlier == settings)):
                if not same:
                    raise InputError(f"cannot be resumed: the {key} has changed; --overwrite starts afresh", self.out)
            if settings.schedule.epochs <= resumed["config"]["schedule"]["epochs"]:
                return  # fewer may yet be refused
        else:
            for folder in fits:
                remove_fit(folder)
        manifest = resumed or {"preset": self.preset, "bounded_split": True}
        self._write_manifest(manifest | {"data": data_fingerprint, "config": config.to_plain(settings)})

    def _write_manifest(self, manifest: dict[str, Any]) -> None:
        storage.write(self.checkpoints(_MANIFEST), json.dumps(manifest, indent=1).encode())
