"""What the verbs give back, in every lane."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from rayscreen import config
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.errors import Problem, some
from rayscreen.evaluation.cases import Case
from rayscreen.evaluation.summary import Summary
from rayscreen.screening.results import table_of

if TYPE_CHECKING:
    import pyarrow as pa

REPORT, METRICS, CASES = "report.html", "metrics.json", "cases.csv"
_MOST_LISTED = 20


@dataclass(frozen=True)
class Omissions:
    """The files and labels that a verb could not use, by cause."""

    rejected: list[Problem] = field(default_factory=list)  # could not be read
    unusable: list[Problem] = field(default_factory=list)  # read, but failed the quality check
    problems: list[Problem] = field(default_factory=list)  # annotations that were left out, and what was assumed
    unlabelled: list[str] = field(default_factory=list)  # ids of inputs with no labels
    without_scan: list[str] = field(default_factory=list)  # ids in the labels with no scan
    skipped: list[Problem] = field(default_factory=list)  # other files among the inputs

    def __add__(self, other: Omissions) -> Omissions:
        return Omissions(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values())))

    def with_failures(self, failures: Iterable[tuple[str, str | None, bool]]) -> Omissions:
        """Return a copy with the failed inputs added to `rejected` or `unusable`.

        Each tuple holds an input's name, the reason it failed or None, and whether it was unreadable.
        """
        failed = [(Problem(name, reason), unread) for name, reason, unread in failures if reason]
        return replace(
            self,
            rejected=self.rejected + [problem for problem, unread in failed if unread],
            unusable=self.unusable + [problem for problem, unread in failed if not unread],
        )

    def lines(self) -> list[str]:
        """Return the lines that tell the user what was left out. Only the first few `problems` are listed."""
        lines = [str(problem) for problem in self.rejected + self.unusable + self.problems[:_MOST_LISTED]]
        if len(self.problems) > _MOST_LISTED:
            lines.append(f"and {len(self.problems) - _MOST_LISTED} more, which `rayscreen check` lists")
        for ids, what in ((self.unlabelled, "inputs with no labels"), (self.without_scan, "labels with no scan")):
            lines += [f"{len(ids)} {what}, left out: {some(ids)}"] if ids else []
        return lines + [str(problem) for problem in self.skipped]


@dataclass(frozen=True)
class Trained:
    """A model that `train` or `calibrate` wrote, with its figures and whatever was left out of its data."""

    model: ModelFolder = field(repr=False)
    summary: Summary
    omissions: Omissions = field(default_factory=Omissions)

    @property
    def metrics(self) -> dict[str, Any]:
        """Return the metrics on the data that set the model's threshold."""
        return self.model.card.metrics.get("calibration", self.model.card.metrics)


@dataclass(frozen=True)
class Evaluation:
    """How good a model or a file of predictions is. `metrics` has the keys of `evaluate --json`."""

    metrics: dict[str, Any] = field(repr=False)
    summary: Summary
    omissions: Omissions
    rows: Callable[[], Iterable[dict[str, Any]]] = field(repr=False, compare=False)
    cases: Callable[[], Iterable[Case]] = field(default=tuple, repr=False, compare=False)

    def to_json(self) -> dict[str, Any]:
        """Return the metrics and the omissions, as `metrics.json` holds them."""
        return self.metrics | config.to_plain(self.omissions)

    def to_table(self) -> pa.Table:
        """Return a table with a row for each threat, zone, pair or joint that was judged."""
        return table_of(self.rows())

    def case_rows(self) -> list[dict[str, Any]]:
        """Return a row for each threat and each false alarm, with the labels that the model most doubts first."""
        return [case.row() for case in sorted(self.cases(), key=lambda case: -case.doubt) if case.outcome]

    def cases_table(self) -> pa.Table:
        """Return the `case_rows` as a table, as `cases.csv` holds them."""
        return table_of(self.case_rows())


@dataclass(frozen=True)
class Checked:
    """What a data set holds, and what is wrong with it."""

    format: str
    items: int
    boxes: int
    classes: dict[str, int]
    problems: list[Problem]
    rejected: int = 0  # of the problems, the files that could not be read
    faults: int = 0  # and those for which training refuses the data
    clear: int = 0  # unlabelled threat-free images, beside the items
    splits: dict[str, int] = field(default_factory=dict)
    near_duplicates: list[list[str]] = field(default_factory=list)
    pairs: int = 0


def duplicate_problem(group: Sequence[str], exact: bool = True, splits: Collection[str] = ()) -> Problem:
    """Return the problem to report for a group of duplicate or near-duplicate inputs."""
    across = f", across the splits {' and '.join(sorted(splits))}" if len(splits) > 1 else ""
    return Problem(group[0], f"is a {'' if exact else 'near-'}duplicate of {some(group[1:])}{across}")


def leak_problems(images: Sequence[str]) -> list[Problem]:
    """Return a problem that names the validation images with near-duplicates in training, if there are any."""
    message = f"{len(images)} images have near-duplicates in training, which flatters validation: {some(images, 3)}"
    return [Problem("the validation split", message)] if images else []
