"""The data of a report's explorer, in which the reader moves the threshold and browses the cases."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rayscreen import cores
from rayscreen.evaluation.cases import Case, Pictures
from rayscreen.evaluation.judged import Judged

_MOST_PICTURES = 1500  # of about 30 kB each
_MOST_DOUBTED, _MOST_NEAR = 100, 100  # inputs with no error that get a picture too
_MOST_QUIET = 5000  # false detections under the threshold


def explorer(cases: Sequence[Case], judged: Judged | None, pictures: Pictures) -> dict[str, Any] | None:
    """Return what the report's script needs as plain values, or None if there is nothing to explore.

    Pictures go to the errors first, then to the most doubted labels, and then to the cases nearest the threshold.
    """
    if not cases and not judged:
        return None
    threshold = judged.threshold if judged else 0.5
    quiet = sorted((case for case in cases if not case.outcome), key=lambda case: -case.level)
    cases = [*(case for case in cases if case.outcome), *quiet[:_MOST_QUIET]]
    doubted = sorted(cases, key=lambda case: -case.doubt)
    errors = [case for case in doubted if case.outcome not in ("found", None)]
    near = sorted(cases, key=lambda case: abs(case.level - threshold))
    wanted = list(dict.fromkeys(case.input for case in errors + doubted[:_MOST_DOUBTED] + near[:_MOST_NEAR]))
    shown, by_url = {}, dict[str, dict[str, Any]]()
    for name, picture in zip(wanted, cores.map_on_threads(lambda: pictures, wanted[:_MOST_PICTURES])):
        if picture:
            shown[name] = by_url.setdefault(picture["url"], picture | {"number": len(by_url)})["number"]
    plain = [vars(case) | {"traits": dict(case.traits), "picture": shown.get(case.input)} for case in cases]
    data = {"threshold": threshold, "cases": plain, "pictures": list(by_url.values()), "threats": None}
    if judged:
        data["threats"] = judged.threats.scores[np.isfinite(judged.threats.scores)].tolist()
        data["clear"] = list(zip(judged.scores[judged.clear].tolist(), judged.reliable[judged.clear].tolist()))
    return data
