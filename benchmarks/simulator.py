"""How hard, how true and how fast the simulator is, and how well the zones cover its threats."""

import os
import time

os.environ["OMP_NUM_THREADS"] = "1"

import cv2
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rayscreen
from common import verdict
from rayscreen.lanes.body.geometry import PIXEL_MM, ZONES
from rayscreen.lanes.body.raadnet.inputs import slots
from rayscreen.lanes.body.simulator.scans import Simulation
from rayscreen.lanes.body.zones.crops import MARGIN, SIZE, Crops
from rayscreen.lanes.body.zones.views import TSA

SCANS = 1200


def brightness_statistics(crops: Crops) -> np.ndarray:
    """(17, features): nine statistics within the polygon in each view, summed up over the views in four ways."""
    rows = []
    for pixels, mask in zip(crops.pixels, crops.masks(np.arange(len(TSA.pairs)))):
        values = np.sort(pixels[mask > 0])
        ranks = (np.array([0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1]) * (len(values) - 1)).astype(int)
        rows.append([values.mean(), values.std(), *values[ranks]])
    views = np.array(rows)[slots("fast")]
    return np.column_stack([views.mean(1), views.std(1), views.min(1), views.max(1), np.eye(len(ZONES))])


def covered(crops: Crops, zone: int, view: int, box: list[float]) -> tuple[bool, bool, bool]:
    """Whether a sighting's centre is in its zone's polygon and in its crop, and its view in the authors' table."""
    if (zone, view) not in TSA.pairs:
        return False, False, False
    index = TSA.crop_of(zone, view)
    centre = np.reshape(box, (2, 2)).mean(axis=0) / 2 - crops.corners[index]
    in_polygon = cv2.pointPolygonTest(crops.polygons[index], centre.tolist(), False) >= 0
    return in_polygon, bool((np.abs(centre - MARGIN - SIZE / 2) < SIZE / 2).all()), index in slots("paper")


def main() -> None:
    cv2.setNumThreads(1)
    simulation, seconds = Simulation(seed=9002, people=SCANS // 4), 0.0
    features, labels, people, looks, errors, predictions = [], [], [], [], [], []
    for index in range(SCANS):
        start = time.process_time()
        scan = simulation.scan(index)
        seconds += (time.process_time() - start) / SCANS
        relative = scan.frames[:, ::4, ::4] / scan.frames.max(axis=(1, 2), keepdims=True)
        looks.append((np.median(relative, axis=(1, 2)).mean(), relative.mean(), (relative > 0.1).mean()))
        found = rayscreen.segment(scan.frames)
        if not found.usable:
            print(f"scan {index}: {found.reason}")
            continue
        crops, truth = found.crops(), scan.landmarks[:, :15]
        errors.append([np.linalg.norm((it - truth) * PIXEL_MM, axis=2).mean() for it in (found.detected, found.joints)])
        predictions += [covered(crops, zone, *seen) for zone, boxes in scan.boxes.items() for seen in boxes.items()]
        features.append(brightness_statistics(crops))
        labels.append(np.isin(ZONES, [threat.zone for threat in simulation.threats(index)]))
        people += [simulation.person(index)] * len(ZONES)

    x, y = np.concatenate(features), np.concatenate(labels)
    classifiers = {
        "boosted trees": HistGradientBoostingClassifier(learning_rate=0.04, max_iter=400, max_depth=5, random_state=0),
        "logistic regression": make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)),
    }
    losses = {
        name: log_loss(y, cross_val_predict(model, x, y, groups=people, cv=GroupKFold(5), method="predict_proba"))
        for name, model in classifiers.items()
    }
    print(f"{seconds:.2f} core-seconds a scan; {len(labels)} of {SCANS} usable; {y.mean():.1%} of zones positive")
    print("median, mean, share above 0.1:", np.mean(looks, axis=0).round(3))
    print("joint error in mm, detected and refined:", np.mean(errors, axis=0).round(1))
    print(
        f"of {len(predictions)} sightings, in polygon, in crop, in the authors' views:",
        np.mean(predictions, 0).round(3),
    )
    print("log-loss from brightness statistics:", {name: round(loss, 3) for name, loss in losses.items()})
    verdict({"at most 0.5 core-seconds": seconds <= 0.5, "brightness gives 0.27 or more": min(losses.values()) >= 0.27})


if __name__ == "__main__":
    main()
