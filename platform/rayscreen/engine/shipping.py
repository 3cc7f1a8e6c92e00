"""`export`: a copy of a model with only what screening needs, and a description of its graphs for other runtimes."""

import json
from dataclasses import dataclass
from importlib import resources
from typing import Any

from rayscreen.artifacts.folder import CARD
from rayscreen.artifacts.runtime import Network
from rayscreen.io import storage
from rayscreen.io.outputs import claim_new_folder
from rayscreen.screening.screener import Screener

GRAPHS, README = "graphs.json", "README.md"


@dataclass(frozen=True)
class ExportedModel:
    """What `export` wrote."""

    id: str  # the same as the original's, since it gives the same results
    files: dict[str, int]  # the size of each in bytes


def export_model(screener: Screener, out: str) -> ExportedModel:
    """Write a model's card and graphs into a new folder, with their description. The card goes last."""
    model, card = screener.model, screener.model.card
    files = {f"{part}.onnx": model.graph(part) for part in model.part_names}
    graphs = {part: {"file": f"{part}.onnx"} | Network(files[f"{part}.onnx"]).signature() for part in model.part_names}
    description = {"model": card.id, "lane": card.lane, "graphs": graphs, "constants": screener.constants()}
    files[GRAPHS] = json.dumps(description, indent=1).encode() + b"\n"
    texts = [resources.read_text(*place) for place in ((__package__, "graphs.md"), *screener.descriptions())]
    files[README] = "\n".join([f"# The model {card.id}\n", *texts, _table(graphs)]).encode()
    # Digests stay, so that its own training data is never taken for a test. The names of scans do not.
    stored = json.loads(storage.read_bytes(model.card_url))  # in its own format, which its id depends on
    stored["data"] |= {"folds": {}} if "folds" in card.data else {}
    files[CARD] = json.dumps(stored | {"exported": True}).encode() + b"\n"
    with claim_new_folder(out, "an export is a whole model"):
        for name, contents in files.items():
            storage.write(storage.join(out, name), contents)
    return ExportedModel(card.id, {name: len(contents) for name, contents in files.items()})


def _table(graphs: dict[str, Any]) -> str:
    rows = [
        f"| `{graph['file']}` | {side[:-1]} | `{value['name']}` | {value['type']} | {value['shape']} |\n"
        for graph in graphs.values()
        for side in ("inputs", "outputs")
        for value in graph[side]
    ]
    heading = "## Inputs and outputs\n\nAn axis with a name may have any length.\n\n"
    return heading + "| Graph | Side | Name | Type | Shape |\n|---|---|---|---|---|\n" + "".join(rows)
