"""The carrier lane's report on pairs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rayscreen.artifacts.card import Card
from rayscreen.config import from_plain
from rayscreen.evaluation import report
from rayscreen.evaluation.report import Section
from rayscreen.evaluation.summary import figure
from rayscreen.lanes.carrier.association.scorer import PairPreprocessing
from rayscreen.lanes.carrier.metrics import ScoredPairs, hold_curve
from rayscreen.lanes.carrier.pairs import Pair

_MOST_CLASSES = 25
_RULES = {
    "containment": "Containment: the person whose box holds most of the object",
    "OHFD": "OHFD: an IoU of 0.5 with the person",
    "HiFD": "HiFD: anyone's hand on the object",
    "HCFD": "HCFD: this person's hand on the object",
}


def sections(
    card: Card, scored: ScoredPairs, detected: Sequence[Pair] | None, metrics: dict[str, Any]
) -> list[Section]:
    """Return the sections on the baselines, the classes, precision and recall, and the training curves."""

    def row(name: str, rates: dict[str, Any]) -> tuple[object, ...]:
        return (
            name,
            rates["pairs"],
            rates["held"],
            rates["errors"],
            *(figure(rates, key) for key in ("accuracy", "recall", "precision")),
        )

    header = ("Pairs", "Held", "Errors", "Accuracy", "Recall", "Precision")
    rules = [row(_RULES[name], rates) for name, rates in metrics["baselines"].items()]
    classes = [row(name, rates) for name, rates in list(metrics["classes"].items())[:_MOST_CLASSES]]
    chart, (curve, roc) = report.panels(2)
    for label, pairs in (("true boxes", scored.predictions()), ("detected pairs", detected)):
        if pairs is not None:
            curve.plot(*hold_curve(scored.photos, pairs), label=label)
    curve.set(title="Hold", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    curve.legend(frameon=False, loc="lower left")
    truth = scored.listed(photo.carried == 1 for photo in scored.photos)
    report.plot_roc(roc, truth, np.nan_to_num(scored.listed(scored.scores)), scored.threshold, "Pairs, on true boxes")
    missing = "" if "HiFD" in metrics["baselines"] else " HiFD and HCFD need people's keypoints: give --keypoints."
    association = from_plain(card.preprocessing, PairPreprocessing).association
    seen = "pixels and boxes" if association.sees_pixels else "boxes alone"
    return [
        Section(
            "Against the baselines",
            f"On the true boxes. A pair is carried from a score of {scored.threshold}.{missing}",
            table=[("Method", *header), row("This model", metrics), *rules],
        ),
        Section(
            "By class",
            "The commonest. The model is told only an object's group.",
            table=[("Object", *header), *classes],
        ),
        Section("Precision and recall", "A detected pair scores its firearm's score times its association.", chart),
        Section(
            "Training and validation curves",
            f"The {association.architecture} network, on {seen}.",
            report.training_curves(card.history[:1], "log_loss"),
        ),
    ]
