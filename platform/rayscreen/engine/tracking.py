"""The record of a run in experiment trackers: in TensorBoard, and in MLflow if the user names its address."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rayscreen.config import flattened
from rayscreen.environment import temporary_environ
from rayscreen.errors import Failure, InputError, one_line
from rayscreen.io import progress, storage
from rayscreen.training.checkpoints import curve_name, event_file

SUMMARY_EVENTS = "events.out.tfevents.summary"
_EXPERIMENT = "rayscreen"
# MLflow would report its use to its makers, and would try a dead server for minutes.
_SWITCHES = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}
_DEFAULTS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1"}


@dataclass(frozen=True)
class RunRecord:
    """What the trackers are told of a run."""

    out: str
    method: str
    settings: Mapping[str, Any]
    curves: Mapping[str, Sequence[Mapping[str, float]]]  # for each fit, each epoch's metrics
    metrics: Mapping[str, Any]  # of the model
    model_id: str | None  # None for a trial that was stopped early

    @property
    def figures(self) -> dict[str, float]:
        """Return those of the model's metrics that are plain numbers."""
        return {name: value for name, value in self.metrics.items() if type(value) in (int, float)}


def log_to_tensorboard(folder: str, record: RunRecord) -> None:
    """Write a run's settings, its model's id and its figures. Its fits have written their own curves."""
    from tensorboardX.summary import hparams

    settings = {
        key: value if isinstance(value, int | float | str) else json.dumps(value)
        for key, value in flattened(record.settings)
    }
    figures = {f"model/{name}": value for name, value in record.figures.items()}
    with event_file(storage.join(folder, SUMMARY_EVENTS)) as writer:
        for summary in hparams(settings | {"model_id": record.model_id or ""}, figures):
            writer.file_writer.add_summary(summary)
        writer.add_text("model_id", record.model_id or "none")
        for name, value in figures.items():
            writer.add_scalar(name, value, 0)


@dataclass(frozen=True)
class MLflow:
    """An MLflow tracking server, or any other address that its client takes."""

    address: str

    def check(self) -> None:
        """Raise `InputError`, before any long work, if a run cannot be logged there."""
        with self._client():
            pass

    def log(self, record: RunRecord) -> None:
        """Log a run's settings, curves, figures and model id. A failure is only reported, since the model is made."""
        try:
            with self._client() as (client, experiment):
                from mlflow.entities import Metric, Param

                now = round(1000 * time.time())
                metrics = [
                    Metric(f"{fit}/{curve_name(name)}", value, now, epoch)
                    for fit, epochs in record.curves.items()
                    for epoch, entry in enumerate(epochs, start=1)
                    for name, value in entry.items()
                ] + [Metric(name, value, now, 0) for name, value in record.figures.items()]
                tags = {"method": record.method, "folder": record.out, "model_id": record.model_id or ""}
                run = client.create_run(experiment, tags=tags, run_name=storage.name(record.out)).info.run_id
                client.log_batch(run, metrics, [Param(key, str(value)) for key, value in flattened(record.settings)])
                client.set_terminated(run, "FINISHED" if record.model_id else "KILLED")
        except Failure as error:
            progress.note(f"This run was not logged: {error.with_flags}")

    @contextmanager
    def _client(self) -> Iterator[tuple[Any, str]]:
        """Yield a client and the id of the experiment, which MLFLOW_EXPERIMENT_NAME may name."""
        with temporary_environ(_SWITCHES, _DEFAULTS):
            try:
                import mlflow
            except ImportError:
                raise InputError("--mlflow needs its client; install rayscreen with the extra `mlflow`") from None
            try:
                client = mlflow.MlflowClient(self.address)
                name = mlflow.environment_variables.MLFLOW_EXPERIMENT_NAME.get() or _EXPERIMENT
                found = client.get_experiment_by_name(name)
                yield client, found.experiment_id if found else client.create_experiment(name)
            except mlflow.exceptions.MlflowException as error:
                raise InputError(f"--mlflow cannot be reached or refuses: {one_line(error):.300}") from None
