"""Telling rayscreen's earlier outputs from a user's own files, by what they hold.

A table with a column more, or with another delimiter, is not in the form that rayscreen writes, and so counts
as the user's.
"""

import json
import re

from rayscreen.artifacts.folder import CARD
from rayscreen.engine.outcomes import METRICS
from rayscreen.io import storage

STORE_MANIFEST = "_store.json"  # marks a folder as a store of preprocessed data

_START_BYTES = 2**14
_MAX_METRICS_BYTES = 2**28

_RESULTS = re.compile(rb'\{"input": ".*", "lane": "\w+", "decision": "\w+", "reason": ')
_FINDINGS = re.compile(
    rb"input,decision,reason,label,score,x1,y1,x2,y2(,person_x1,person_y1,person_x2,person_y2,carrier_score)?"
    rb"(,start_s,end_s,alert_s,best_s|,zone)?\n"
)
_DETECTIONS = re.compile(
    rb'\[\]\Z|\[\{"image_id": [^{]*, "file_name": ".*?", "category_id": [^{]*?, "category_name": "'
)
_PAIR_SCORES = re.compile(rb"image,(\w+_[xy][12],){8}object,score\n")
_REPORT = re.compile(
    rb"<!doctype html>\n.*<title>(\w+ screening|Carriers|Video alerts) with \w+-[0-9a-f]{12}</title>", re.DOTALL
)
_CASES = re.compile(
    rb"input,outcome,label(,predicted,score,place,inconclusive(,(predicted_)?[xy][12]){8},doubt,(.*,)?suspicion)?\n|"
    rb"input,outcome,label,start_s,end_s,alert_s,time_to_alert_s,score,suspicion\n"
)
_COMPARISON = re.compile(
    rb'\{\n "models": \[\n  \{\n   "id": "|input,threats(,(decision|found|score)_\d+)+\n|'
    rb"<!doctype html>\n.*<title>Models compared</title>",
    re.DOTALL,
)
# Zones in the order of their names. Labels are all 0 or 1, and the competition's sample submission is all halves.
_ZONE_SCORES = re.compile(
    rb"Id,Probability\n(?!(.+,(0|1|0\.5|[01]\.0+)\n){17})"
    + b"".join(rb".+_Zone%d,[0-9.e-]+\n" % zone for zone in sorted(range(1, 18), key=str))
)


def _starts_like(url: str, *patterns: re.Pattern[bytes]) -> bool:
    start = storage.read_start(url, _START_BYTES)
    return any(pattern.match(start) for pattern in patterns)


def is_zone_scores(url: str) -> bool:
    """Return whether a file is a table of zone probabilities as rayscreen writes them."""
    return _starts_like(url, _ZONE_SCORES)


def is_screening(url: str) -> bool:
    """Return whether a file is one that `screen --out` wrote, and not a like one of a model or of an evaluation."""
    taken = storage.stem(url) in ("out_of_fold", "predictions") and any(
        storage.exists(storage.join(storage.parent(url), name)) for name in (CARD, METRICS)
    )
    return not taken and _starts_like(url, _RESULTS, _FINDINGS, _DETECTIONS, _ZONE_SCORES)


def is_evaluation(url: str) -> bool:
    """Return whether a file is one that `evaluate --out` wrote. Predictions count only beside its metrics."""
    if storage.suffix(url) == ".html":
        return _starts_like(url, _REPORT)
    metrics = storage.join(storage.parent(url), METRICS)
    try:
        is_ours = {"model", "seen_in_training", "without_scan"} <= json.loads(
            storage.read_bytes(metrics, _MAX_METRICS_BYTES)
        ).keys()
    except ValueError, AttributeError:  # it is missing, or is not a JSON object
        return False
    return is_ours and (
        storage.name(url) == METRICS or _starts_like(url, _DETECTIONS, _PAIR_SCORES, _ZONE_SCORES, _CASES)
    )


def is_comparison(url: str) -> bool:
    """Return whether a file is one that `compare --out` wrote."""
    return _starts_like(url, _COMPARISON)
