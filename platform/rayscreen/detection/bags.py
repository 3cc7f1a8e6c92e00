"""One result for a bag, from the results of its views."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PIL import Image

from rayscreen.screening.results import BoxFinding, Result, ViewFinding, decision_for


def joined(name: str, views: Sequence[Result], missing: str | None = None) -> Result:
    """Return a bag's result. It alarms if any view does, and is clear only if every view is, and none is `missing`."""
    findings = [
        ViewFinding(finding.label, finding.score, finding.box, view.input)
        for view in views
        for finding in view.findings
        if isinstance(finding, BoxFinding)
    ]
    reasons = [f"{view.input}: {view.reason}" for view in views if view.reason]
    reason = "; ".join(reasons + ([f"its view {missing} is missing"] if missing else [])) or None
    return replace(
        views[0],
        input=name,
        decision=decision_for(findings, reason),
        reason=reason,
        findings=tuple(sorted(findings, key=lambda finding: -finding.score)),
        rejected=any(view.rejected for view in views),
        simulated_input=all(view.simulated_input for view in views),
        plotter=partial(_side_by_side, [view for view in views if not view.rejected] or views),
    )


def _side_by_side(views: Sequence[Result], _: Result) -> Image.Image:
    pictures, left = [view.plot() for view in views], 0
    size = sum(picture.width for picture in pictures), max(picture.height for picture in pictures)
    sheet = Image.new("RGB", size, "white")
    for picture in pictures:
        sheet.paste(picture, (left, 0))
        left += picture.width
    return sheet
