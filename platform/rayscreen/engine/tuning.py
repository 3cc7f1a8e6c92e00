"""`tune`: training with many configs, of which the best becomes the model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml

from rayscreen import config
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.engine.executor import FitFunction, Hardware
from rayscreen.engine.local import LocalExecutor
from rayscreen.engine.recipe import Recipe
from rayscreen.engine.run import Run
from rayscreen.engine.search_space import SearchSpace
from rayscreen.errors import Failure, InputError, errors_for_path, require
from rayscreen.io import progress, storage
from rayscreen.io.outputs import claim_new_folder
from rayscreen.io.tables import write_rows
from rayscreen.screening.results import table_of
from rayscreen.training.callbacks import Progress, ProgressListener
from rayscreen.training.trainer import Fit

if TYPE_CHECKING:
    import pyarrow as pa

type Report = Callable[[dict[str, Any]], None]

_TRIALS, _TABLE, _BEST = "trials", "trials.csv", "best.yaml"
# With these changed, trials would be validated on different data.
_FIXED = ("validation_share", "clear_validation_share", "folds")


@dataclass(frozen=True)
class Tuned:
    """The best model of a search, and all its trials."""

    model: ModelFolder = field(repr=False)
    metric: str  # the validation metric that trials are ranked by
    best: dict[str, Any]  # the winner's changes to the config
    trials: list[dict[str, Any]]  # as the rows of trials.csv, the best first

    def to_table(self) -> pa.Table:
        """Return a table with a row for each trial. Its settings are text, since a key may take several types."""
        return table_of(row | {key: str(row[key]) for key in self.best} for row in self.trials)


class _Reporting(LocalExecutor):
    """Trains in this process, and reports each epoch. Epochs are counted on through all of a run's fits."""

    def __init__(self, report: Report) -> None:
        self._report, self.epochs = report, 0
        self.fits: Sequence[Fit] = ()  # the last that it was given

    def fit(
        self,
        fits: Sequence[FitFunction],
        hardware: Hardware,
        listener: ProgressListener,
        *,
        reads: Iterable[str] = (),
        writes: Iterable[str] = (),
    ) -> None:
        self.fits = [fit for fit in fits if isinstance(fit, Fit)]
        total = self.epochs + sum(fit.schedule.epochs for fit in self.fits)

        def on_progress(done: Progress) -> None:
            if done.metrics:
                self.epochs += 1
                measured = _measured(self.fits[done.fit], [[done.metrics]])
                self._report(measured | {"epochs": self.epochs, "is_last": self.epochs == total})

        super().fit(fits, hardware, on_progress)


def _measured(fit: Fit, histories: Sequence[Sequence[dict[str, float]]]) -> dict[str, Any]:
    """Return the mean of a fit's monitored metric in the kept epoch of each history, and as a gain to maximise."""
    metric, mode = fit.task.monitored
    sign, first = 1 if mode == "max" else -1, 0 if fit.schedule.keep == "best" else -1
    gain = float(np.mean([max(sign * epoch[f"val_{metric}"] for epoch in epochs[first:]) for epochs in histories]))
    return {"metric": metric, "value": sign * gain, "gain": gain}


@dataclass(frozen=True)
class Trial:
    """One training of a search, in a folder of its own."""

    make: Callable[[Run], Recipe]
    run: Run

    def __call__(self, report: Report) -> None:
        """Train, and report each epoch and then the model. A scheduler may end the trial inside `report`."""
        progress.show_progress(False)
        executor = _Reporting(report)
        try:
            card = self.make(replace(self.run, executor=executor)).train().model.card
        except Failure as error:  # such as a loss that stops being finite, which is a result of the search too
            report({"epochs": executor.epochs, "gain": -np.inf, "error": error.with_flags})
        else:
            measured = _measured(executor.fits[0], [fit.outcome().history for fit in executor.fits])
            report(measured | {"epochs": executor.epochs, "model": card.id})


def tune(
    make: Callable[[Run], Recipe], run: Run, space: Any, where: str, count: int | None, early_stopping: bool
) -> Tuned:
    """Search a space, which `where` names in errors. `make` gives a run's recipe, and `run.out` gets the winner."""
    from rayscreen.engine.ray.tune import run_trials

    def changed(changes: dict[str, Any], out: str = run.out) -> Run:
        return replace(run, out=out, changes=config.nested(run.changes, changes))

    make(run).configure()
    with errors_for_path(where):
        searched = SearchSpace(space)
        for changes in searched.extremes():
            require(
                changes.keys().isdisjoint(_FIXED), f"{next(iter(changes))} would give trials different validation data"
            )
            make(changed(changes)).configure()
    plans = searched.trials(count)
    with claim_new_folder(run.out, "a search does not resume"):
        if run.mlflow:
            run.mlflow.check()
        folders = [storage.join(storage.absolute(run.out), _TRIALS, str(at)) for at in range(1, len(plans) + 1)]
        trials = [Trial(make, changed(changes, folder)) for changes, folder in zip(plans, folders)]
        results = run_trials(trials, run.hardware, early_stopping, writes=[run.out])
        for trial, result in zip(trials, results):
            if "model" not in result:
                storage.remove(trial.run.work())
                if "error" not in result:
                    recipe = make(trial.run)
                    trial.run.track(recipe.method, recipe.configure(), None)
        order = sorted(range(len(plans)), key=lambda at: ("model" not in results[at], -results[at]["gain"]))
        if "model" not in (best := results[order[0]]):
            raise InputError(f"no trial finished; the first said: {results[0].get('error')}")
        rows = [_row(at + 1, plans[at], results[at], best["metric"]) for at in order]
        winner = ModelFolder.open(folders[order[0]])
        write_rows(storage.join(run.out, _TABLE), rows, ())
        storage.write(
            storage.join(run.out, _BEST),
            yaml.safe_dump(config.to_plain(make(trials[order[0]].run).configure()), sort_keys=False).encode(),
        )
        return Tuned(ModelFolder.write(run.out, winner.card, winner.parts()), best["metric"], plans[order[0]], rows)


def _row(number: int, changes: dict[str, Any], result: dict[str, Any], metric: str) -> dict[str, Any]:
    state = "finished" if "model" in result else f"failed: {result['error']}" if "error" in result else "stopped early"
    figures = {metric: result.get("value"), "epochs_done": None if "error" in result else result["epochs"]}
    return {"trial": number, **changes, **figures, "state": state, "model": result.get("model")}
