"""The commands that use a model or judge predictions."""

import signal
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from rayscreen import api
from rayscreen.cli.options import command
from rayscreen.cli.output import (
    DONE,
    NOT_ACCEPTED,
    SOME_REJECTED,
    account_for,
    print_evaluation,
    print_json,
    print_table,
    report,
    result_line,
    say,
    warn,
)
from rayscreen.errors import InputError, require
from rayscreen.io.rtsp import is_stream

if TYPE_CHECKING:
    from rayscreen.engine.judging import Claim
    from rayscreen.screening.results import Event, Result


@command(api.screen, api.load)
def screen(model: str, /, *inputs: str, mask: list[str] | None = None, json: bool = False, **options: Any) -> int:
    """Decide on every scan, image, video or stream: clear, alarm or inconclusive.

    Example: `rayscreen screen model scans --out submission.csv`
    """
    status = DONE

    def show(result: Result) -> None:
        nonlocal status
        report(json, result.to_json(), result_line(result))
        if result.rejected:
            warn(f"{result.input}: {result.reason}")
            status = SOME_REJECTED

    def alert(stream: str, event: Event) -> None:
        (warn if json else say)(f"{'alert':<13} {stream}  {event}")

    with ExitStack() as stack:
        if any(map(is_stream, inputs)):  # Being told to stop is how a watch ends, so it must not lose the result.
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        screening = api.screen(model, inputs, mask=mask or (), on_result=show, on_alert=alert, **options)
    for problem in screening.skipped:
        warn(str(problem))
    if screening.skipped:
        warn(f"Other files skipped: {len(screening.skipped)}.")
    if not json:
        tally = ", ".join(f"{count} {decision}" for decision, count in sorted(screening.decisions.items()))
        say(f"{tally}, at the threshold {screening.threshold:.4g}.")
    for notice in screening.notices:
        warn(notice)
    return status


@command(api.evaluate)
def evaluate(model: str, data: str, /, *, out: str | None = None, json: bool = False, **options: Any) -> int:
    """Measure a model on labelled data.

    Example: `rayscreen evaluate model test-scans --out report`
    """
    status = print_evaluation(api.evaluate(model, data, out=out, **options), json)
    if out and not json:
        say(f"The report is in {out}.")
    return status


@command(api.compare)
def compare(*paths: str, json: bool = False, **options: Any) -> int:
    """Measure models side by side on the same labelled data, with a paired test.

    Example: `rayscreen compare old-model new-model test-bags --clear test-clear`

    Parameters
    ----------
    paths
        Two or more model folders, and then the data.
    """
    require(len(paths) > 2, "name two or more models, and then the data")
    return _print_claim(api.compare(paths[:-1], paths[-1], **options), json)


@command(api.accept)
def accept(model: str, data: str, /, *, class_pd: list[str] | None = None, json: bool = False, **options: Any) -> int:
    """Say whether a model is shown to meet required rates. If it is not, the exit status is 4.

    Example: `rayscreen accept model test-bags --clear test-clear --pd 0.8 --pfa 0.1`

    Parameters
    ----------
    class_pd
        CLASS=SHARE sets another share to find for one class. It may repeat.
    """
    try:
        floors = {name: float(share) for name, share in (given.rsplit("=", 1) for given in class_pd or ())}
    except ValueError:
        raise InputError("--class-pd takes CLASS=SHARE, such as Knife=0.7") from None
    acceptance = api.accept(model, data, class_pd=floors, **options)
    status = _print_claim(acceptance, json)
    if not json:
        say("Accepted." if acceptance.passed else "Not accepted.")
    return status if acceptance.passed else NOT_ACCEPTED


def _print_claim(claim: Claim, json: bool) -> int:
    if json:
        print_json(claim.to_json())
    else:
        print_table(claim.table[0], claim.table[1:])
    for notice in claim.notices:
        warn(notice)
    return account_for(claim.omissions)


@command(api.label)
def label(model: str, inputs: str, out: str, /, *, json: bool = False, **options: Any) -> int:
    """Pre-label images or scans for people to correct, ranked by how much each would teach.

    Example: `rayscreen label model new-bags to-correct`
    """
    done = api.label(model, inputs, out, **options)
    line = f"{out} holds {done.labels} model-made labels for {len(done.inputs)} inputs. Correct them by their rank."
    report(json, {"out": out, "inputs": done.inputs, "labels": done.labels}, line)
    return account_for(done.omissions)


@command(api.export)
def export(model: str, out: str, /, *, json: bool = False, **options: Any) -> int:
    """Write a model with only what screening needs, and a description of its graphs for other runtimes.

    Example: `rayscreen export model shipped-model`
    """
    done = api.export(model, out)
    line = f"{out} holds {done.id} in {sum(done.files.values()) / 1e6:.1f} MB. Its README.md describes the graphs."
    report(json, {"out": out, **vars(done)}, line)
    return DONE


@command(api.score)
def score(truth: str, predictions: str, /, *, json: bool = False, **options: Any) -> int:
    """Measure predictions made by anything.

    Example: `rayscreen score labels.csv submission.csv`
    """
    return print_evaluation(api.score(truth, predictions, **options), json)
