"""The commands that use a model or judge predictions."""

from collections import Counter

from rayscreen.cli import options
from rayscreen.cli.output import (
    DONE,
    SOME_REJECTED,
    Json,
    account_for,
    print_json,
    print_metrics,
    print_result,
    say,
    warn,
)


def screen(
    model: str,
    /,
    *inputs: str,
    out: str | None = None,
    threshold: options.Threshold = None,
    allow_simulated: bool = False,
    scanner: options.Scanner = None,
    json: Json = False,
) -> int:
    """Decide on every scan: clear, alarm or inconclusive.

    Example: `rayscreen screen model scans --out submission.csv`

    Parameters
    ----------
    model
        A model folder.
    inputs
        Scans, or folders with scans anywhere below them.
    out
        A .csv file for a competition submission, or a .jsonl file for whole results.
    allow_simulated
        Let a model that was trained only on simulations clear other scans.
    """
    from rayscreen.workflows import screen as workflow

    screening = workflow.screen(
        model, inputs, out=out, threshold=threshold, allow_simulated=allow_simulated, scanner=scanner
    )
    decisions, unscored, status = Counter[str](), 0, DONE
    for result in screening.run():
        if json:
            print_json(result.to_json())
        else:
            print_result(result)
        if result.rejected:
            warn(f"{result.input}: {result.reason}")
            status = SOME_REJECTED
        decisions[result.decision] += 1
        unscored += result.zones is None
    if not json:
        tally = ", ".join(f"{count} {decision}" for decision, count in sorted(decisions.items()))
        say(f"{tally}, at the threshold {screening.screener.threshold:.4g}.")
    if unscored and screening.submission:
        warn(f"{out}: the rows of {unscored} inconclusive scans hold the prior, {screening.screener.prior:.4f}.")
    return status


def evaluate(
    model: str,
    data: str,
    /,
    *,
    labels: options.Labels = None,
    out: str | None = None,
    threshold: options.Threshold = None,
    scanner: options.Scanner = None,
    json: Json = False,
) -> int:
    """Measure a model on labelled scans.

    Example: `rayscreen evaluate model test-scans --out report`

    Parameters
    ----------
    model
        A model folder.
    data
        Scans or a crop store.
    out
        A folder for report.html, metrics.json and predictions.csv.
    """
    from rayscreen.workflows import evaluate as workflow

    evaluation = workflow.evaluate(model, data, labels=labels, out=out, threshold=threshold, scanner=scanner)
    metrics = evaluation.metrics
    if json:
        print_json(evaluation.to_json())
    else:
        print_metrics(metrics, f"{metrics['simulated_scans']} of {metrics['scans']} scans are simulated")
        if out:
            say(f"The report is in {out}.")
    if metrics["seen_in_training"]:
        warn(f"{metrics['seen_in_training']} of these scans were in the training data, which flatters the model.")
    return account_for(evaluation.omissions)


def score(truth: str, predictions: str, /, *, threshold: float = 0.5, json: Json = False) -> int:
    """Measure predictions made by anything.

    Example: `rayscreen score labels.csv submission.csv`

    Parameters
    ----------
    truth
        A label file.
    predictions
        A submission with a probability for every labelled zone.
    threshold
        Alarm from this probability.
    """
    from rayscreen.workflows import evaluate as workflow

    evaluation = workflow.score(truth, predictions, threshold)
    if json:
        print_json(evaluation.to_json())
    else:
        print_metrics(evaluation.metrics, "metric")
    return account_for(evaluation.omissions)
