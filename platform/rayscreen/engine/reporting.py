"""The files that `evaluate --out` writes, in every lane."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from rayscreen.engine.outcomes import CASES, METRICS, REPORT, Evaluation
from rayscreen.engine.recognising import is_evaluation
from rayscreen.evaluation.cases import Pictures
from rayscreen.evaluation.judged import Judged
from rayscreen.evaluation.summary import percent
from rayscreen.io import storage
from rayscreen.io.outputs import claim_files
from rayscreen.io.tables import write_rows

if TYPE_CHECKING:
    from rayscreen.evaluation.report import Section


def claim_report(out: str | None, predictions: Sequence[str], overwrite: bool = False) -> AbstractContextManager[None]:
    """Be the only writer of the report, the metrics and those files of predictions in the folder `out`."""
    return claim_files(out, (REPORT, METRICS, CASES, *predictions), is_evaluation, overwrite)


def write_report(
    out: str,
    evaluation: Evaluation,
    title: str,
    sections: Sequence[Section],
    treatment: str,
    judged: Judged | None = None,
    pictures: Pictures = lambda _: None,
) -> None:
    """Write the report, the metrics and the table of cases.

    `treatment` says how inconclusive inputs enter the figures. With `judged`, the reader can move the threshold.
    """
    from rayscreen.evaluation.explorer import explorer
    from rayscreen.evaluation.report import Section, page  # Matplotlib takes a second to import.

    if spoilt := evaluation.metrics.get("spoiling"):
        rows = [
            (kind, rates["threats"], percent(rates["recall"]), percent(rates["cleared"]))
            for kind, rates in spoilt.items()
        ]
        text = "Threats that the model found were spoilt in each way, and screened again. The rest became inconclusive."
        sections = [
            *sections,
            Section("Spoilt inputs", text, table=[("Spoiling", "Threats", "Recall", "Wrongly cleared"), *rows]),
        ]
    if lines := evaluation.omissions.lines():
        sections = [*sections, Section("Inconclusive or left out", treatment, items=lines)]
    storage.write(storage.join(out, METRICS), json.dumps(evaluation.to_json(), indent=1).encode())
    cases = evaluation.case_rows()
    # A column of ours comes last, so that a table to which a user has added one is known for theirs.
    columns = dict.fromkeys(column for case in cases for column in case if column != "suspicion")
    write_rows(storage.join(out, CASES), cases, [*columns, "suspicion"] if cases else ("input", "outcome", "label"))
    html = page(title, evaluation.summary, sections, explorer(list(evaluation.cases()), judged, pictures))
    storage.write(storage.join(out, REPORT), html.encode(errors="replace"))
