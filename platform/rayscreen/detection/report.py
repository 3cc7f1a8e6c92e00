"""The report sections that all detectors share."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rayscreen import boxes
from rayscreen.artifacts.card import Card
from rayscreen.detection.config import DetectorConfig
from rayscreen.detection.metrics import ScoredDetections
from rayscreen.detection.pictures import displayable
from rayscreen.detection.views import resized
from rayscreen.evaluation import report
from rayscreen.evaluation.report import Section
from rayscreen.evaluation.summary import decimal, percent, threshold_text
from rayscreen.io.images import read_picture
from rayscreen.io.storage import name

_COLUMNS, _SHOWN = 6, 12
_SIZES = {"small": "under 32 x 32 pixels", "medium": "up to 96 x 96", "large": "larger"}

Case = tuple[str, np.ndarray, str]  # an image's URL, a box and a caption


def sections(card: Card, scored: ScoredDetections, metrics: dict[str, Any]) -> list[Section]:
    """Return the sections on detection rates, object sizes, misses, false alarms and training curves."""
    settings = DetectorConfig.of(card)
    classes = [
        (label, stats["boxes"], decimal(stats["ap50"]), decimal(stats["ap"]), percent(stats["pd"]))
        for label, stats in metrics["classes"].items()
    ]
    sizes = [(_SIZES[size], stats["threats"], percent(stats["pd"])) for size, stats in metrics["sizes"].items()]
    return [
        Section(
            "Detection and false alarms",
            f"{threshold_text(card, scored.threshold)} A threat is found when a box of an alarming class "
            f"({', '.join(scored.alarm_classes)}) overlaps it by an IoU of 0.5.",
            _curves(scored),
            [("Class", "Boxes", "AP50", "AP", "Found"), *classes],
        ),
        Section("By size", table=[("Box area", "Threats", "Found"), *sizes]),
        _gallery("Misses", _misses(scored), "those that scored lowest"),
        _gallery("False alarms", _false_alarms(scored), "those that scored highest"),
        Section(
            "Training and validation curves",
            f"The {settings.architecture} network on {settings.backbone}. "
            "Training crops are augmented; validation is on whole images, with the averaged weights.",
            report.training_curves(card.history[-1:], "loss"),
        ),
    ]


def _curves(scored: ScoredDetections) -> Figure:
    figure, (precision, operating) = report.panels(2)
    values = scored.precision.values[0]
    present = np.flatnonzero(np.isfinite(values[0]))
    lines = [precision.plot(np.linspace(0, 1, 101), values[:, kind])[0] for kind in present]
    precision.legend(lines[:12], [scored.names[kind] for kind in present[:12]], frameon=False, loc="lower left")
    precision.set(title="At IoU 0.5", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))

    counted = scored.clear if scored.clear.any() else ~scored.clear
    false = np.concatenate(
        [match.alarms.scores[match.false] for match, wanted in zip(scored.matched, counted) if wanted]
    )
    levels = np.unique(np.concatenate([false, scored.threat_scores[scored.threat_scores > 0], [1]]))
    for at, style, label in ((levels, "-", None), (np.array([scored.threshold]), "o", "the threshold")):
        found = _reaching(scored.threat_scores, at) / max(len(scored.threat_scores), 1)
        operating.plot(_reaching(false, at) / counted.sum(), found, style, label=label)
    kind = "threat-free image" if scored.clear.any() else "image"
    operating.set_xscale("symlog", linthresh=0.1)
    operating.set(title="All classes", xlabel=f"false alarms per {kind}", ylabel="threats found", ylim=(0, 1.02))
    operating.set_xlim(-0.005, None)
    operating.xaxis.set_major_formatter("{x:g}")
    operating.legend(frameon=False, loc="lower right")
    return figure


def _reaching(scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return how many scores are at or above each level."""
    return len(scores) - np.searchsorted(np.sort(scores), levels)


def _misses(scored: ScoredDetections) -> list[Case]:
    cases = [
        (score, (image.url, image.xyxy[box], f"{image.labels[box]} {score:.2f}"))
        for image, match in zip(scored.images, scored.matched)
        for box, score in zip(match.threats, match.found_at)
        if score < scored.threshold and image.height
    ]
    return [case for _, case in sorted(cases, key=lambda pair: pair[0])]


def _false_alarms(scored: ScoredDetections) -> list[Case]:
    cases = [
        (score, (image.url, box, f"{scored.names[kind]} {score:.2f}"))
        for image, match in zip(scored.images, scored.matched)
        for false in [match.alarms[match.false & (match.alarms.scores >= scored.threshold)]]
        for box, score, kind in zip(false.xyxy, false.scores, false.classes)
    ]
    return [case for _, case in sorted(cases, key=lambda pair: -pair[0])]


def _gallery(title: str, cases: list[Case], which: str) -> Section:
    if not cases:
        return Section(title, "There are none.")
    shown = cases[:_SHOWN]
    rows = -(-len(shown) // _COLUMNS)
    figure = Figure((9.5, 1.9 * rows), layout="constrained")
    for index, (url, box, caption) in enumerate(shown, start=1):
        pixels = displayable(read_picture(url).pixels)
        window = boxes.around(boxes.centres(box), np.full(2, 1.5 * boxes.sides(box).max() + 16))
        left, top, right, bottom = boxes.clip(window, *pixels.shape[:2]).round().astype(int)
        part, zoom = pixels[top:bottom, left:right], min(256 / max(right - left, bottom - top), 1)
        panel = figure.add_subplot(rows, _COLUMNS, index)
        size = max(round(part.shape[1] * zoom), 1), max(round(part.shape[0] * zoom), 1)
        panel.imshow(resized(part, size), extent=(left, right, bottom, top))
        panel.plot(box[[0, 2, 2, 0, 0]], box[[1, 1, 3, 3, 1]], color="#e0002a", linewidth=1.2)
        panel.set_title(f"{caption:.26}\n{name(url)[-26:].encode(errors='replace').decode()}", size=7)
        panel.axis("off")
    return Section(title, f"{len(shown)} of {len(cases)}: {which}.", figure)
