"""`evaluate` and `score`: how good a model's or anyone's predictions are."""

from rayscreen.config import require
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.models.folder import ModelFolder
from rayscreen.workflows.outcomes import Evaluation, refuse_options


def evaluate(
    model: str,
    data: str,
    *,
    out: str | None = None,
    threshold: float | None = None,
    clear: str | None = None,
    labels: str | None = None,
    scanner: str | None = None,
) -> Evaluation:
    """`out` gets the report, the metrics and the predictions."""
    lane = ModelFolder.open(model).card.lane
    if out and storage.exists(out) and not storage.is_folder(out):
        raise InputError("--out is a folder for the report, but this is a file", out)
    if lane == "body":
        from rayscreen.workflows.body.evaluate import evaluate_scans

        refuse_options("a body model", clear=clear)
        return evaluate_scans(model, data, labels=labels, out=out, threshold=threshold, scanner=scanner)
    from rayscreen.workflows.detection.evaluate import evaluate_boxes

    refuse_options(f"a {lane} model", labels=labels, scanner=scanner)
    return evaluate_boxes(model, data, clear=clear, out=out, threshold=threshold)


def score(truth: str, predictions: str, threshold: float = 0.5, clear: str | None = None) -> Evaluation:
    require(0 < threshold < 1, "--threshold must lie between 0 and 1")
    if storage.suffix(predictions) == ".json" or storage.is_folder(truth):
        from rayscreen.workflows.detection.evaluate import score_boxes

        return score_boxes(truth, predictions, threshold, clear)
    from rayscreen.workflows.body.evaluate import score_zones

    refuse_options("a table", clear=clear)
    return score_zones(truth, predictions, threshold)
