"""The zones of labelled scans as cases. Their picture is always the neutral figure."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from rayscreen.evaluation.cases import Case
from rayscreen.io.images import data_url
from rayscreen.lanes.body import avatar
from rayscreen.lanes.body.findings import THREAT
from rayscreen.lanes.body.geometry import ZONE_NAMES
from rayscreen.lanes.body.labels import ZoneTable
from rayscreen.lanes.body.metrics import ScoredZones


def cases(scored: ScoredZones, ids: Sequence[str], table: ZoneTable) -> Iterator[Case]:
    """Yield a case for each zone that holds a threat or alarms, and for each scan's highest other zone."""
    for at, scan in enumerate(ids):
        labels, screened = scored.labels[at], bool(scored.screened[at])
        scores, levels = scored.probabilities[at] * screened, scored.levels[at] * screened
        wanted = labels | (levels >= scored.threshold)
        wanted[np.where(wanted, -1, levels).argmax()] |= screened
        for zone in np.flatnonzero(wanted).tolist():
            box, doubt = avatar.zone_box(zone + 1), float(abs(labels[zone] - scores[zone])) * screened
            yield Case(
                scan,
                "threat" if labels[zone] else "false alarm",
                THREAT if labels[zone] else None,
                THREAT if screened else None,
                float(scores[zone]),
                float(levels[zone]),
                bool(levels[zone] >= scored.threshold),
                box if labels[zone] else None,
                None if labels[zone] else box,
                place=f"zone {zone + 1} ({ZONE_NAMES[zone]})",
                doubt=doubt,
                suspicion=f"the label may be {0 if labels[zone] else 1}" if doubt > 0.5 else "",
                inconclusive=not screened,
                traits=table.traits.get(scan, {}),
            )


def picture_of(scan: str) -> dict[str, Any]:
    """Return the neutral figure, whatever the scan."""
    return _figure()


@cache
def _figure() -> dict[str, Any]:
    image = avatar.figure()
    return {"width": image.width, "height": image.height, "url": data_url(image, "png"), "whole": True}
