"""The body lane on the scanners and the data that labs have, all simulated: a flat panel, faint threats, few labels.

    python benchmarks/bodies.py WORK [usual panel hard few unknown]

Crop stores and models stay in WORK, so a stopped run carries on. The scans themselves are removed once they are cut.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np

import rayscreen
from common import kept, print_table, train_here, verdict
from rayscreen.engine.local import LOCAL
from rayscreen.evaluation.calibration import threshold_for
from rayscreen.evaluation.metrics import log_loss
from rayscreen.lanes.body.evaluation import measure
from rayscreen.lanes.body.labels import read_labels
from rayscreen.lanes.body.raadnet.config import MOBILENET
from rayscreen.lanes.body.simulator.scans import Simulation
from rayscreen.lanes.body.simulator.threats import SUBTLE_SHAPES

PANEL, HARD = {"views": 2, "posture": "down"}, {"style": "hard"}
SETS = {  # count, seed, and the scanner
    "usual": (1200, 101, {}),
    "usual-test": (600, 103, {}),
    "panel": (600, 301, PANEL),
    "panel-test": (600, 303, PANEL),
    "hard": (1200, 201, HARD),
    "hard-test": (400, 203, HARD),
    "hard-clear": (300, 205, HARD | {"threat_free": True}),
}
FEW, UNKNOWN = 30, "moulded"  # No shipped network has seen that shape.
RECIPE_OF_050 = {"backbone": MOBILENET, "width": 48, "head": "gated", "schedule.epochs": 12}


def store(work: Path, name: str) -> Path:
    if not (crops := work / f"{name}-crops").exists():
        count, seed, scanner = SETS[name]
        rayscreen.simulate("body", work / name, count=count, seed=seed, executor="local", **scanner)
        rayscreen.preprocess(work / name, work / f"{name}-unfinished", executor="local")
        (work / f"{name}-unfinished").rename(crops)
        shutil.rmtree(work / name)
    return crops


def shapes(name: str) -> dict[str, dict[int, str]]:
    """Return the shape of each threat in a set, by scan and zone."""
    count, seed, scanner = SETS[name]
    simulation = Simulation(seed, **scanner)
    return {simulation.scan_id(at): {it.zone: it.shape for it in simulation.threats(at)} for at in range(count)}


def few_labels(work: Path, without: str | None = None) -> str:
    """Write the labels of the first few hard scans that hold no threat of that shape."""
    chosen = [scan for scan, threats in shapes("hard").items() if without not in threats.values()][:FEW]
    table = read_labels(str(store(work, "hard") / "_labels.csv"))
    table.without(table.values.keys() - set(chosen)).write(url := str(work / f"labels-without-{without}.csv"))
    return url


def trial(work: Path, name: str, data: str, settings: dict, **options: object) -> dict:
    """Train a model, and return its figures on the other people of the same scanner."""

    def run() -> dict:
        crops, test, started = store(work, data), store(work, f"{data}-test"), time.process_time()
        if not (work / name / "card.json").exists():
            train_here("raadnet", crops, work / name, "fast", settings, **options)
        minutes = (time.process_time() - started) / 60
        measured = measure(rayscreen.load(work / name), str(test), None, LOCAL)
        scored, truth = measured.scored, shapes(f"{data}-test")
        threats, highest = scored.labels.any(axis=1), scored.probabilities.max(axis=1)
        unknown = np.array([[truth[scan].get(zone + 1) == UNKNOWN for zone in range(17)] for scan in measured.ids])
        found = scored.probabilities[unknown] >= threshold_for(highest[~threats], 0.05)
        return {
            "log-loss": log_loss(scored.labels.ravel(), scored.probabilities.ravel()),
            "inconclusive": float(1 - scored.screened.mean()),
            "threats alarm": float(np.mean(highest[threats] >= scored.threshold)),
            "others alarm": float(np.mean(highest[~threats] >= scored.threshold)),
            f"{UNKNOWN} found at 5%": float(found.mean()) if found.size else np.nan,
            "core-minutes": minutes,
        }

    print(name, figures := kept(work / f"{name}.json", run), flush=True)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=["usual", "panel", "hard", "few", "unknown"])
    given, rows, met = parser.parse_args(), {}, {}
    (work := given.work).mkdir(parents=True, exist_ok=True)

    def row(name: str, data: str, settings: dict | None = None, **options: object) -> dict:
        return rows.setdefault(name, trial(work, name, data, settings or {}, **options))

    if "usual" in given.parts:
        met["usual: no worse than MobileNetV2's 0.0148"] = row("usual-model", "usual")["log-loss"] <= 0.0148
    if "panel" in given.parts:
        panel = row("panel-model", "panel")
        met["panel: a log-loss of at most 0.10"] = panel["log-loss"] <= 0.1
        met["panel: at most 2% inconclusive"] = panel["inconclusive"] <= 0.02
    if "hard" in given.parts:
        earlier, ours = row("hard-050", "hard", RECIPE_OF_050), row("hard-model", "hard")
        met["hard: the recipe of 0.5.0 is above 0.08"] = earlier["log-loss"] > 0.08
        met["hard: half its log-loss"] = ours["log-loss"] <= earlier["log-loss"] / 2
    if "few" in given.parts:
        row("usual-model", "usual")
        start = {"labels": few_labels(work), "from_": work / "usual-model"}
        tuned, ours = (
            row("few-tuned", "hard", **start),
            row("few-clear", "hard", clear=store(work, "hard-clear"), **start),
        )
        met["few labels: half the log-loss of fine-tuning"] = ours["log-loss"] <= tuned["log-loss"] / 2
    if "unknown" in given.parts:
        known = {"projection.shapes": [shape for shape in SUBTLE_SHAPES if shape != UNKNOWN]}
        ours = row("unknown-clear", "hard", known, labels=few_labels(work, UNKNOWN), clear=store(work, "hard-clear"))
        met["an unknown kind: 70% found"] = ours[f"{UNKNOWN} found at 5%"] >= 0.7
    columns = list(next(iter(rows.values())))
    print_table(["model", *columns], [[name, *(f"{it[key]:.4g}" for key in columns)] for name, it in rows.items()])
    verdict(met)


if __name__ == "__main__":
    main()
