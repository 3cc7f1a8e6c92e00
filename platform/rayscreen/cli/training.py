"""The commands that train."""

from typing import Annotated, Literal

from cyclopts import Parameter

from rayscreen.cli import options
from rayscreen.cli.output import DONE, Json, account_for, print_json, print_metrics, print_result, say, warn
from rayscreen.io.errors import InputError


def train(
    method: Literal["raadnet", "pose"],
    data: str,
    out: str,
    /,
    *,
    preset: Literal["fast", "paper"] = "fast",
    config: str | None = None,
    epochs: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    workers: int = 1,
    gpu: Annotated[bool | None, Parameter(negative="--no-gpu")] = None,
    labels: options.Labels = None,
    refine: options.Refine = "ransac",
    pose: options.Pose = None,
    scanner: options.Scanner = None,
    json: Json = False,
) -> int:
    """Train the RaadNet ensemble, or the pose network.

    Example: `rayscreen train raadnet crops model`

    Parameters
    ----------
    method
        What to train.
    data
        For raadnet, a crop store or labelled scans. For pose, simulated scans.
    out
        The model folder to write.
    preset
        The starting settings.
    config
        A YAML file that changes the preset's settings.
    epochs
        Overrides both.
    resume
        Carry on from the checkpoints in OUT, also to add epochs.
    overwrite
        Replace the model or the unfinished run in OUT.
    workers
        DDP workers for each fold.
    gpu
        One GPU for each worker. By default, whenever the cluster has GPUs.
    """
    from rayscreen.distributed.fitting import Hardware
    from rayscreen.workflows.preprocess import Preparation
    from rayscreen.workflows.runs import Run

    run = Run(out, preset, config, epochs, resume, overwrite, Hardware(workers, gpu))
    preparation, status = Preparation(refine, pose, scanner), DONE
    if method == "pose":
        from rayscreen.workflows.train_pose import train_pose

        if labels or preparation != Preparation():
            raise InputError("--labels, --refine, --pose and --scanner do not apply to `train pose`")
        card = train_pose(data, run).card
    else:
        from rayscreen.workflows.train_raadnet import train_raadnet

        trained = train_raadnet(data, run, labels=labels, preparation=preparation)
        card, status = trained.model.card, account_for(trained.omissions)
        if card.data["people"] is None:
            warn("Some labels name no Person, so one person may be in several folds and flatter these figures.")
    if json:
        print_json({"out": out, "model": {"id": card.id, "simulated": card.simulated}, **card.metrics})
        return status
    if method == "pose":
        say(f"Mean joint error on simulated people held out: {card.metrics['mean_mm']:.1f} mm.")
    else:
        print_metrics(card.metrics, "out of fold, simulated" if card.simulated else "out of fold")
    say(f"Wrote {card.id} to {out}.")
    return status


def demo(*, out: str = "runs/demo", scans: int = 360, epochs: int = 6, json: Json = False) -> int:
    """Simulate, preprocess, train, evaluate and screen. It needs 5 GB of temporary disk space.

    Example: `rayscreen demo --out runs/demo`

    Parameters
    ----------
    out
        The folder for the model, the report and a few sample scans.
    scans
        How many scans to train on. A third as many more, of other people, are the test set.
    epochs
        How long to train.
    """
    from rayscreen.workflows import demo as workflow

    done = workflow.demo(out, scans, epochs)
    if json:
        results = [result.to_json() for result in done.results]
        print_json(done.evaluation.to_json() | {"model_folder": done.model, "report": done.report, "results": results})
    else:
        print_metrics(done.evaluation.metrics, "simulated people never seen in training")
        for result in done.results:
            print_result(result)
        say(f"The model is in {done.model} and the report is {done.report}.")
    return account_for(done.evaluation.omissions)
