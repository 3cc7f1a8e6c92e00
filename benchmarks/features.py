"""Every feature through each interface that has it, on a small input and on ten times as much. Part of speed.py."""

import http.client
import json
import secrets
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from common import RAYSCREEN, TESTS, Cost, rayscreen, run, watched

sys.path.append(str(TESTS))

from head import Head
from server import Server

SCREEN = "import rayscreen, sys; it = rayscreen.load(sys.argv[1]); all(map(it.screen, sys.argv[2:]))"
SEGMENT = "import rayscreen, sys; all(map(rayscreen.segment, sys.argv[1:]))"
# A job is its command at a fixed extra cost, so one feature stands for each script in jobs/.
JOBS = ("preprocess", "screen scans", "evaluate scans, with a report", "train raadnet, one epoch")
# For features that stream, and for training. So that sizes compare, the command line starts Ray for both sizes of
# scans and for neither size of images, but to evaluate pairs. A job is always on Ray.
SMALL = {True: {"body": 70, "baggage": 40, "carrier": 40}, False: {"body": 12, "baggage": 12, "carrier": 12}}
_SEED, _CLIENTS = 9001, 4


@dataclass(frozen=True)
class Feature:
    name: str
    lane: str  # whose peer it is set beside
    command: str  # in which {names} stand for the inputs of one size
    streams: bool = True  # so its memory should not grow with its input
    python: str | None = None  # the same as a program, which is given the files


FEATURES = (
    Feature("simulate body", "body", "simulate body {out} --count {body_count}"),
    Feature("simulate baggage", "baggage", "simulate baggage {out} --count {third}"),
    Feature("simulate carrier", "carrier", "simulate carrier {out} --count {carrier_count}"),
    Feature("check scans", "body", "check {scans}"),
    Feature("check boxes", "baggage", "check {bags}/train"),
    Feature("check pairs", "carrier", "check {photos}/pairs.csv"),
    Feature("segment", "body", "segment {scans} --out {out}.csv", python=SEGMENT),
    Feature("preprocess", "body", "preprocess {scans} {out}"),
    Feature("screen scans", "body", "screen {body} {scans} --out {out}.csv", python=SCREEN),
    Feature("screen bags", "baggage", "screen {baggage} {bags}/train --out {out}.csv", python=SCREEN),
    Feature("screen photos", "carrier", "screen {carrier} {photos}/images --out {out}.csv", python=SCREEN),
    Feature("evaluate scans, with a report", "body", "evaluate {body} {scans} --out {reports}/body"),
    Feature("evaluate boxes, with a report", "baggage", "evaluate {baggage} {bags}/train --out {reports}/baggage"),
    Feature("evaluate pairs, with a report", "carrier", "evaluate {carrier} {photos}/pairs.csv --out {reports}/pairs"),
    Feature("score zones", "body", "score {scans}/labels.csv {reports}/body/predictions.csv"),
    Feature("score boxes", "baggage", "score {bags}/train {reports}/baggage/predictions.json"),
    Feature("score pairs", "carrier", "score {photos}/pairs.csv {reports}/pairs/predictions.csv"),
    *(
        Feature(f"train {method}, one epoch", lane, f"train {method} {data} {{out}} --epochs 1", streams=False)
        for method, lane, data in (
            ("raadnet", "body", "{scans}"),
            ("pose", "body", "{scans}"),
            ("vpose", "body", "{scans}"),
            ("baggage", "baggage", "{bags}"),
            ("firearm", "carrier", "{photos}"),
            ("carrier", "carrier", "{photos}"),
        )
    ),
)


def make_inputs(work: Path, streams: bool, times: int) -> dict[str, object]:
    """Simulated, with a seed that nothing was trained or tuned on."""
    folder, counts = work / f"{'streamed' if streams else 'trained'}-{times}", SMALL[streams]
    inputs = {"out": folder / "out", "reports": folder / "reports"}
    for lane, name in (("body", "scans"), ("baggage", "bags"), ("carrier", "photos")):
        inputs |= {name: folder / name, f"{lane}_count": counts[lane] * times}
        if not inputs[name].exists():
            rayscreen("simulate", lane, inputs[name], "--count", counts[lane] * times, "--seed", _SEED)
    return inputs | {"third": inputs["baggage_count"] // 3}  # `simulate baggage` makes three bags for each


def files_of(feature: Feature, inputs: dict) -> list[Path]:
    patterns = {"body": "scans/*.aps", "baggage": "bags/train/*.jpg", "carrier": "photos/images/*.jpg"}
    return sorted(inputs["scans"].parent.glob(patterns[feature.lane]))


@contextmanager
def interface(name: str, models: dict[str, str], work: Path) -> Iterator[Callable[[Feature, dict], Cost | None]]:
    """What a feature costs through it on some inputs, or None if it has no such feature."""

    def words(feature: Feature, inputs: dict) -> list[str]:
        run(["rm", "-rf", inputs["out"], f"{inputs['out']}.csv"])
        return [word.format(**inputs, **models) for word in feature.command.split()]

    def in_python(feature: Feature, inputs: dict) -> Cost | None:
        model = [models[feature.lane]] * (feature.python == SCREEN)
        return (
            run([sys.executable, "-c", feature.python, *model, *files_of(feature, inputs)]) if feature.python else None
        )

    if name == "Python":
        yield in_python
    elif name == "CLI":
        yield lambda feature, inputs: run([RAYSCREEN, *words(feature, inputs)])
    elif name == "job":
        with Head(work / f"head-{secrets.token_hex(3)}") as head:

            def as_job(feature: Feature, inputs: dict) -> Cost | None:
                verb, *rest = words(feature, inputs)
                if feature.name not in JOBS:
                    return None
                return watched(partial(head.submit, "--", f"jobs/{verb}.py", *rest, check=True))

            yield as_job
    else:
        lanes = [word for lane, model in models.items() for word in (f"--{lane}", model)]
        with Server("serve", *lanes, "--audit", work / "audit.jsonl") as server:

            def over_http(feature: Feature, inputs: dict) -> Cost | None:
                if feature.python != SCREEN:
                    return None
                post, files = partial(_post, server, feature.lane), files_of(feature, inputs)
                with ThreadPoolExecutor(_CLIENTS) as clients:
                    return watched(lambda: list(clients.map(post, files)))

            yield over_http


def _post(server: Server, lane: str, file: Path) -> None:
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
    connection.request("POST", f"/v1/screen/{lane}", file.read_bytes(), {"Authorization": f"Bearer {server.token}"})
    assert json.load(connection.getresponse())["decision"]
