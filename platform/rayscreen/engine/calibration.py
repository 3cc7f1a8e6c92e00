"""`calibrate`: a copy of a model with another threshold, other classes that alarm, and a site's own envelope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rayscreen.artifacts.card import Evidence, OperatingPoint, Runtime
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.engine.executor import Executor
from rayscreen.engine.outcomes import Omissions, Trained
from rayscreen.engine.trials import fit_envelope
from rayscreen.errors import InputError, require, some
from rayscreen.evaluation import evidence
from rayscreen.evaluation.calibration import threshold_finding, threshold_for
from rayscreen.evaluation.class_thresholds import ClassScores, share_budget
from rayscreen.evaluation.evidence import Scores, trials_needed
from rayscreen.evaluation.summary import Summary, thresholds_text
from rayscreen.io.annotations.sets import alarming
from rayscreen.io.outputs import claim_folder
from rayscreen.screening.baseline import fit_baseline
from rayscreen.screening.envelope import Envelope, Readings
from rayscreen.screening.screener import Screener

_MOST_OUTSIDE = 0.1  # of a site's inputs, if evidence from elsewhere is to hold there


class Thresholds(NamedTuple):
    """The threshold that meets a target, with its rule in words."""

    threshold: float
    rule: str
    class_thresholds: dict[str, float]  # if the target asks for them


@dataclass(frozen=True)
class Target:
    """The detection rate or the false-alarm rate that a threshold must meet."""

    pd: float | None = None
    pfa: float | None = None
    by_class: bool = False

    def __post_init__(self) -> None:
        require((self.pd is None) != (self.pfa is None), "give one of --pd and --pfa")
        require(self.pd is None or 0 < self.pd < 1, "--pd is a share above 0 and below 1, such as 0.9")
        require(self.pfa is None or 0 < self.pfa < 1, "--pfa is a share above 0 and below 1, such as 0.05")
        require(self.pfa is not None or not self.by_class, "--by-class divides a budget of false alarms; give --pfa")

    def choose(
        self, scores: Scores, class_scores: Callable[[], ClassScores], threat_name: str, clear_name: str
    ) -> Thresholds:
        """Return what meets the target. Raise `InputError` if the inputs are too few to show the rate."""
        if self.pd is not None:
            _require_enough(f"--pd {self.pd:g}", self.pd, len(scores.threats), threat_name)
            rule = f"the highest that finds {100 * self.pd:g}% of {len(scores.threats)} {threat_name} in calibration"
            return Thresholds(threshold_finding(scores.threats, self.pd), rule, {})
        assert self.pfa is not None
        _require_enough(f"--pfa {self.pfa:g}", 1 - self.pfa, len(scores.clear), clear_name)
        budget = f"at most {100 * self.pfa:g}% of {len(scores.clear)} {clear_name} in calibration"
        if self.by_class and (thresholds := share_budget(class_scores(), self.pfa)):
            return Thresholds(max(thresholds.values()), f"one for each class, which together stop {budget}", thresholds)
        return Thresholds(threshold_for(scores.clear, self.pfa), f"the lowest that stops {budget}", {})


def _require_enough(option: str, success_rate: float, count: int, name: str) -> None:
    needed = trials_needed(success_rate)
    require(
        count >= needed, f"{option} needs {needed:,} {name} to be shown with 95% confidence, and the data has {count}"
    )


@dataclass(frozen=True)
class Recalibrated:
    """A threshold that a lane chose on labelled data, with its figures there and what sets an envelope."""

    thresholds: Thresholds
    scores: Scores
    metrics: dict[str, Any]
    headlines: dict[str, str]
    seen: int  # inputs that the model was trained on
    omissions: Omissions
    readings: Sequence[tuple[Readings, bool]] = ()  # of the good inputs, each with whether it holds a threat
    threats: Sequence[Any] = ()  # that are found at the threshold, for the lane's screener to spoil
    outside: float = 0  # the share of the inputs that lay outside the earlier envelope
    preprocessing: dict[str, Any] = field(default_factory=dict)  # changes to that section of the card


def recalibrate(
    model: ModelFolder,
    open_screener: Callable[..., Screener],
    choose: Callable[[Screener], Recalibrated],
    out: str,
    alarm_on: Sequence[str],
    gpu: bool,
    overwrite: bool,
    executor: Executor,
) -> Trained:
    """Write a copy of a model, with what `choose` finds when only `alarm_on` alarms. A GPU gets its own threshold."""
    card, parts, screener = model.card, model.parts(), open_screener(model, allow_unproven=True)
    with claim_folder(out):
        ModelFolder.require_room(out, parts)
        if ModelFolder.is_at(out) and not overwrite:
            raise InputError("holds a model; --overwrite replaces it", out)
        on_gpu = None
        if gpu and card.is_int8:
            start = card.gpu or Runtime(screener.calibration, replace(screener.point, validation=None))
            moved = open_screener(replace(model, card=replace(card, gpu=start)), allow_unproven=True, gpu=True)
            on_gpu = Runtime(start.calibration, _choose(moved, choose, alarm_on)[0])
        point, chosen = _choose(screener, choose, alarm_on)
        screener.point = point
        envelope = card.envelope | fit_envelope(screener, chosen.readings, chosen.threats, executor)
        notices = ["These figures are on the data that set the threshold; `evaluate` on other data measures it fairly."]
        if chosen.seen:
            notices.append(f"{chosen.seen} of these inputs were in the training data, which flatters the model.")
        card = replace(
            card,
            operating_point=point,
            gpu=on_gpu,
            envelope=envelope,
            baseline=fit_baseline(Envelope(screener.measures, envelope), chosen.readings, chosen.scores),
            preprocessing=card.preprocessing | chosen.preprocessing,
            metrics=card.metrics | {"calibration": chosen.metrics | {"class_thresholds": point.class_thresholds}},
        )
        by_class = {"By class": thresholds_text(point.class_thresholds)} if point.class_thresholds else {}
        summary = Summary(chosen.headlines | by_class, notices + evidence.notices(point, card.simulated))
        return Trained(ModelFolder.write(out, card, parts), summary, chosen.omissions)


def _choose(
    screener: Screener, choose: Callable[[Screener], Recalibrated], alarm_on: Sequence[str]
) -> tuple[OperatingPoint, Recalibrated]:
    """Return one runtime's new operating point, and all else that the lane chose.

    Data with no real threats keeps the earlier evidence, unless that was of other classes or of other-looking inputs.
    """
    earlier = screener.point
    classes = _spelt_as(alarm_on, screener.classes) if alarm_on else earlier.alarm_classes
    screener.point = replace(earlier, alarm_classes=classes, class_thresholds={})
    chosen = choose(screener)
    still_holds = set(screener.point.alarm_classes) == set(earlier.alarm_classes) and chosen.outside <= _MOST_OUTSIDE
    still_holds &= not (earlier.class_thresholds or chosen.thresholds.class_thresholds)  # Its scores are levels.
    kept = earlier.validation.evidence if earlier.validation and still_holds else Evidence()
    return chosen.scores.validated(replace(screener.point, **chosen.thresholds._asdict()), kept), chosen


def _spelt_as(wanted: Sequence[str], classes: Sequence[str]) -> tuple[str, ...]:
    """Return the `wanted` classes as the model spells them. Raise `InputError` for one that cannot alarm."""
    known = {name.casefold(): name for name in alarming(classes)}
    for name in wanted:
        require(name.casefold() in known, f"--alarm-on cannot be {name}: it is among {some([*known.values()], 20)}")
    return tuple(dict.fromkeys(known[name.casefold()] for name in wanted))
