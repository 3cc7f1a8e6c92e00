"""RaadNet's Table 1: each way to a pose, in mm by joint.

    python benchmarks/poses.py WORK [--scans FOLDER --keypoints CSV] [--pose HEATMAPS.onnx] [--seed 300]

By default it simulates the narrow scanner, which no shipped network has seen: 100 scans to adapt to, and 50 of other
people to measure on. With --scans, the scans that the table labels are measured on, and all others adapted to.
"""

import argparse
from pathlib import Path

import numpy as np

from common import print_table, train_here, verdict
from rayscreen.artifacts.runtime import Network
from rayscreen.lanes.body.frames import quartered
from rayscreen.lanes.body.geometry import JOINTS, to_mm
from rayscreen.lanes.body.pose import coco
from rayscreen.lanes.body.pose.evaluation import errors_mm, true_keypoints
from rayscreen.lanes.body.pose.selection import select
from rayscreen.lanes.body.pose.sources import PoseSource
from rayscreen.lanes.body.scans.discovery import find_data_set
from rayscreen.lanes.body.segmentation import Segmentation, Segmenter
from rayscreen.lanes.body.simulator.data_set import simulate_body

LIMBS = [
    f"{side}_{it}"
    for its in ("shoulder elbow wrist", "hip knee ankle")
    for side in ("right", "left")
    for it in its.split()
]
PAPER = {"channels": 128, "pretraining_epochs": 20, "schedule": {"epochs": 4}}  # an eighth of its width


def generic(source: PoseSource, found: Segmentation, whole_cells: bool) -> np.ndarray:
    """Each heatmap's highest point, whatever side it is on. The paper takes the highest cell's centre."""
    heatmaps = source.estimator().heatmaps(quartered(found.frames), found.scan.angles)[0]
    if coco.PART in source.parts:
        points = coco.limb_joints(Network(source.parts[coco.PART].graph), found.frames, confined=False)[..., :2]
    elif whole_cells:
        rows, columns = np.divmod(heatmaps.reshape(*heatmaps.shape[:2], -1).argmax(axis=2), heatmaps.shape[3])
        points = to_mm(np.stack([columns, rows], axis=-1) + 0.5, heatmaps.shape[:1:-1])
    else:
        points = select(heatmaps, confined=False)[0]
    return found.scan.to_pixels(points[found.scan.order, : len(JOINTS)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    for option in ("--scans", "--keypoints", "--pose"):
        parser.add_argument(option)
    parser.add_argument("--seed", type=int, default=300)
    given = parser.parse_args()
    work, pose = given.work, given.pose
    for name, count, seed in () if given.scans else (("adapt", 100, given.seed), ("test", 50, given.seed + 1)):
        if not (work / "scans" / name / "labels.csv").exists():
            simulate_body(str(work / "scans" / name), count, seed, style="narrow")
    truth = true_keypoints(given.keypoints or str(work / "scans" / "test"))
    scans, unlabelled = find_data_set(given.scans or str(work / "scans"))[0], work / "unlabelled"
    unlabelled.mkdir(parents=True, exist_ok=True)
    for scan in scans:
        if scan.id not in truth and not (link := unlabelled / Path(scan.url).name).exists():
            link.symlink_to(scan.url)
    errors, usable = {}, {}

    def measure(name: str, source: PoseSource, joints=lambda found: found.joints) -> None:
        segment, points, passed = Segmenter(source), {}, []
        for scan in (scan for scan in scans if scan.id in truth):
            points[scan.id] = joints(found := segment(scan.url, scan.id))
            passed.append(found.usable)
        errors[name] = np.nanmean(errors_mm(truth, points)[:, [JOINTS.index(it) for it in LIMBS]], axis=0)
        usable[name] = np.mean(passed)

    def vpose(name: str, preset: str, settings: dict, **options: str) -> PoseSource:
        model = train_here("vpose", unlabelled, work / name, preset, settings, **{"pose": pose} | options)
        return PoseSource.open(pose=options.get("pose", pose), vpose=model.url)

    plain = PoseSource.open("none", pose)
    measure("generic", plain, lambda found: generic(plain, found, whole_cells=True))
    measure("generic, within cells", plain, lambda found: generic(plain, found, whole_cells=False))
    measure("confined", plain)
    measure("RANSAC", PoseSource.open("ransac", pose))
    measure("VPose as shipped", PoseSource.open("vpose", pose))
    for preset, settings in (("paper", PAPER), ("fast", {})):
        for prior in ("simulator", "scans"):
            measure(f"VPose `{preset}`, {prior} prior", vpose(f"{preset}-{prior}", preset, settings | {"prior": prior}))
    if not pose:
        adapted = train_here("pose", unlabelled, work / "pose", "fast", {}).url
        measure("self-trained, confined", PoseSource.open("none", adapted))
        measure("self-trained, VPose `fast`", vpose("self-trained", "fast", {}, pose=adapted))

    header = [name[0].upper() + " " + name.split("_")[1] for name in LIMBS]
    rows = [[name, *(f"{mm:.1f}" for mm in (*it, it.mean())), f"{usable[name]:.0%}"] for name, it in errors.items()]
    print_table(["mm", *header, "mean", "usable"], rows)
    best = min(it.mean() for it in errors.values())
    verdict(
        {
            "the best removes 74% of the generic error": best <= 0.26 * errors["generic"].mean(),
            "the best is under 16 mm": best < 16,
        }
    )


if __name__ == "__main__":
    main()
