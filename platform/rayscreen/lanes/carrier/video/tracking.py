"""Anonymous tracks of boxes, from their places alone. Nothing here sees what a person looks like.

At a few frames a second, a pistol moves further than its own length, so its boxes do not overlap. Boxes are therefore
assigned to tracks by the distance between their centres, with SciPy's optimal assignment.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from rayscreen import boxes

_SPEED, _MOST_REACH = 0.4, 0.25  # in a frame's diagonals: for each second, and however long a track was lost
_AT_REST_S = 5.0  # after which a track that has stayed in place no longer reaches out for other boxes

_CONFIRMING_S, _CONFIRMING_SHARE = 0.6, 0.75  # A firearm must show for so long, in this share of the sampled frames.
_REMEMBERED_S = 2.5


@dataclass(eq=False)
class Track:
    """One object, with the times of the latest sampled frames and whether each showed it."""

    box: np.ndarray
    first_s: float
    last_s: float
    place: np.ndarray  # its centre when it last moved
    moved_s: float
    looks: deque[tuple[float, bool]] = field(default_factory=deque)

    @classmethod
    def starting(cls, time: float, box: np.ndarray) -> Track:
        """Return the track of a box that continues no other."""
        return cls(box, time, time, boxes.centres(box), time, deque([(time, True)]))

    def update(self, time: float, box: np.ndarray | None) -> None:
        """Note a sampled frame, with the track's box in it if it has one."""
        self.looks.append((time, box is not None))
        while len(self.looks) > 2 and time - self.looks[0][0] > _REMEMBERED_S:
            self.looks.popleft()
        if box is not None:
            self.box, self.last_s = box, time
            if np.linalg.norm(boxes.centres(box) - self.place) > length(box) / 2:
                self.place, self.moved_s = boxes.centres(box), time

    def reach(self, time: float, diagonal: float) -> float:
        """Return how far beyond its own length it may have moved by this time.

        A track at rest reaches nowhere, so that a false alert on a poster cannot absorb a firearm that is carried past.
        """
        if self.last_s - self.moved_s >= _AT_REST_S:
            return 0.0
        return diagonal * min(_SPEED * (time - self.last_s), _MOST_REACH)

    @property
    def is_confirmed(self) -> bool:
        """Return whether its latest frames have shown it often enough, and for long enough, to raise an alert."""
        now, shown = self.looks[-1][0], 0
        for count, (time, is_shown) in enumerate(reversed(self.looks), start=1):
            shown += is_shown
            if is_shown and now - time >= _CONFIRMING_S - 1e-6 and shown >= _CONFIRMING_SHARE * count:
                return self.last_s == now
        return False


def length(xyxy: np.ndarray) -> np.ndarray:
    """Return each box's longer side."""
    return boxes.sides(xyxy).max(axis=-1)


def assign(known: Sequence[np.ndarray], reaches: Sequence[float], found: np.ndarray) -> dict[int, int]:
    """Return, for the index of each known box that continues, the index of the found box that continues it.

    A box may move by its own length and its reach. Among those that can, the nearest and the most alike in size match.
    """
    if not len(known) or not len(found):
        return {}
    earlier = np.array(known)[:, None]
    distances = np.linalg.norm(boxes.centres(earlier) - boxes.centres(found), axis=-1)
    can_match = distances <= length(earlier) + np.array(reaches)[:, None]
    costs = np.log1p(distances / length(earlier)) + np.abs(np.log(length(earlier) / length(found)))
    rows, columns = linear_sum_assignment(np.where(can_match, costs, 1e6))
    return {row: column for row, column in zip(rows.tolist(), columns.tolist()) if can_match[row, column]}
