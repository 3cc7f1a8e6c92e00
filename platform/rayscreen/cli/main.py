"""The `rayscreen` command. It parses arguments and prints, and leaves all else to `rayscreen.api`."""

import os
import signal
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import rayscreen
from rayscreen.cli import data, review, screening, serving, training
from rayscreen.cli.output import FAILED, NOTHING_DONE, warn
from rayscreen.errors import Failure, WorkerError, install_advice


def create_app() -> App:
    """Return the command line, with the methods and the options of every lane in the table."""
    app = App(
        name="rayscreen",
        help="Train, evaluate and run security-screening threat detectors on Ray.",
        version=rayscreen.__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for command in (
        *(data.simulate, data.check, data.segment, data.preprocess),
        *(serving.demo, training.train_app(), training.tune_app(), training.calibrate),
        *(screening.evaluate, screening.compare, screening.accept, screening.score, screening.screen, screening.label),
        *(review.add_token, review.list_tokens, review.remove_token, review.export_cases, review.import_cases),
        *(screening.export, data.selftest, data.weights),
    ):
        app.command(command)
    app.command(serving.serve_command(), name="serve")
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        return create_app()(arguments, exit_on_error=False) or 0
    except CycloptsError:  # it has printed its own message
        return NOTHING_DONE
    except Failure as error:
        warn(f"error: {error.with_flags}")
        return NOTHING_DONE
    except ModuleNotFoundError as error:
        if (advice := install_advice(error)) is None:
            raise
        warn(f"error: {advice}")
        return NOTHING_DONE
    except WorkerError as error:
        for line in f"error: {error}".splitlines():
            warn(line)
        return FAILED
    except KeyboardInterrupt:
        warn("Stopped.")
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    sys.exit(run(sys.argv[1:]))
