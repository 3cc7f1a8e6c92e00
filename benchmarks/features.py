"""Every feature, with a small input and ten times as much. Part of speed.py."""

from dataclasses import dataclass
from pathlib import Path

from common import rayscreen

SCREEN = "import rayscreen, sys; it = rayscreen.load(sys.argv[1]); all(map(it.screen, sys.argv[2:]))"
SEGMENT = "import rayscreen, sys; all(map(rayscreen.segment, sys.argv[1:]))"
SMALL = {True: 30, False: 12}  # scans or images, for features that stream and for training
_SEED = 9001


@dataclass(frozen=True)
class Feature:
    name: str
    lane: str  # whose peer it is set beside
    command: str  # in which {names} stand for the inputs of one size
    streams: bool = True  # so its memory should not grow with its input
    python: str | None = None  # the same as a program, which is given the files


FEATURES = (
    Feature("simulate body", "body", "simulate body {out} --count {count}"),
    Feature("simulate baggage", "baggage", "simulate baggage {out} --count {third}"),
    Feature("simulate carrier", "carrier", "simulate carrier {out} --count {count}"),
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
    count = SMALL[streams] * times
    folder = work / f"inputs-{count}"
    inputs = {"out": folder / "out", "reports": folder / "reports", "count": count}
    for lane, name in (("body", "scans"), ("baggage", "bags"), ("carrier", "photos")):
        inputs[name] = folder / name
        if not inputs[name].exists():
            rayscreen("simulate", lane, inputs[name], "--count", count, "--seed", _SEED)
    return inputs | {"third": count // 3}  # `simulate baggage` makes three bags for each
