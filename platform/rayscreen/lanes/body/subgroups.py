"""Results for parts of a data set: by any column of the labels and by the size of threats, with their intervals."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rayscreen import boxes
from rayscreen.errors import InputError
from rayscreen.evaluation.intervals import mean_interval
from rayscreen.evaluation.judged import Rate, found_by_size, rates_with_intervals
from rayscreen.evaluation.metrics import log_losses
from rayscreen.io import storage
from rayscreen.lanes.body.geometry import PIXEL_MM, ZONES
from rayscreen.lanes.body.metrics import ScoredZones
from rayscreen.lanes.body.simulator.scans import read_truth

SIZES_CM2 = {"small": (0, 125), "medium": (125, 225), "large": (225, math.inf)}


def with_intervals(scored: ScoredZones, people: np.ndarray) -> dict[str, Any]:
    """Return the metrics with their 95% confidence intervals and counts. `people` holds each scan's person number."""
    metrics, judged = scored.metrics(), scored.judged([], people)
    alarms, by_zone = scored.levels >= scored.threshold, np.broadcast_to(people[:, None], scored.labels.shape)

    def rates(zones: slice | int, prefix: str = "") -> dict[str, Rate]:
        threats, screened = scored.labels[:, zones].T, scored.screened
        kinds = {"pd": (threats & screened).T, "pfa": (~threats & screened).T}
        return {prefix + key: Rate(alarms[:, zones][among], by_zone[:, zones][among]) for key, among in kinds.items()}

    metrics |= rates_with_intervals(pd=judged.pd(), pfa=judged.pfa(), **rates(slice(None), "zone_"))
    metrics["intervals"]["log_loss"] = mean_interval(log_losses(scored.labels, scored.probabilities).mean(1), people)
    metrics["zones"] = [zone | rates_with_intervals(**rates(at)) for at, zone in enumerate(metrics["zones"])]
    return metrics


def of_subgroup(scored: ScoredZones, people: np.ndarray, mine: np.ndarray) -> dict[str, Any]:
    """Return the metrics of the masked scans, without those of single zones."""
    columns = {name: getattr(scored, name)[mine] for name in ("labels", "probabilities", "screened")}
    metrics = with_intervals(replace(scored, **columns), people[mine])
    return {key: metric for key, metric in metrics.items() if key != "zones"} | {"people": len(set(people[mine]))}


def threat_areas_cm2(scan_url: str) -> np.ndarray:
    """Return the area of each zone's threat box, in the view where it is largest.

    The area is NaN for a zone with no threat, and for all zones if the ground truth cannot be read.
    """
    areas = np.full(len(ZONES), np.nan)
    try:
        for threat in read_truth(scan_url)["threats"]:
            pixels = boxes.area(np.reshape(list(threat["boxes"].values()), (-1, 4))).max(initial=0)
            areas[ZONES.index(threat["zone"])] = pixels * np.prod(PIXEL_MM) / 100
    except InputError, ValueError, KeyError, TypeError:
        areas[:] = np.nan
    return areas


def by_size(scored: ScoredZones, simulated: Sequence[str | None], people: np.ndarray) -> dict[str, dict[str, Any]]:
    """Return the detection rate for each class of size, or an empty dict if no threat's size is known.

    `simulated` holds the URL of each simulated scan, and None for each other scan.
    """
    areas, urls = np.full(scored.labels.shape, np.nan), list(filter(None, simulated))
    if urls:
        areas[[bool(url) for url in simulated]] = storage.each(threat_areas_cm2, urls, urls[0])
    known = scored.labels & scored.screened[:, None] & np.isfinite(areas)
    found = Rate(scored.levels[known] >= scored.threshold, people[np.nonzero(known)[0]])
    return found_by_size(found, areas[known], SIZES_CM2) if known.any() else {}
