"""The commands that look after a service's tokens and cases."""

from typing import Any

from rayscreen import api
from rayscreen.cli.options import command
from rayscreen.cli.output import DONE, SOME_REJECTED, print_json, print_table, report, warn


@command(api.add_token)
def add_token(name: str, /, *, json: bool = False, **options: Any) -> int:
    """Make a named token, and print it once. From then on, RAYSCREEN_TOKEN may only submit.

    Example: `rayscreen add-token lane-3 --role scanner`
    """
    token = api.add_token(name, **options)
    report(json, {"name": name, "role": options["role"], "token": token}, token)
    return DONE


@command(api.list_tokens, explained_by=api.add_token)
def list_tokens(*, json: bool = False, **options: Any) -> int:
    """List the names and the roles of the named tokens.

    Example: `rayscreen list-tokens`
    """
    callers = api.list_tokens(**options)
    if json:
        print_json({"tokens": list(map(vars, callers))})
    else:
        print_table(("Name", "Role"), ((caller.name, caller.role) for caller in callers))
    return DONE


@command(api.remove_token, explained_by=api.add_token)
def remove_token(name: str, /, *, json: bool = False, **options: Any) -> int:
    """Revoke a named token.

    Example: `rayscreen remove-token lane-3`
    """
    api.remove_token(name, **options)
    report(json, {"removed": name}, f"The token of {name} is revoked.")
    return DONE


@command(api.export_cases, explained_by=api.add_token)
def export_cases(out: str, /, *, json: bool = False, **options: Any) -> int:
    """Write resolved cases as a training set: false alarms as clear images, and confirmed findings as boxes.

    Example: `rayscreen export-cases site-data`

    Parameters
    ----------
    out
        A new folder, which gets a data set for each lane.
    """
    exported = api.export_cases(out, **options)
    report(json, {"out": out} | vars(exported), *exported.lines())
    return DONE


@command(api.import_cases, explained_by=api.add_token)
def import_cases(*logs: str, json: bool = False, **options: Any) -> int:
    """Add the records of rotated or earlier audit logs to the review store.

    Example: `rayscreen import-cases archive/2026.jsonl`

    Parameters
    ----------
    logs
        Audit logs, in any order.
    """
    counts = api.import_cases(logs, **options)
    line = "Added {decision} decisions and {verdict} verdicts. The store had {known} of the records already."
    report(json, counts, line.format_map(counts))
    if counts["damaged"]:
        warn(f"{counts['damaged']} lines are damaged, and were left out.")
    return SOME_REJECTED if counts["damaged"] else DONE
