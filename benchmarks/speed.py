"""How fast every feature is: the targets beside their peers, and each feature through each interface.

    python benchmarks/speed.py WORK BODY BAGGAGE CARRIER [--bags FOLDER...] [--photos FOLDER] [--pairs CSV]
                               [--yolo PYTHON] [--parts body training baggage carrier Python CLI job HTTP]

BODY, BAGGAGE and CARRIER are model folders. --bags and --photos are images like those that they were trained on, by
default simulated ones; --pairs has boxes of people. --yolo is a Python that has Ultralytics. Results are kept in WORK,
so a run carries on where the last one stopped. Nothing else should be running.
"""

import argparse
import json
import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import cv2

import peers
import targets
from common import Cost, print_table, verdict
from features import FEATURES, SMALL, interface, make_inputs
from rayscreen.carrier.people import DEFAULT
from rayscreen.carrier.pretrained import PersonDetector
from rayscreen.io.images import find_images

TARGETS, INTERFACES = ("body", "training", "baggage", "carrier"), ("Python", "CLI", "job", "HTTP")
_FLAT = 1.25


def measure_targets(part: str, given: argparse.Namespace, inputs: dict, peer: dict[str, float]) -> list[dict]:
    if part == "body":
        rows = targets.body(given.body, inputs["scans"], given.work, peer["body"])
    elif part == "training":
        data = {"raadnet": "scans", "pose": "scans", "vpose": "scans", "baggage": "bags"}
        data |= {"firearm": "photos", "carrier": "photos"}
        rows = targets.training({method: str(inputs[name]) for method, name in data.items()}, given.work)
    elif part == "baggage":
        folders = given.bags or [str(inputs["bags"] / "test")]
        rows = (row for folder in folders for row in targets.baggage(given.baggage, folder, given.yolo))
    else:
        rows = targets.carrier(given.carrier, given.photos or str(inputs["photos"]), given.pairs, given.work)
    return list(map(asdict, rows))


def kept(path: Path, measure: Callable[[], object]):
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def measure_features(name: str, given: argparse.Namespace, inputs: dict) -> dict[str, list[Cost]]:
    models = {lane: os.path.abspath(getattr(given, lane)) for lane in ("body", "baggage", "carrier")}
    paths = {feature: given.work / f"{name}, {feature.name}.json" for feature in FEATURES}
    if missing := [feature for feature, path in paths.items() if not path.exists()]:
        with interface(name, models, given.work) as cost_of:
            for it in missing:
                paths[it].write_text(json.dumps([cost_of(it, inputs[it.streams, times]) for times in (1, 10)]))
    costs = {feature.name: json.loads(path.read_text()) for feature, path in paths.items()}
    return {feature: [Cost(*it) for it in both] for feature, both in costs.items() if all(both)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=lambda path: Path(path).absolute())
    for name in ("body", "baggage", "carrier", "--photos", "--pairs", "--yolo"):
        parser.add_argument(name)
    parser.add_argument("--bags", nargs="+")
    parser.add_argument("--parts", nargs="+", choices=TARGETS + INTERFACES, default=TARGETS + INTERFACES)
    given = parser.parse_args()
    cv2.setNumThreads(1)
    inputs = {(streams, times): make_inputs(given.work, streams, times) for streams in SMALL for times in (1, 10)}
    some = inputs[False, 10]

    def time_peers() -> dict[str, float]:
        bags = find_images([str(some["bags"] / "train")])[:2]
        return {
            "body": peers.hrnet(),
            "baggage": peers.faster_rcnn(bags),
            "carrier": peers.detr(PersonDetector(DEFAULT)),
        }

    peer = kept(given.work / "peers.json", time_peers)
    rows = [
        row
        for it in TARGETS
        if it in given.parts
        for row in kept(given.work / f"{it}.json", partial(measure_targets, it, given, some, peer))
    ]
    print_table(
        ["", "rayscreen", "peer", "target"], [[row[key] for key in ("what", "ours", "peer", "target")] for row in rows]
    )
    met = {f"{row['what']}: {row['target']}": row["met"] for row in rows}

    costs = {it: measure_features(it, given, inputs) for it in INTERFACES if it in given.parts}
    table = []
    for feature in FEATURES:
        found = {name: done[feature.name] for name, done in costs.items() if feature.name in done}
        if found:
            cells = {
                name: f"{a.seconds:.1f}, {b.seconds:.1f} s; {a.mib:,}, {b.mib:,} MiB" for name, (a, b) in found.items()
            }
            count = 10 * SMALL[feature.streams][feature.lane]
            least = min(large.seconds for _, large in found.values()) * os.cpu_count() / count
            table.append([feature.name, *(cells.get(name, "") for name in costs), f"{peer[feature.lane] / least:.1f}"])
        for name, (small, large) in found.items():
            met[f"{feature.name}, {name}: ten times the input in 11 times the time"] = (
                large.seconds <= 11 * small.seconds
            )
            if feature.streams:
                met[f"{feature.name}, {name}: memory stays flat"] = large.mib <= _FLAT * small.mib
    print_table(["", *costs, "times the lane's peer"], table)
    print("The peers, for one input:", ", ".join(f"{lane} {seconds:.2f} s" for lane, seconds in peer.items()))
    verdict(met)


if __name__ == "__main__":
    main()
