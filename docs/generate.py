"""Write the manual's reference pages from the code, into docs/reference. `make docs` runs this."""

import dataclasses
import inspect
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, get_args, get_origin

import rayscreen
from rayscreen.config import to_plain
from rayscreen.lanes import LANES, methods

# The types that the functions return, with the members to show. None shows all the public ones.
RETURNED_TYPES = {
    "screening.screener.Screener": ["screen", "screen_many"],
    "detection.screener.DetectionScreener": ["screen_views"],
    "lanes.carrier.screener.CarrierScreener": ["screen_video"],
    "screening.results.Result": None,
    "screening.results.VideoResult": None,
    "screening.results.Event": None,
    "screening.results.Gap": None,
    "screening.results.ModelRef": None,
    "screening.results.Finding": None,
    "screening.results.BoxFinding": None,
    "screening.results.ViewFinding": None,
    "screening.results.CarrierFinding": None,
    "lanes.body.findings.ZoneFinding": None,
    "lanes.body.findings.ConcealedFinding": None,
    "engine.screening.Screened": None,
    "engine.outcomes.Trained": None,
    "engine.outcomes.Evaluation": None,
    "engine.judging.Comparison": None,
    "engine.judging.Acceptance": None,
    "engine.labelling.PreLabelled": None,
    "engine.shipping.ExportedModel": None,
    "engine.tuning.Tuned": None,
    "engine.outcomes.Checked": None,
    "engine.outcomes.Omissions": None,
    "errors.Problem": None,
    "artifacts.folder.ModelFolder": ["url", "card"],
    "artifacts.card.Card": None,
    "lanes.body.preprocess.Preprocessed": None,
    "lanes.body.scans.scan.Scan": None,
    "lanes.body.scans.scan.Scanner": None,
    "lanes.body.segmentation.Segmentation": None,
    "lanes.demo.Demo": None,
    "engine.ray.selftest.Check": None,
    "service.ray_serve.main.Serving": None,
    "service.tokens.Caller": None,
    "service.review.export.Exported": None,
}


def cli_page() -> Iterator[str]:
    """Yield the help of every command."""
    from rayscreen.cli.main import create_app

    app = create_app()
    for name in ("train", "tune"):  # Otherwise Cyclopts lists negative flags that do not exist.
        app[name].default_parameter = app.default_parameter
    text = app.generate_docs()
    yield "# Command line"
    yield text[text.index("**Commands**") :]  # The site has its own table of contents.


def python_page() -> Iterator[str]:
    """Yield the mkdocstrings directives for the public functions, errors and returned types."""
    exported = [getattr(rayscreen, name) for name in rayscreen.__all__]
    yield "# Python API"
    yield "Import these functions and errors from `rayscreen`. [Use it from Python](../python.md) has examples."
    yield inspect.getdoc(rayscreen.api).split("\n\n")[1]
    for title, is_of_kind in (("Functions", inspect.isfunction), ("Errors", inspect.isclass)):
        yield f"## {title}"
        yield from (f"::: {member.__module__}.{member.__name__}" for member in exported if is_of_kind(member))
    yield "## Returned types"
    for path, members in RETURNED_TYPES.items():
        options = {"inherited_members": True} if members is None else {"members": members}
        yield f"::: rayscreen.{path}\n    options: {json.dumps(options)}"


def http_page() -> Iterator[str]:
    """Yield the routes and the schemas of the service's OpenAPI document."""
    from rayscreen.service.routes import create_app

    document = create_app(SimpleNamespace(metrics=None)).openapi()
    yield "# HTTP API"
    yield f"{document['info']['description']} [Serve models](../serving.md) has examples."
    for path, operations in document["paths"].items():
        for verb, operation in operations.items():
            yield f"## {verb.upper()} {path}"
            yield from _operation(operation)
    yield "## Schemas"
    for name, schema in document["components"]["schemas"].items():
        yield f"### {name}"
        yield schema.get("description", "")
        yield _table(("Field", "Type"), ((f"`{key}`", _type(field)) for key, field in schema["properties"].items()))


def _operation(operation: Mapping[str, Any]) -> Iterator[str]:
    token = "It needs the header `Authorization: Bearer TOKEN`." if "security" in operation else "It needs no token."
    yield f"{operation.get('description', '')} {token}"
    inputs = [(f"`{given['name']}`", given["in"], _type(given["schema"])) for given in operation.get("parameters", ())]
    for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
        parts = {f"`{name}`": schema for name, schema in body["schema"].get("properties", {}).items()}
        inputs += [(name, media_type, _type(schema)) for name, schema in (parts or {"body": body["schema"]}).items()]
    if inputs:
        yield _table(("Input", "Sent as", "Type"), inputs)
    responses = [
        (status, response["description"], ", ".join(_type(body["schema"]) for body in bodies.values()))
        for status, response in sorted(operation["responses"].items())
        for bodies in [response.get("content", {})]
    ]
    yield _table(("Status", "Meaning", "Body"), responses)


def _type(schema: Mapping[str, Any]) -> str:
    match schema:
        case {"$ref": reference}:
            name = reference.rpartition("/")[2]
            return f"[{name}](#{name.lower()})"
        case {"anyOf": choices}:
            return " or ".join(map(_type, choices))
        case {"enum": values}:
            return " or ".join(f"`{value}`" for value in values)
        case {"items": items}:
            return f"array of ({_type(items)})" if "anyOf" in items else f"array of {_type(items)}"
        case {"format": "binary"}:
            return "file"
        case {"maxLength": length}:
            return f"string of up to {length} characters"
    return schema.get("type", "any")


def config_page() -> Iterator[str]:
    """Yield every key of every training method and of the service, with its values and its comment."""
    from rayscreen.lanes.body.pose.config import SELF_TRAINING_PRESETS
    from rayscreen.service.config import ServiceConfig

    yield "# Config keys"
    yield (
        "In a YAML file, a key such as `schedule.epochs` is `epochs`, indented under `schedule`. "
        "[Train a model](../training.md#change-the-settings) explains how to set them."
    )
    for name, (_, method) in methods().items():
        presets = {f"`{preset}`": config for preset, config in method.recipe.load().presets.items()}
        if name == "pose":  # Its recipe chooses between two configs by the data.
            presets["`fast`, without labels"] = SELF_TRAINING_PRESETS["fast"]
        yield f"## train {name}"
        yield method.summary
        yield _table(("Key", *presets, "Notes"), _keys(list(presets.values())))
    yield "## serve"
    yield "These are the keys of `serve --config`, and the `args` of a Ray Serve config."
    models = [(f"`{name}`", "`null`", f"the model folder for {lane.inputs}") for name, lane in LANES.items()]
    yield _table(("Key", "Default", "Notes"), [*models, *_keys([ServiceConfig()])])


def _keys(configs: Sequence[Any], prefix: str = "") -> Iterator[Sequence[str]]:
    """Yield a row for each key of these configs, which are all of one class."""
    for field in dataclasses.fields(configs[0]):
        values, comment = [getattr(config, field.name) for config in configs], _comment(type(configs[0]), field.name)
        if dataclasses.is_dataclass(values[0]):
            yield from _keys(values, f"{prefix}{field.name}.")
            continue
        choices = get_args(field.type) if get_origin(field.type) is Literal else ()
        notes = filter(None, (" or ".join(f"`{choice}`" for choice in choices), comment))
        shown = (value if isinstance(value, str) else json.dumps(to_plain(value)) for value in values)
        yield (f"`{prefix}{field.name}`", *(f"`{value}`" for value in shown), "; ".join(notes))


def _comment(config_class: type, name: str) -> str:
    """Return the comments above and after a field, from the class that declares it."""
    owner = next(base for base in config_class.__mro__ if name in inspect.get_annotations(base))
    declaration = re.search(rf"^((?:    #.*\n)*)    {name}: (.*)", inspect.getsource(owner), re.MULTILINE)
    return " ".join(re.findall("  # (.*)", declaration[1] + declaration[2]))


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))


PAGES = {"cli.md": cli_page, "python.md": python_page, "http.md": http_page, "config.md": config_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        (Path(__file__).parent / "reference" / file_name).write_text("\n\n".join(page()) + "\n", encoding="utf-8")
