"""The body lane's report."""

from collections.abc import Sequence
from typing import Any

from matplotlib import cm, colors, patches
from matplotlib.figure import Figure

from rayscreen.body import avatar
from rayscreen.body.metrics import Scored
from rayscreen.evaluation import report
from rayscreen.evaluation.report import Section, percent
from rayscreen.models.folder import Card


def render(card: Card, scored: Scored, metrics: dict[str, Any], omissions: Sequence[str]) -> str:
    labels, scores = scored.labels[scored.screened], scored.probabilities[scored.screened]
    roc, (passengers, zones) = report.panels(2)
    report.plot_roc(passengers, labels.any(axis=1), scores.max(axis=1), scored.threshold, "Passengers")
    report.plot_roc(zones, labels.ravel(), scores.ravel(), scored.threshold, "Zones")
    headlines = {
        "Log-loss": f"{metrics['log_loss']:.4f}",
        "Log-loss of a constant": f"{metrics['constant_log_loss']:.4f}",
        "Passengers with threats stopped": percent(metrics["pd"]),
        "Threat-free passengers stopped": percent(metrics["pfa"]),
        "Zone F1": percent(metrics["f1"]),
        "Threat zones found": percent(metrics["zone_pd"]),
        "Clear zones alarmed": percent(metrics["zone_pfa"]),
        "Inconclusive scans": f"{metrics['inconclusive']} of {metrics['scans']}",
    }
    by_zone = [
        (f"{z['zone']} {z['name']}", z["threats"], percent(z["pd"]), percent(z["pfa"])) for z in metrics["zones"]
    ]
    people = card.data["people"]
    folds = f"in folds that keep {people} people apart" if people else "in folds that may share people"
    sections = [
        Section(
            "Detection and false alarms by zone",
            f"{_threshold_text(card, scored.threshold)} The figure faces you, so its right is on your left.",
            _avatars(metrics["zones"]),
            [("Zone", "Threats", "Detection rate", "False-alarm rate"), *by_zone],
        ),
        Section("ROC", "A passenger's score is that of their highest zone.", roc),
        Section("Calibration", "Zones, in ten bins.", report.reliability(labels.ravel(), scores.ravel())),
        Section(
            "Training and validation curves",
            f"The {card.config['architecture']} network on {card.data['scans']} scans, {folds}. "
            "Both curves are before calibration, and training batches hold extra threats. After calibration the "
            f"out-of-fold log-loss is {card.metrics['log_loss']:.4f}.",
            report.training_curves(card.history, "log_loss"),
        ),
    ]
    if omissions:
        text = "Inconclusive scans enter the log-loss with the training prior for every zone, and enter no rate."
        sections.append(Section("Inconclusive or left out", text, items=omissions))
    return report.page(f"Body screening with {card.id}", _notices(card, metrics), headlines, sections)


def _threshold_text(card: Card, threshold: float) -> str:
    text = f"Every rate in this report is at the threshold {threshold:.4g}"
    stored = card.operating_point
    return f"{text}: {stored.rule}." if stored and stored.threshold == threshold else f"{text}, as requested."


def _notices(card: Card, metrics: dict[str, Any]) -> list[str]:
    notices = ["This model was trained on simulated scans only."] if card.simulated else []
    if metrics["simulated_scans"]:
        notices.append(
            f"{metrics['simulated_scans']} of these {metrics['scans']} scans are simulated. "
            "Figures on simulated scans do not show how well real threats are found."
        )
    if metrics["seen_in_training"]:
        notices.append(
            f"{metrics['seen_in_training']} of these scans were in the training data, which flatters the model."
        )
    return notices


def _avatars(zones: Sequence[dict[str, Any]]) -> Figure:
    figure, axes = report.panels(2, height=6)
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
    return figure
