"""What screening says about one input."""

from collections.abc import Callable, Iterable, Sized
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pyarrow as pa
    from PIL import Image

Decision = Literal["clear", "alarm", "inconclusive"]


@dataclass(frozen=True)
class ModelRef:
    """The model that gave a result."""

    id: str
    simulated: bool  # trained on simulated data only
    pd: float | None = None  # both as validated; None where they are not known, as at another threshold
    pfa: float | None = None
    runtime: str = "float"  # int8 or float on a CPU, or gpu


@dataclass(frozen=True)
class Finding:
    """Something that raised an alarm, with its calibrated score."""

    label: str
    score: float

    def __str__(self) -> str:
        return f"{self.label} {self.score:.2f}"


@dataclass(frozen=True)
class BoxFinding(Finding):
    """A threat in an image."""

    box: tuple[float, ...]  # x1, y1, x2, y2 in pixels of the upright image

    def __str__(self) -> str:
        return f"{super().__str__()} at {list(map(round, self.box))}"


@dataclass(frozen=True)
class ViewFinding(BoxFinding):
    """A threat in one of a bag's several views."""

    view: str

    def __str__(self) -> str:
        return f"{super().__str__()} in {self.view}"


@dataclass(frozen=True)
class CarrierFinding(BoxFinding):
    """A firearm in a photo, with the person who carries it."""

    person_box: tuple[float, ...] | None  # None if nobody holds it
    carrier_score: float  # of the likeliest carrier

    def __str__(self) -> str:
        if self.person_box is None:
            return f"{super().__str__()} with no carrier"
        return f"{super().__str__()} carried by the person at {list(map(round, self.person_box))}"


@dataclass(frozen=True)
class Event(CarrierFinding):
    """A firearm that was followed through a video. Its score and its boxes are those of its best frame."""

    start_s: float  # All times are in seconds from the video's first frame.
    end_s: float
    alert_s: float  # when enough frames had shown it
    best_s: float

    def __str__(self) -> str:
        return f"{super().__str__()} from {self.start_s:.1f} to {self.end_s:.1f} s"


@dataclass(frozen=True)
class Gap:
    """A stretch of a video that was not screened."""

    start_s: float
    end_s: float
    reason: str

    def __str__(self) -> str:
        return f"was not screened from {self.start_s:.1f} to {self.end_s:.1f} s, where it {self.reason}"


@dataclass(frozen=True)
class ResultRecord:
    """The fields of a result, as its JSON has them. It cannot be built as clear with a score at the threshold."""

    input: str
    lane: str
    decision: Decision
    reason: str | None
    threshold: float | None  # both are None for a part whose lane is not served
    model: ModelRef | None
    zones: tuple[float, ...] | None = None  # body: 17 probabilities, unless the scan could not be screened
    findings: tuple[Finding, ...] = ()
    rejected: bool = False  # the input could not be read at all
    simulated_input: bool = False

    def __post_init__(self) -> None:
        if (self.decision == "alarm") != bool(self.findings):
            raise ValueError("a result is an alarm exactly when it has findings")
        if self.decision == "inconclusive" and not self.reason:
            raise ValueError("an inconclusive result needs a reason")
        if self.decision == "clear" and not all(score < (self.threshold or 0) for score in self.zones or ()):
            raise ValueError("a clear result has every score under the threshold")


@dataclass(frozen=True)
class Result(ResultRecord):
    """The decision on one input: clear, alarm or inconclusive, with its findings or its reason."""

    plotter: Callable[[Any], Any] | None = field(default=None, repr=False, compare=False)  # draws it on its input
    scan_plotter: Callable[[Any], Any] | None = field(default=None, repr=False, compare=False)  # and on a body image
    statistics: dict[str, float] = field(default_factory=dict, repr=False, compare=False)  # by which drift is measured

    def to_json(self) -> dict[str, Any]:
        """Return the result as `screen --json` prints it."""
        hidden = {own.name for own in fields(self) if not own.repr}
        return {
            key: value
            for key, value in _listed(asdict(replace(self, plotter=None, scan_plotter=None))).items()
            if key not in hidden
        }

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each finding, with the input and its decision, or one such row if there is no finding."""
        heading = {"input": self.input, "decision": self.decision, "reason": self.reason}
        return [heading | finding for finding in self.to_json()["findings"] or [{}]]

    def to_table(self) -> pa.Table:
        """Return the `rows` as a table."""
        return table_of(self.rows())

    def plot(self, show_scan: bool = False) -> Image.Image:
        """Return a picture of the findings: on the image, or for a body on a neutral figure unless `show_scan`."""
        if self.plotter is None:
            raise ValueError("only a result that comes straight from a screener can be drawn")
        return (self.scan_plotter if show_scan and self.scan_plotter else self.plotter)(self)


@dataclass(frozen=True)
class VideoResult(Result):
    """The decision on a video. Its findings are its events, and it cannot be built as clear with a gap."""

    duration_s: float = 0.0
    gaps: tuple[Gap, ...] = ()
    frames_screened: int = 0
    masks: tuple[tuple[float, ...], ...] = ()  # the regions that the user left out
    still: bytes | None = field(default=None, repr=False, compare=False)  # a stream's frame to draw on, as a JPEG

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decision == "clear" and self.gaps:
            raise ValueError("a clear video was screened from its start to its end")

    @property
    def events(self) -> tuple[Event, ...]:
        """Return the findings, in the order of their alerts."""
        return tuple(finding for finding in self.findings if isinstance(finding, Event))

    @property
    def unscreened_s(self) -> float:
        """Return the length of all its gaps together."""
        return round(sum((gap.end_s - gap.start_s for gap in self.gaps), 0.0), 3)

    def to_json(self) -> dict[str, Any]:
        plain = super().to_json()
        return plain | {"unscreened_s": self.unscreened_s, "events": plain["findings"]}


def decision_for(findings: Sized, inconclusive_reason: str | None) -> Decision:
    """Return an alarm if anything was found; else inconclusive if there is a reason; else clear."""
    return "alarm" if findings else "inconclusive" if inconclusive_reason else "clear"


def table_of(rows: Iterable[dict[str, Any]]) -> pa.Table:
    """Return a table with every key of any row as a column. Where a row lacks one, it is null."""
    import pyarrow as pa

    rows = list(rows)
    return pa.table(
        {name: [row.get(name) for row in rows] for name in dict.fromkeys(key for row in rows for key in row)}
    )


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(inner) for key, inner in value.items()}
    return [_listed(inner) for inner in value] if isinstance(value, tuple) else value
