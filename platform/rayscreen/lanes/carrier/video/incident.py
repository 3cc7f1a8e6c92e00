"""An event while it lasts: its firearm's tracks, its best frame, and the pair network's votes on who carries it."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rayscreen import boxes
from rayscreen.boxes import Detections
from rayscreen.lanes.carrier.metrics import CARRIED
from rayscreen.lanes.carrier.video.tracking import Track, assign, length
from rayscreen.screening.results import Event

_MOST_VOTES, _VOTE_EVERY_S = 3, 1.5  # The best frame votes too, at the end.
_SAME_PERSON = 0.5  # IoU


class Sighting(NamedTuple):
    """One detection of a firearm, with the frame that it is in."""

    time: float
    pixels: np.ndarray
    label: str
    firearm: Detections  # with one box

    @property
    def box(self) -> np.ndarray:
        """Return the firearm's box."""
        return self.firearm.xyxy[0]

    @property
    def score(self) -> float:
        """Return the firearm's score."""
        return float(self.firearm.scores[0])


type Vote = tuple[np.ndarray, np.ndarray]  # people's boxes, as seen from the firearm's centre, and their scores
type Voter = Callable[[Sighting], Future[Vote]]


@dataclass(eq=False)
class _Person:
    box: np.ndarray  # from the firearm's centre, where its carrier stays however far they both walk
    votes: float = 0.0
    boxes_at: dict[float, np.ndarray] = field(default_factory=dict)  # by the times of the frames that voted


class Incident:
    """Gathers an event from its confirmation to its end. `vote` is None for a model with no pair network."""

    def __init__(self, track: Track, best: Sighting, vote: Voter | None) -> None:
        self.tracks, self.best, self.number = [track], best, 0
        self._start_s, self._alert_s, self.end_s = track.first_s, track.last_s, track.last_s
        self._vote, self._votes, self._voted_s = vote, dict[float, Future[Vote]](), track.last_s
        self.ask(best)

    def add(self, sighting: Sighting) -> None:
        """Take a later sighting. Now and then, its frame votes on the carrier too."""
        self.end_s = sighting.time
        self.best = sighting if sighting.score > self.best.score else self.best
        is_due = sighting.time - self._voted_s >= _VOTE_EVERY_S and len(self._votes) < _MOST_VOTES
        if is_due and self.has_votes(0):
            self._voted_s = sighting.time
            self.ask(sighting)

    def join(self, track: Track, best: Sighting) -> None:
        """Take another confirmed track of the same carrier, with its best sighting."""
        self.tracks.append(track)
        self.add(best)
        self.end_s = track.last_s

    def ask(self, sighting: Sighting) -> None:
        """Have a sighting's frame vote, unless it has."""
        if self._vote and sighting.time not in self._votes:
            self._votes[sighting.time] = self._vote(sighting)

    def has_votes(self, within_s: float | None) -> bool:
        """Return whether all votes are in, after waiting for at most so long."""
        return not wait(self._votes.values(), within_s).not_done

    def is_same_as(self, other: Incident) -> bool:
        """Return whether two have the same carrier now, or else, if that is unknown, firearms that almost touch."""
        mine, theirs = self.current(), other.current()
        if mine.person_box and theirs.person_box:
            return bool(boxes.iou(np.array(mine.person_box), np.array(theirs.person_box)) > _SAME_PERSON)
        pair = np.array([mine.box, theirs.box])
        return bool(np.linalg.norm(np.subtract(*boxes.centres(pair))) < length(pair).max())

    def event(self) -> Event:
        """Return the event so far, with the boxes of its best frame."""
        return self._with(self.best.box, self.best.time)

    def current(self) -> Event:
        """Return the event so far, with the boxes where it was last seen."""
        latest = max(self.tracks, key=lambda track: track.last_s)
        return self._with(latest.box, latest.last_s)

    def _with(self, box: np.ndarray, time: float) -> Event:
        (person, score), carrier = self._carrier(), None
        if person and score >= CARRIED:
            moved = person.boxes_at.get(time, person.box) + np.tile(boxes.centres(box), 2)
            carrier = tuple(boxes.clip(moved, *self.best.pixels.shape[:2]).round(1).tolist())
        times = (round(own, 3) for own in (self._start_s, self.end_s, self._alert_s, self.best.time))
        return Event(self.best.label, self.best.score, tuple(box.tolist()), carrier, round(score, 4), *times)

    def _carrier(self) -> tuple[_Person | None, float]:
        """Return the person with the most votes, and their mean vote over the frames in which anyone was found."""
        people, frames = list[_Person](), 0
        for time, vote in sorted(self._votes.items()):
            if not vote.done() or vote.exception():  # The alert stands without its carrier.
                continue
            found, scores = vote.result()
            frames += 1 if len(found) else 0
            known = assign([person.box for person in people], [-length(p.box) / 2 for p in people], found)
            continued = {column: people[row] for row, column in known.items()}
            for index, (box, score) in enumerate(zip(found, scores.tolist())):
                if (person := continued.get(index)) is None:
                    people.append(person := _Person(box))
                person.box = person.boxes_at[time] = box
                person.votes += score
        leader = max(people, key=lambda person: person.votes, default=None)
        return leader, leader.votes / frames if leader else 0.0
