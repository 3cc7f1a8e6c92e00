"""The shortcut audit.

Staged bags all hold threats and checkpoint bags none, so a detector can learn to keep quiet at the checkpoint. Its
false alarms there would look excellent. Projecting threats into checkpoint bags shows whether it still finds them,
and projecting the same threats into staged bags shows how much of any loss comes from projection itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rayscreen import boxes
from rayscreen.detection.data.crops import Cutting
from rayscreen.detection.scoring import Matched, ScoredDetections
from rayscreen.detection.views import unit_range
from rayscreen.evaluation.metrics import rate
from rayscreen.io.annotations.sets import Annotated
from rayscreen.io.images import read_picture
from rayscreen.lanes.baggage.projection import MARGIN, busy_spot, projected
from rayscreen.lanes.baggage.screener import BaggageScreener

_MOST_THREATS = 300


@dataclass(frozen=True)
class Trial:
    """One projection of a threat from a donor image into a host image, which is a checkpoint bag or a staged one."""

    donor: Annotated
    threat: int  # the index of its box
    host: Annotated
    checkpoint: bool
    seed: int


def plan(scored: ScoredDetections, known: Sequence[str]) -> list[Trial]:
    """Return two trials for each of up to 300 threats of a `known` class, or none without bags of both kinds."""
    readable = [index for index, image in enumerate(scored.images) if image.height]
    checkpoint = [scored.images[index] for index in readable if scored.clear[index]]
    staged = [index for index in readable if not scored.clear[index]]
    if not checkpoint or len(staged) < 2:
        return []
    rng = np.random.default_rng(0)
    threats = [
        (at, int(box))
        for at, index in enumerate(staged)
        for box in scored.matched[index].threats
        if scored.images[index].classes(scored.names)[box] < len(known)
    ]
    trials = []
    for seed, choice in enumerate(rng.permutation(len(threats))[:_MOST_THREATS]):
        at, box = threats[choice]
        donor, other = (
            scored.images[staged[position % len(staged)]] for position in (at, at + rng.integers(1, len(staged)))
        )
        trials += [Trial(donor, box, checkpoint[seed % len(checkpoint)], True, seed)]
        trials += [Trial(donor, box, other, False, seed)]
    return trials


def project(screener: BaggageScreener, trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """Return the host's pixels with the threat projected among its contents, and the threat's box there."""
    rng, preprocessor = np.random.default_rng(trial.seed), screener.preprocessor
    donor, host = (preprocessor.transmission(read_picture(image.url).pixels) for image in (trial.donor, trial.host))
    box = trial.donor.xyxy[trial.threat]
    left, top, right, bottom = window = Cutting.window_for(box, MARGIN, *donor.pixels.shape[:2])
    cutting = Cutting(unit_range(donor.pixels[top:bottom, left:right], donor.white_level), window, box)
    height, width, _ = host.pixels.shape
    half = np.minimum(boxes.sides(box), (width, height)) / 2
    spots = np.array([busy_spot(host.pixels, rng, power=1) for _ in range(8)]).clip(half, (width, height) - half)
    places = boxes.around(spots, boxes.sides(box))
    place = places[boxes.intersection(places[:, None], trial.host.xyxy).sum(axis=1).argmin()]
    shift = (place[:2] - box[:2]).round()
    added = projected(cutting, np.column_stack([np.eye(2), shift]), (width, height))
    pixels = (host.pixels * np.exp(-added)).round().astype(host.pixels.dtype)
    return pixels.max() - pixels if preprocessor.inverted else pixels, box + np.tile(shift, 2)


def found_at(screener: BaggageScreener, trial: Trial) -> float:
    """Return the score at which the projected threat is found, or 0."""
    pixels, box = project(screener, trial)
    label = trial.donor.labels[trial.threat]
    image = Annotated("", 0, trial.host.height, trial.host.width, box[None], (label,), np.zeros(1, bool))
    alarming = np.isin(screener.classes, screener.point.alarm_classes)
    return float(Matched.of(image, screener.detect([pixels])[0].found, screener.classes, alarming).found_at[0])


def summary(scored: ScoredDetections, trials: Sequence[Trial], scores: Sequence[float]) -> dict[str, Any]:
    """Return the share of threats found in their own bags, and when projected into staged and checkpoint bags."""
    found, checkpoint = np.array(scores) >= scored.threshold, np.array([trial.checkpoint for trial in trials])
    return {
        "threats": int(checkpoint.sum()),
        "staged": scored.judged.pd().value,
        "projected_into_staged": rate(found[~checkpoint]),
        "projected_into_checkpoint": rate(found[checkpoint]),
    }
