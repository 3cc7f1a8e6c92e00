"""The commands that train and calibrate."""

import inspect
from typing import Annotated, Any

from cyclopts import App, Parameter

from rayscreen import api
from rayscreen.cli.options import Command, command
from rayscreen.cli.output import DONE, print_table, print_trained, report
from rayscreen.engine.lane import Method
from rayscreen.errors import InputError, require
from rayscreen.lanes import methods

_Assignments = Annotated[list[str] | None, Parameter(name="--set", consume_multiple=True)]
_Gpu = Annotated[bool | None, Parameter(negative="--no-gpu")]


def train_app() -> App:
    """Return `train`, with a sub-command for each method in the table of lanes."""
    help = "Train a model by one of these methods.\n\nExample: `rayscreen train raadnet crops model`"
    app = App(name="train", help=help, default_parameter=Parameter(negative=()))
    for name, (_, method) in methods().items():
        app.command(_train_command(name, method), name=name)
    return app


def _train_command(name: str, method: Method) -> Command:
    def train(
        data: str | None = None,
        out: str | None = None,
        /,
        *,
        overrides: _Assignments = None,
        print_config: bool = False,
        gpu: _Gpu = None,
        json: bool = False,
        **options: Any,
    ) -> int:
        """{method.summary}

        Example: `rayscreen train {name} data model`

        Parameters
        ----------
        data
            {method.data}
        preset
            The config to start from: {presets}.
        config
            A YAML file that changes the preset.
        overrides
            Changes that come after those, as KEY=VALUE, such as schedule.batch_size=8.
        print_config
            Print the whole config as YAML, and train nothing. It needs no DATA or OUT.
        """
        import yaml

        options["overrides"] = _overrides(overrides or [])
        if print_config:
            known = {*inspect.signature(api.training_config).parameters, *method.options}
            whole = api.training_config(name, data or "", **{key: options[key] for key in options.keys() & known})
            report(json, whole, *yaml.safe_dump(whole, sort_keys=False).splitlines())
            return DONE
        if not (data and out):
            raise InputError(f"give the data and the model folder, as in `rayscreen train {name} DATA OUT`")
        return print_trained(api.train(name, data, out, gpu=gpu, **options), out, json)

    train.__doc__ = (train.__doc__ or "").format(name=name, method=method, presets=", ".join(method.presets))
    return command(api.train, own=method.options)(train)


def tune_app() -> App:
    """Return `tune`, with a sub-command for each method."""
    help = "Search for a method's best config.\n\nExample: `rayscreen tune baggage bags search --space space.yaml`"
    app = App(name="tune", help=help, default_parameter=Parameter(negative=()))
    for name, (_, method) in methods().items():
        app.command(_tune_command(name, method), name=name)
    return app


def _tune_command(name: str, method: Method) -> Command:
    def tune(
        data: str,
        out: str,
        /,
        *,
        overrides: _Assignments = None,
        early_stopping: Annotated[bool, Parameter(negative="--no-early-stopping")] = True,
        gpu: _Gpu = None,
        json: bool = False,
        **options: Any,
    ) -> int:
        """Search for the best config of `train {name}`, whose options this shares.

        Example: `rayscreen tune {name} data search --space space.yaml`

        Parameters
        ----------
        data
            {method.data}
        """
        changes = _overrides(overrides or [])
        tuned = api.tune(name, data, out, overrides=changes, early_stopping=early_stopping, gpu=gpu, **options)
        if not json:
            cells = (
                [f"{cell:.4g}" if isinstance(cell, float) else "" if cell is None else cell for cell in row.values()]
                for row in tuned.trials
            )
            print_table(list(tuned.trials[0]), cells)
        card = tuned.model.card
        record = {"out": out, "model": {"id": card.id, "simulated": card.simulated}, "metric": tuned.metric}
        report(json, record | {"best": tuned.best, "trials": tuned.trials}, f"Wrote the best, {card.id}, to {out}.")
        return DONE

    tune.__doc__ = (tune.__doc__ or "").format(name=name, method=method)
    return command(api.tune, own=method.options, explained_by=api.train)(tune)


def _overrides(assignments: list[str]) -> dict[str, Any]:
    """Read each value as YAML does, so that it means what it would in a config file."""
    from rayscreen.io.yaml_files import parse_yaml

    for assignment in assignments:
        require("=" in assignment, f"--set takes KEY=VALUE, not {assignment!r}; give DATA and OUT before it")
    return {key: parse_yaml(value) for key, _, value in (assignment.partition("=") for assignment in assignments)}


@command(api.calibrate)
def calibrate(
    model: str,
    data: str,
    out: str,
    /,
    *,
    alarm_on: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    json: bool = False,
    **options: Any,
) -> int:
    """Set a model's threshold, and the classes that alarm, without training again.

    Example: `rayscreen calibrate model site-bags site-model --pfa 0.02`
    """
    return print_trained(api.calibrate(model, data, out, alarm_on=alarm_on or (), **options), out, json)
