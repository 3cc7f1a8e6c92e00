"""Which way of using clear bags finds the most threats at the checkpoint, at equal false alarms?

    python benchmarks/adaptation.py WORK [--sixray FOLDER]

Every variant trains on the same number of crops. The simulator's checkpoint bags hold true threats, and its runs have
the light detector. SIXray's hold none, so threats are projected into them; only its training folders are used, a fifth
of them held out.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from common import LIGHT, print_table, rayscreen, train_here, trials, verdict
from rayscreen import load
from rayscreen.detection.data.sets import labelled_images
from rayscreen.detection.evaluation import measure
from rayscreen.engine.local import LOCAL
from rayscreen.evaluation.calibration import threshold_for
from rayscreen.lanes.baggage.config import PRESETS

VARIANTS = {
    "baseline": {"method": "baseline", "projection": False},
    "naive": {"method": "naive", "projection": False},
    "instance_image": {"method": "instance_image", "projection": False},
    "projection": {"method": "naive", "projection": True},
}
SEEDS = (0, 1, 2)
BAGS, CROPS, LIGHT_CROPS, EPOCHS, FALSE_ALARMS = 300, 9000, 4000, 2, 0.1


def settings(variant: str, seed: int, images: float) -> dict:
    return VARIANTS[variant] | {
        "schedule": {"epochs": EPOCHS, "batch_size": 12, "seed": seed},
        "augmentation": {"crops_per_image": round(CROPS / EPOCHS / images)},
        "false_alarm_rate": FALSE_ALARMS,
        "int8": False,
    }


def on_simulator(work: Path, variant: str, seed: int) -> dict:
    """The paper's own measure is `pooled_ap50`: staged bags with threats, together with clear checkpoint bags."""
    bags, changes = work / f"bags{seed}", LIGHT | VARIANTS[variant] | {"clear_validation_share": 0.05}
    changes |= {"schedule.epochs": EPOCHS, "schedule.seed": seed, "augmentation.most_crops": LIGHT_CROPS // EPOCHS}
    model = train_here("baggage", bags, work / f"simulator-{variant}-{seed}", "fast", changes)
    screener = load(model.url)
    scored = measure(screener, labelled_images(str(bags)), LOCAL).scored
    threshold = threshold_for(scored.image_scores[scored.clear], FALSE_ALARMS)
    metrics = replace(scored, threshold=threshold).metrics()
    staged = labelled_images(str(work / "staged/train"), [str(work / "staged/clear_train")])
    return {
        "pooled_ap50": measure(screener, staged, LOCAL).scored.precision.ap50,
        "checkpoint_ap50": metrics["ap50"],
        "checkpoint": metrics["pd"],
        "discriminator": model.card.history[0][-1].get("train_image_accuracy"),
    }


def on_sixray(work: Path, variant: str, sixray: Path) -> dict:
    changes = settings(variant, 0, 0.8 * len(list(sixray.glob("train/*.xml")))) | {"validation_share": 0.2}
    clear = str(sixray / "clear_train")
    card = train_here("baggage", sixray / "train", work / f"sixray-{variant}-0", "fast", changes, clear=clear).card
    audit = card.metrics["audit"]
    return {
        "staged_ap50": card.metrics["ap50"],
        "staged": audit["staged"],
        "projected_into_staged": audit["projected_into_staged"],
        "checkpoint": audit["projected_into_checkpoint"],
        "discriminator": card.history[0][-1].get("train_image_accuracy"),
    }


def cell(values: list) -> str:
    if values[0] is None:
        return ""
    spread = f" ({min(values):.2f} to {max(values):.2f})" if len(values) > 1 else ""
    return f"{np.mean(values):.2f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sixray", type=Path)
    parser.add_argument("--trial", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.trial:
        data, variant, seed = given.trial.split("-")
        simulated = data == "simulator"
        print(
            json.dumps(
                on_simulator(given.work, variant, int(seed))
                if simulated
                else on_sixray(given.work, variant, given.sixray)
            )
        )
        return
    for seed in SEEDS:
        if not (given.work / f"bags{seed}").exists():
            rayscreen("simulate", "baggage", given.work / f"bags{seed}", "--count", BAGS, "--seed", 100 + seed)
    if not (given.work / "staged").exists():
        rayscreen("simulate", "baggage", given.work / "staged", "--count", BAGS // 3, "--seed", 99)
    seeds = ({"sixray": (0,)} if given.sixray else {}) | {"simulator": SEEDS}
    results = trials(given.work, [f"{data}-{it}-{seed}" for data in seeds for seed in seeds[data] for it in VARIANTS])
    fast, targets = PRESETS["fast"], {}
    default = next(
        name for name, it in VARIANTS.items() if it == {"method": fast.method, "projection": fast.projection}
    )
    for data in seeds:
        runs = {variant: [results[f"{data}-{variant}-{seed}"] for seed in seeds[data]] for variant in VARIANTS}
        keys = list(runs["baseline"][0])
        print_table(
            [data, *keys], [[name, *(cell([it[key] for it in own]) for key in keys)] for name, own in runs.items()]
        )
        misses = {name: 1 - np.mean([it["checkpoint"] for it in own]) for name, own in runs.items()}
        targets[f"{data}: the default, {default}, misses fewest"] = misses[default] == min(misses.values())
        targets[f"{data}: the paper's method beats naive negatives"] = misses["instance_image"] < misses["naive"]
        share = misses[default] / misses["baseline"]
        targets[f"{data}: it has at most half the baseline's misses ({share:.2f})"] = share <= 0.5
    verdict(targets)


if __name__ == "__main__":
    main()
