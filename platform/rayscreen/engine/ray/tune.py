"""Run trials with Ray Tune: side by side as far as there is room, and with the worse ones stopped early."""

import io
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from typing import Any

import ray.tune
from ray.tune.schedulers import ASHAScheduler

from rayscreen.engine.executor import Hardware
from rayscreen.engine.ray import capacity, cluster, preflight
from rayscreen.engine.ray.train import working_hardware
from rayscreen.environment import temporary_environ
from rayscreen.errors import one_line
from rayscreen.io import progress

type Result = dict[str, Any]

_LEAST_EPOCHS, _MOST_EPOCHS = 2, 10**6  # A first epoch says little, since its learning rate is still rising.
# Each trial keeps its own records, and Ctrl-C ends a search as it ends any command.
_SWITCHES = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1"}


class _ShowEpochs(ray.tune.Callback):
    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: Result, **info: Any) -> None:
        if "value" in result and "model" not in result:
            number = trial.config["trial"] + 1
            progress.note(f"trial {number}, epoch {result['epochs']}: {result['metric']} {result['value']:.4g}")


class _Halving(ASHAScheduler):
    """Asynchronous successive halving, which leaves alone a trial that has reached its last report."""

    def on_trial_result(self, tune_controller: Any, trial: Any, result: Result) -> str:
        is_over = "model" in result or "error" in result or result["is_last"]
        return self.CONTINUE if is_over else super().on_trial_result(tune_controller, trial, result)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide Tune's own output unless Ray's logs were asked for. Its `verbose` option leaves some on standard output."""
    logger = logging.getLogger("ray.tune")
    level = logger.level
    logger.setLevel(level if cluster.is_verbose() else logging.CRITICAL)
    try:
        with redirect_stdout(sys.stderr if cluster.is_verbose() else io.StringIO()):
            yield
    finally:
        logger.setLevel(level)


def run_trials(
    trials: Sequence[Callable[[Callable[[Result], None]], None]],
    hardware: Hardware,
    early_stopping: bool,
    writes: Iterable[str] = (),
) -> list[Result]:
    """Call each trial with a function that reports its `epochs` and its `gain`, and return each one's last report."""
    with (
        cluster.connection(),
        temporary_environ(_SWITCHES),
        tempfile.TemporaryDirectory(prefix="rayscreen-") as scratch,
    ):
        here = os.getcwd()
        share = capacity.worker_share(working_hardware(hardware), len(trials), capacity.nodes())
        capacity.wait_for_room(share, 1)
        with preflight.requirements((), writes) as requirements, _quiet():

            def train(chosen: dict[str, int]) -> None:
                requirements.verify()
                # Tune moves to a folder of its own, where the user's relative paths would mean nothing.
                threads = {"OMP_NUM_THREADS": str(share.threads)}
                with temporary_environ(threads), chdir(here if os.path.isdir(here) else "."):
                    trials[chosen["trial"]](ray.tune.report)

            halving = _Halving("epochs", "gain", "max", _MOST_EPOCHS, _LEAST_EPOCHS, reduction_factor=2)
            grid: Any = ray.tune.Tuner(
                ray.tune.with_resources(train, {"cpu": max(share.cpus, 1), "gpu": share.gpus}),
                param_space={"trial": ray.tune.grid_search(list(range(len(trials))))},
                tune_config=ray.tune.TuneConfig(scheduler=halving if early_stopping else None, reuse_actors=True),
                run_config=ray.tune.RunConfig("search", scratch, verbose=0, callbacks=[_ShowEpochs()]),
            ).fit()
        results = {
            result.config["trial"]: {"gain": float("-inf"), "error": one_line(result.error)}
            if result.error
            else result.metrics
            for result in grid
        }
    return [results[at] for at in range(len(trials))]
