"""Figures in words, the same on a terminal and in a report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rayscreen.artifacts.card import Card


@dataclass(frozen=True)
class Summary:
    """Formatted headline figures by name, with the caveats that go with them."""

    headlines: dict[str, str]
    notices: list[str] = field(default_factory=list)  # what a reader must know before believing them


def percent(share: float | None) -> str:
    """Format a share as a percentage, or None as "n/a"."""
    return "n/a" if share is None else f"{share:.1%}"


def decimal(value: float | None, places: int = 3) -> str:
    """Format a number with that many decimal places, or None as "n/a"."""
    return "n/a" if value is None else f"{value:.{places}f}"


def figure(metrics: dict[str, Any], key: str, shown: Callable[[float | None], str] = percent) -> str:
    """Return one metric as text, with the number of its trials and its confidence interval where it has them."""
    interval, count = metrics.get("intervals", {}).get(key), metrics.get("counts", {}).get(key)
    text = shown(metrics[key]) + ("" if count is None else f" of {count}")
    return text + (f" ({' to '.join(map(shown, interval))})" if interval else "")


def provenance(card: Card, metrics: dict[str, Any], things: str) -> list[str]:
    """Return notices about simulated data, and about evaluation data that the model was trained on.

    `things` names what was measured, such as "scans". `metrics` counts them under that key, and the simulated ones
    under `simulated_<things>`.
    """
    notices = [f"This model was trained on simulated {things} only."] if card.simulated else []
    if simulated := metrics[f"simulated_{things}"]:
        notices.append(
            f"{simulated} of these {metrics[things]} {things} are simulated. "
            f"Figures on simulated {things} do not show how well real threats are found."
        )
    if seen := metrics["seen_in_training"]:
        notices.append(f"{seen} of these {things} were in the training data, which flatters the model.")
    if card.data.get("unlabelled_images") and "calibration" not in card.metrics:
        notices.append("This model was adapted to a site with no labels, and its threshold was not validated there.")
    return notices


def thresholds_text(thresholds: dict[str, float]) -> str:
    """Return thresholds by class as one line."""
    return ", ".join(f"{name} {threshold:.4g}" for name, threshold in thresholds.items())


def threshold_text(card: Card, threshold: float) -> str:
    """Return the sentence that gives a report's threshold and how it was chosen."""
    text = f"Every rate in this report is at the threshold {threshold:.4g}"
    stored = card.operating_point
    if stored and stored.class_thresholds:
        text += f" (by class, {thresholds_text(stored.class_thresholds)})"
    return f"{text}: {stored.rule}." if stored and stored.threshold == threshold else f"{text}, as requested."
