"""RaadNet's Table 2, on people that it never saw, at the width that does best in the time.

    python benchmarks/ablations.py WORK TRAIN TEST [--model MODEL] [--seconds 270] [--widths 4 8 16 32]

TRAIN and TEST are folders of labelled scans. Each network has the paper's head, loss and schedule, and trains on two
folds of TRAIN for the same seconds of one core. Its stem's features are cached, without augmentation, which buys it
more steps. MODEL, trained on TRAIN, is set beside them.
"""

import argparse
import json
import os
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rayscreen.training.task import Dataset, StepOutput

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import torch
from torch import nn

from common import print_table, trials, verdict
from rayscreen import evaluate
from rayscreen.artifacts.export import export
from rayscreen.artifacts.runtime import Network
from rayscreen.evaluation.calibration import fit_calibration
from rayscreen.evaluation.folds import assign_folds, link
from rayscreen.evaluation.metrics import calibrated
from rayscreen.lanes.body.frames import quartered
from rayscreen.lanes.body.geometry import project
from rayscreen.lanes.body.labels import read_labels
from rayscreen.lanes.body.metrics import ScoredZones
from rayscreen.lanes.body.raadnet import features
from rayscreen.lanes.body.raadnet.config import PRESETS
from rayscreen.lanes.body.raadnet.heads import PaperHead
from rayscreen.lanes.body.raadnet.stem import Stem
from rayscreen.lanes.body.raadnet.task import FastTask, HeadLosses
from rayscreen.lanes.body.scans.discovery import find_data_set
from rayscreen.lanes.body.segmentation import segment
from rayscreen.lanes.body.zones.crops import SIZE, cut
from rayscreen.lanes.body.zones.polygons import zone_polygons
from rayscreen.training.loading import Records
from rayscreen.training.trainer import Fit

PAPER = PRESETS["paper"]
ROWS = {  # the zones that it is shown, and what is withheld
    "fixed zones": ("fixed", ()),
    "unrefined pose": ("unrefined", ()),
    "no mask": ("ransac", ("masks", "rcv")),
    "mask": ("ransac", ("rcv",)),
    "mask and region vector": ("ransac", ()),
}
WHOLE, CALIBRATING = "mask and region vector", 150


def write_features(work: Path, scans: list, share: slice) -> None:
    """Every scan is cut three ways, usable or not. Fixed zones are those of the mean pose."""
    graph = export(
        Stem.pretrained(PAPER.backbone), [(np.zeros((1, 2, SIZE, SIZE), np.uint8),)], {"pixels": (1,)}, ["features"]
    ).graph
    stem, first = Network(graph), [segment(scan.url) for scan in scans[:30]]
    mean = np.mean([it.pose.skeleton_mm for it in first], axis=0)
    average = replace(first[0].pose, skeleton_mm=mean, refined_mm=project(mean, len(first[0].frames)))
    fixed = zone_polygons(average, np.mean([quartered(it.frames) for it in first], axis=0).astype(np.uint8))
    for scan in scans[share]:
        found = segment(scan.url)
        poses = {"ransac": found.pose, "unrefined": replace(found.pose, refined_mm=found.pose.detected_mm)}
        cuts = {name: zone_polygons(pose, quartered(found.frames)) for name, pose in poses.items()}
        for name, polygons in (cuts | {"fixed": fixed}).items():
            (work / name).mkdir(exist_ok=True)
            features.records_of(stem, cut(found.frames, polygons, found.scan.angles, "up"), "paper").tofile(
                work / name / scan.id
            )


class PaperLosses(HeadLosses):
    def forward(self, batch):
        return StepOutput(super().forward(batch).losses | {"l2": self.head.penalty()}, {})


@dataclass
class Ablated(FastTask):
    withheld: tuple[str, ...] = ()
    samples: int = 0
    validated: np.ndarray | None = None

    def untrained(self) -> nn.Module:
        return PaperLosses(PaperHead(self.config.width))

    def training_data(self, rng):
        return Dataset(np.resize(rng.permutation(super().training_data(rng).keys), self.samples), self.load)

    def validation_data(self):
        return Dataset(self.validated, self.load)

    def measure(self, predictions):
        return {}

    def read(self, scans, zones):
        batch = Records(self.feature_files, features.record("paper")).read(zip(scans, zones))
        return batch | {name: torch.full_like(batch[name], 255 * (name == "masks")) for name in self.withheld}

    def augment(self, batch):
        return batch


def train(given, scans: list, labels: np.ndarray, people: list, tested: np.ndarray, row: str, width: int, fold: int):
    fold_of = np.full(len(scans), -1)
    fold_of[~tested] = assign_folds(labels[~tested], link([it for it, out in zip(people, tested) if not out]), 3, 0)
    calibrating = np.flatnonzero(fold_of == fold)[:CALIBRATING]
    validated = (17 * np.concatenate([calibrating, np.flatnonzero(tested)])[:, None] + np.arange(17)).ravel()
    files = [str(given.work / ROWS[row][0] / scan.id) for scan in scans]
    task = partial(Ablated, replace(PAPER, width=width), labels, tested | (fold_of == fold), files, ROWS[row][1])

    def fit(name: str, samples: int, rows: np.ndarray) -> tuple[Fit, float]:
        done = Fit(task(samples, rows), replace(PAPER.schedule, epochs=1), str(given.work / given.trial / name))
        started = time.process_time()
        done()
        return done, time.process_time() - started

    fit("warming", 64, validated[:1])
    samples = round(given.seconds * 512 / fit("timing", 512, validated[:1])[1])
    logits = fit("fit", samples, validated)[0].outcome().predictions.reshape(-1, 17)
    probabilities = calibrated(logits, fit_calibration(labels[calibrating].ravel(), logits[: len(calibrating)].ravel()))
    validation = measured(labels[calibrating], probabilities[: len(calibrating)])["log_loss"]
    return {"samples": samples, "validation": validation, "test": probabilities[len(calibrating) :].tolist()}


def measured(labels: np.ndarray, probabilities) -> dict:
    return ScoredZones(labels > 0, np.array(probabilities), np.ones(len(labels), bool), 0.5).metrics()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("work", "train", "test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--model")
    parser.add_argument("--seconds", type=float, default=270)
    parser.add_argument("--widths", type=int, nargs="+", default=[4, 8, 16, 32])
    parser.add_argument("--trial", help=argparse.SUPPRESS)
    given = parser.parse_args()
    sets = [
        (sorted(find_data_set(str(it))[0], key=lambda scan: scan.id), read_labels(str(it / "labels.csv")))
        for it in (given.train, given.test)
    ]
    listed = [
        (scan, table, side) for side, (scans, table) in enumerate(sets) for scan in scans if scan.id in table.values
    ]
    scans, tested = [scan for scan, *_ in listed], np.array([side > 0 for *_, side in listed])
    labels = np.array([table.values[scan.id] for scan, table, _ in listed])
    if given.trial:
        row, number, fold = given.trial.split("-")
        if row == "features":
            print(json.dumps(write_features(given.work, scans, slice(int(fold), None, int(number))) or {}))
        else:
            people = [table.people.get(scan.id, scan.id) for scan, table, _ in listed]
            print(json.dumps(train(given, scans, labels, people, tested, row, int(number), int(fold))))
        return

    trials(given.work, [f"features-{os.cpu_count()}-{at}" for at in range(os.cpu_count())])
    widths = dict(zip(given.widths, trials(given.work, [f"{WHOLE}-{width}-0" for width in given.widths]).values()))
    print_table(
        ["width", "samples", "validation log-loss"],
        [[width, it["samples"], f"{it['validation']:.4f}"] for width, it in widths.items()],
    )
    best = min(widths, key=lambda width: widths[width]["validation"])
    done = list(
        trials(given.work, [f"{row}-{best}-0" for row in ROWS] + [f"{WHOLE}-{best}-{fold}" for fold in (1, 2)]).values()
    )
    results = {row: measured(labels[tested], it["test"]) for row, it in zip(ROWS, done)}
    results["ensemble"] = measured(labels[tested], np.mean([it["test"] for it in done[-3:]], axis=0))
    if given.model:
        results["MODEL"] = evaluate(given.model, str(given.test), threshold=0.5).metrics
    print_table(
        [f"width {best}", "log-loss", "F1 at 0.5"],
        [[row, f"{it['log_loss']:.4f}", f"{it['f1']:.3f}"] for row, it in results.items()],
    )
    if given.model:
        ours, theirs = results["MODEL"]["log_loss"], results["ensemble"]["log_loss"]
        verdict(
            {
                "MODEL's log-loss is at most 0.028": ours <= 0.028,
                "and at most half the paper's design's": ours <= theirs / 2,
            }
        )


if __name__ == "__main__":
    main()
