"""The report sections that all detectors share."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rayscreen.artifacts.card import Card
from rayscreen.detection.config import DetectorConfig
from rayscreen.detection.scoring import ScoredDetections
from rayscreen.evaluation import report
from rayscreen.evaluation.report import Section
from rayscreen.evaluation.summary import decimal, figure, threshold_text

_SIZES = {"small": "under 32 x 32 pixels", "medium": "up to 96 x 96", "large": "larger"}
_BY_COLUMN: dict[str, Callable[[Any], object]] = {
    "Items": itemgetter("items"),
    "Inconclusive": itemgetter("inconclusive"),
    "Threats found": partial(figure, key="pd"),
    "Threat-free stopped": partial(figure, key="clear_stopped"),
}


def sections(card: Card, scored: ScoredDetections, metrics: dict[str, Any]) -> list[Section]:
    """Return the sections on detection rates, object sizes, the user's own columns and training curves."""
    settings = DetectorConfig.of(card)
    classes = [
        (label, stats["boxes"], decimal(stats["ap50"]), decimal(stats["ap"]), figure(stats, "pd"))
        for label, stats in metrics["classes"].items()
    ]
    sizes = [(_SIZES[size], stats["threats"], figure(stats, "pd")) for size, stats in metrics["sizes"].items()]
    return [
        Section(
            "Detection and false alarms",
            f"{threshold_text(card, scored.threshold)} A threat is found when a box of an alarming class "
            f"({', '.join(scored.alarm_classes)}) overlaps it by an IoU of 0.5.",
            _curves(scored),
            [("Class", "Boxes", "AP50", "AP", "Found"), *classes],
        ),
        Section("By size", table=[("Box area", "Threats", "Found"), *sizes]),
        *(report.by_column(name, groups, _BY_COLUMN) for name, groups in metrics["groups"].items()),
        Section(
            "Training and validation curves",
            f"The {settings.architecture} network on {settings.backbone}. "
            "Training crops are augmented; validation is on whole images, with the averaged weights.",
            report.training_curves(card.history[-1:], "loss"),
        ),
    ]


def _curves(scored: ScoredDetections) -> Figure:
    threat_scores = scored.judged.threats.scores
    chart, (precision, operating) = report.panels(2)
    values = scored.precision.values[0]
    present = np.flatnonzero(np.isfinite(values[0]))
    lines = [precision.plot(np.linspace(0, 1, 101), values[:, kind])[0] for kind in present]
    precision.legend(lines[:12], [scored.names[kind] for kind in present[:12]], frameon=False, loc="lower left")
    precision.set(title="At IoU 0.5", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))

    counted = scored.clear if scored.clear.any() else ~scored.clear
    false = np.concatenate(
        [match.alarms.scores[match.false] for match, wanted in zip(scored.matched, counted) if wanted]
    )
    levels = np.unique(np.concatenate([false, threat_scores[threat_scores > 0], [1]]))
    for at, style, label in ((levels, "-", None), (np.array([scored.threshold]), "o", "the threshold")):
        found = _reaching(threat_scores, at) / max(len(threat_scores), 1)
        operating.plot(_reaching(false, at) / counted.sum(), found, style, label=label)
    kind = "threat-free image" if scored.clear.any() else "image"
    operating.set_xscale("symlog", linthresh=0.1)
    operating.set(title="All classes", xlabel=f"false alarms per {kind}", ylabel="threats found", ylim=(0, 1.02))
    operating.set_xlim(-0.005, None)
    operating.xaxis.set_major_formatter("{x:g}")
    operating.legend(frameon=False, loc="lower right")
    return chart


def _reaching(scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return how many scores are at or above each level."""
    return len(scores) - np.searchsorted(np.sort(scores), levels)
