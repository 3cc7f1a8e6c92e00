"""The body lane's report."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from matplotlib import cm, colors, patches, ticker
from matplotlib.figure import Figure

from rayscreen.artifacts.card import Card
from rayscreen.config import from_plain
from rayscreen.evaluation import report
from rayscreen.evaluation.report import Section
from rayscreen.evaluation.summary import figure, threshold_text
from rayscreen.lanes.body import avatar
from rayscreen.lanes.body.metrics import ScoredZones, log_loss_figure
from rayscreen.lanes.body.raadnet.config import RaadNetConfig
from rayscreen.lanes.body.subgroups import SIZES_CM2

_BY_COLUMN: dict[str, Callable[[Any], object]] = {
    **{name.capitalize(): itemgetter(name) for name in ("people", "scans", "inconclusive")},
    "Threat-free stopped": partial(figure, key="pfa"),
    "With threats stopped": partial(figure, key="pd"),
    "Log-loss": log_loss_figure,
}


def sections(card: Card, scored: ScoredZones, metrics: dict[str, Any]) -> list[Section]:
    """Return the sections of a body model's evaluation report."""
    labels, scores = scored.labels[scored.screened], scored.probabilities[scored.screened]
    roc, (passengers, zones) = report.panels(2)
    levels = scored.levels[scored.screened]
    report.plot_roc(passengers, labels.any(axis=1), levels.max(axis=1), scored.threshold, "Passengers")
    report.plot_roc(zones, labels.ravel(), levels.ravel(), scored.threshold, "Zones")
    by_zone = [(f"{z['zone']} {z['name']}", z["threats"], figure(z, "pd"), figure(z, "pfa")) for z in metrics["zones"]]
    people, architecture = card.data["people"], from_plain(card.config, RaadNetConfig).architecture
    guessed = "in folds grouped by body measurements" if card.data["grouped_by_build"] else None
    folds = f"in folds that keep {people} people apart" if people else guessed or "in folds that may share people"
    return [
        Section(
            "Detection and false alarms by zone",
            f"{threshold_text(card, scored.threshold)} The figure faces you, so its right is on your left.",
            _avatars(metrics["zones"]),
            [("Zone", "Threats", "Detection rate", "False-alarm rate"), *by_zone],
        ),
        *([_by_size(metrics["sizes"])] if metrics["sizes"] else []),
        *(report.by_column(name, groups, _BY_COLUMN) for name, groups in metrics["groups"].items()),
        Section("ROC", "A passenger's score is that of their highest zone.", roc),
        Section("Calibration", "Zones, in ten bins.", report.reliability(labels.ravel(), scores.ravel())),
        Section(
            "Training and validation curves",
            f"The {architecture} network on {card.data['scans']} scans, {folds}. "
            "Both curves are before calibration, and training batches hold extra threats. After calibration the "
            f"out-of-fold log-loss is {card.metrics['log_loss']:.4f}.",
            report.training_curves(card.history, "log_loss"),
        ),
    ]


def _by_size(sizes: dict[str, dict[str, Any]]) -> Section:
    rows = [(f"{SIZES_CM2[name][0]} and up", size["threats"], figure(size, "pd")) for name, size in sizes.items()]
    text = "Simulated threats, by their box in the view that shows most of them. A row ends where the next begins."
    return Section("By size", text, table=[("Box area, cm²", "Threats", "Found"), *rows])


def _avatars(zones: Sequence[dict[str, Any]]) -> Figure:
    chart, axes = report.panels(2, height=6)
    worst = max(0.05, *(zone["pfa"] or 0 for zone in zones))
    for panel, key, title, scale in (
        (axes[0], "pd", "Detection rate", cm.ScalarMappable(colors.Normalize(0, 1), "RdYlBu")),
        (axes[1], "pfa", "False-alarm rate", cm.ScalarMappable(colors.Normalize(0, worst), "RdYlBu_r")),
    ):
        panel.add_patch(patches.Circle(*avatar.HEAD, color="#d5d9e0"))
        for zone in zones:
            outline, share = avatar.OUTLINES[zone["zone"]], zone[key]
            colour = colors.to_rgba("#d5d9e0") if share is None else scale.to_rgba(share, alpha=0.6)
            panel.add_patch(patches.Polygon(outline, facecolor=colour, edgecolor="white", linewidth=1.5))
            value = "n/a" if share is None else f"{100 * share:.{0 if key == 'pd' else 1}f}%"
            x, y = outline.mean(axis=0)
            name = "back" if zone["name"] == "back" else ""
            panel.text(x, y, f"{zone['zone']} {name}".strip() + f"\n{value}", ha="center", va="center", size=7)
        panel.set(title=title, xlim=(-65, 65), ylim=(-2, 195), aspect="equal")
        panel.axis("off")
        chart.colorbar(scale, ax=panel, shrink=0.5, alpha=0.6, format=ticker.PercentFormatter(1))
    return chart
