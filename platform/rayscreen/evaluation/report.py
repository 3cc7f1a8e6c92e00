"""The frame of every report: one HTML file that loads nothing, and the charts that any lane needs."""

import base64
import hashlib
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.metrics import auc, roc_curve

from rayscreen.evaluation.summary import Summary


@dataclass(frozen=True)
class Section:
    """One section of a report, with any of a paragraph, a figure, a table and a list."""

    title: str
    text: str = ""
    figure: Figure | None = None
    table: Sequence[Sequence[object]] = ()  # the first row is the header
    items: Sequence[str] = ()


def page(title: str, summary: Summary, sections: Sequence[Section], explorer: dict[str, Any] | None = None) -> str:
    """Render a report as one self-contained HTML page. Its policy lets no script run but the explorer's own."""
    script = resources.read_text(__package__, "explorer.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters["data_url"] = _data_url
    return environment.get_template("report.html").render(
        title=title, summary=summary, sections=sections, explorer=explorer, script=script, digest=digest
    )


def by_column(name: str, groups: dict[str, dict[str, Any]], columns: dict[str, Callable[[Any], object]]) -> Section:
    """Return the section on one of the user's own columns. `columns` makes each cell from a value's metrics."""
    rows = [(value, *(cell(metrics) for cell in columns.values())) for value, metrics in groups.items()]
    text = "Where two intervals overlap widely, the difference may be chance."
    return Section(f"By {name}", text, table=[(name, *columns), *rows])


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    for text in figure.findobj(Text):
        if "$" in text.get_text() and not text.get_text().startswith("$\\mathdefault"):  # a name, not a tick
            text.set_parse_math(False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in another script is whole in the tables
        figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def panels(count: int, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    """Return a figure of the report's width, and its row of `count` axes."""
    figure = Figure((9.5, height), layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def training_curves(history: Sequence[Sequence[dict[str, float]]], loss: str) -> Figure:
    """Return a figure of each fold's training and validation `loss` by epoch."""
    figure, axes = panels(2)
    for panel, (split, title) in zip(axes, (("train", "Training"), ("val", "Validation"))):
        for fold, epochs in enumerate(history):
            panel.plot(
                range(1, len(epochs) + 1), [epoch[f"{split}_{loss}"] for epoch in epochs], ".-", label=f"fold {fold}"
            )
        panel.set(title=title, xlabel="epoch", ylabel=loss.replace("_", "-"), ylim=(0, None))
        panel.locator_params("x", integer=True)
        if len(history) > 1:
            panel.legend(frameon=False)
    return figure


def plot_roc(panel: Axes, truth: np.ndarray, scores: np.ndarray, threshold: float, title: str) -> None:
    """Draw a ROC curve on `panel`, and mark the operating point at `threshold`."""
    panel.set(title=title, xlabel="false-alarm rate", ylabel="detection rate", xlim=(-0.02, 1), ylim=(0, 1.02))
    if truth.all() or not truth.any():
        panel.text(0.5, 0.5, "needs cases with and without threats", ha="center")
        return
    false_alarms, detections, _ = roc_curve(truth, scores)
    panel.plot(false_alarms, detections, label=f"area {auc(false_alarms, detections):.3f}")
    alarms = scores >= threshold
    panel.plot(alarms[~truth].mean(), alarms[truth].mean(), "o", label=f"threshold {threshold:.3g}")
    panel.legend(frameon=False, loc="lower right")


def reliability(truth: np.ndarray, probabilities: np.ndarray) -> Figure:
    """Return a reliability diagram beside a histogram of the predicted probabilities."""
    figure, (curve, counts) = panels(2)
    edges = np.linspace(0, 1, 11)
    cases, predicted, observed = (
        np.histogram(probabilities, edges, weights=w)[0] for w in (None, probabilities, 1.0 * truth)
    )
    filled = cases > 0
    curve.plot([0, 1], [0, 1], ":", color="grey")
    curve.plot(predicted[filled] / cases[filled], observed[filled] / cases[filled], "o-")
    curve.set(xlabel="predicted probability", ylabel="share that were threats")
    counts.stairs(cases, edges, fill=True)
    counts.set(xlabel="predicted probability", ylabel="cases", yscale="symlog")
    return figure
