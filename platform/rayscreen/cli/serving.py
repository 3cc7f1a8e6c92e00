"""The commands that serve, and the demo."""

from typing import Annotated, Any

from cyclopts import Parameter

from rayscreen import api
from rayscreen.cli.options import Command, command
from rayscreen.cli.output import DONE, account_for, print_json, print_summary, report, result_line, say, warn
from rayscreen.errors import refuse_options
from rayscreen.lanes import LANES, body


def serve_command() -> Command:
    """Return `serve`, with an option for the model of each lane in the table."""
    own = {name: f"The model folder for {lane.inputs}." for name, lane in LANES.items()}
    own |= {"audit": "The log of all decisions. By default audit.jsonl.", "scanner": body.OPTIONS["scanner"]}
    return command(api.serve, own=own)(_serve)


def _serve(
    *,
    optional: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    watch: list[str] | None = None,
    camera: list[str] | None = None,
    mask: list[str] | None = None,
    retention_days: float | None = None,
    allow_unproven: bool = False,
    allow_simulated: bool = False,
    json: bool = False,
    **options: Any,
) -> int:
    """Screen over HTTP, with an operator console, until Ctrl-C. The token is RAYSCREEN_TOKEN, or is made and shown.

    Example: `rayscreen serve --body model --baggage bag-model --optional baggage`

    Parameters
    ----------
    optional
        The lanes whose part a passenger may lack and still be clear.
    watch
        LANE=FOLDER screens each file that a scanner writes there. It may repeat.
    camera
        NAME=URL watches an RTSP stream for firearms, with the carrier lane's model. It may repeat.
    mask
        NAME=X1,Y1,X2,Y2 leaves a region of that camera out. It may repeat.
    retention_days
        Keep a case's bag and camera images for so long after its verdict, which `export-cases` needs.
    allow_unproven
        Let a model clear real input although it was not shown to find real threats.
    allow_simulated
        Let a model that was trained only on simulations clear other input. This implies the option above.
    """
    options |= {"optional": optional, "allow_unproven": allow_unproven, "allow_simulated": allow_simulated}
    options |= {"watch": watch, "camera": camera, "mask": mask, "retention_days": retention_days}
    api.serve(on_ready=lambda serving: report(json, vars(serving), *serving.lines()), **options)
    return DONE


@command(api.demo)
def demo(*, out: str = "runs/demo", serve: bool = False, port: int = 8000, json: bool = False, **options: Any) -> int:
    """Simulate, preprocess, train, evaluate and screen. It needs 5 GB of temporary disk space.

    Example: `rayscreen demo --out runs/demo`

    Parameters
    ----------
    serve
        Train small models for the other two lanes too, and serve all three. Models already in OUT are kept.
    port
        The port to serve on.
    """
    if serve:
        from rayscreen.service.ray_serve.server import Address

        Address(port=port).check()  # before the training, and not after it
        models: dict[str, Any] = api.demo_models(out, **options)
        warn(f"Files to try are in scans, bags and photos, in {out}.")
        return _serve(port=port, audit=f"{out}/audit.jsonl", json=json, **models)
    refuse_options("the demo without --serve", port=port != 8000)
    done = api.demo(out, **options)
    if json:
        results = [result.to_json() for result in done.results]
        print_json(done.evaluation.to_json() | {"model_folder": done.model, "report": done.report, "results": results})
    else:
        print_summary(done.evaluation.summary, json)
        for result in done.results:
            say(result_line(result))
        say(f"The model is in {done.model} and the report is {done.report}.")
    return account_for(done.evaluation.omissions)
