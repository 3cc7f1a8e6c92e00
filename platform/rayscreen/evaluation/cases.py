"""The cases that a report lets its reader browse, and that the table of cases lists."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

type Box = tuple[float, ...]


@dataclass(frozen=True)
class Case:
    """A labelled threat, a detection on no threat, or a pair of a person and an object that was judged wrongly."""

    input: str
    kind: Literal["threat", "false alarm", "wrong pair"]
    label: str | None  # the true class
    predicted: str | None
    score: float
    level: float  # the score as the threshold sees it, which differs where classes have thresholds of their own
    alarms: bool  # at the threshold of the evaluation
    box: Box | None = None  # the truth
    predicted_box: Box | None = None
    place: str | None = None  # a body's zone, or the bag that an image is a view of
    doubt: float = 0.0  # how strongly the model contradicts the label, from 0 to 1
    suspicion: str = ""  # what would then be wrong with the label
    inconclusive: bool = False
    traits: Mapping[str, str] = field(default_factory=dict)  # the user's own columns

    @property
    def outcome(self) -> str | None:
        """Return what became of the case, or None for a false detection that stays under the threshold."""
        if self.kind == "threat":
            return "found" if self.alarms else "missed"
        return self.kind if self.kind == "wrong pair" or self.alarms else None

    def row(self) -> dict[str, Any]:
        """Return the case as a flat row. A user's column that has the name of one of its own gets a prefix."""
        row: dict[str, Any] = {"input": self.input, "outcome": self.outcome}
        row |= {name: getattr(self, name) for name in ("label", "predicted", "score", "place", "inconclusive")}
        for prefix, box in (("", self.box), ("predicted_", self.predicted_box)):
            row |= {prefix + corner: box and box[at] for at, corner in enumerate(("x1", "y1", "x2", "y2"))}
        row |= {"doubt": round(self.doubt, 4), "suspicion": self.suspicion}
        return row | {f"own_{name}" if name in row else name: cell for name, cell in self.traits.items()}


# Gives an input's picture, as its own `width` and `height` with the `url` of a copy, or None if it has none.
type Pictures = Callable[[str], dict[str, Any] | None]
