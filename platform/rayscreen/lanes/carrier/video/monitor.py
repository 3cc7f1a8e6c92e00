"""Screening one video, frame by frame: what to sample, what to skip, and when a track becomes an event."""

import logging
import math
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from rayscreen import boxes
from rayscreen.boxes import Detections
from rayscreen.io.streams import SILENT
from rayscreen.io.video import Frame, Missing
from rayscreen.lanes.carrier.video.coverage import FROZEN, LONGEST_FAULT_S, OVERLOADED, Changes, Coverage
from rayscreen.lanes.carrier.video.detector import FrameDetector
from rayscreen.lanes.carrier.video.incident import Incident, Sighting, Vote
from rayscreen.lanes.carrier.video.masks import Masks
from rayscreen.lanes.carrier.video.scenery import Fixture, Scenery
from rayscreen.lanes.carrier.video.tracking import Track, assign
from rayscreen.screening.results import Event, Gap

if TYPE_CHECKING:
    from rayscreen.lanes.carrier.screener import CarrierScreener

SAMPLE_EVERY_S, _HURRIED_EVERY_S = 1 / 3, 0.15  # The second holds while a track or a fault of the picture is in doubt.
_REFRESH_S = 2.0  # after which even an unchanged picture is examined again
_UNCONFIRMED_S, HOLD_S = 1.0, 5.0  # for which a track outlives its last box, before and after its confirmation
_LIVE_VOTE_S = 0.3  # for which a stream's alert waits to name its carrier
_SLACK_S = 0.005  # for the rounding of frames' times

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    """An event as it is first raised, or as it ends, with its best frame so far. Masked regions are black in it."""

    number: int  # from 1, in the order of the alerts
    event: Event
    pixels: np.ndarray
    has_ended: bool


type News = list[Report | Gap | Fixture]


class Monitor:
    """Takes a video's frames in order, and reports events, gaps and suspected fixtures. It forgets what has ended.

    On a live stream, it never waits long for the pair network, which runs on a thread of its own.
    """

    def __init__(self, screener: CarrierScreener, masks: Masks, is_live: bool) -> None:
        self._screener, self._masks, self._is_live = screener, masks, is_live
        self._changes, self.coverage, self._voting = Changes(), Coverage(), ThreadPoolExecutor(1)
        self._scenery = Scenery(screener.threshold)
        self._detect = FrameDetector(screener, masks)
        self._candidates = dict[Track, Sighting]()  # the unconfirmed tracks, with their best sightings
        self._incidents, self._ending = list[Incident](), list[Incident]()
        self._firearms, self._size = Detections.none(), tuple[int, ...]()
        self._fault: str | None = None  # of the last picture that was examined
        self.sampled_s = self._examined_s = -math.inf
        self.time, self.frames_screened, self._alerts = 0.0, 0, 0

    def feed(self, item: Frame | Missing) -> News:
        """Take the next frame, or the lack of one."""
        earlier, news = self.time, list[Report | Gap | Fixture]()
        self.time = max(earlier, item.time + (item.duration if isinstance(item, Frame) else 0))
        if isinstance(item, Missing):
            self.coverage.miss(item.time, item.reason)
        elif item.time - self.sampled_s >= self._interval() - _SLACK_S:
            if item.time - earlier > LONGEST_FAULT_S:  # A stream that has no frames says so, unless they were dropped.
                self.coverage.miss(item.time, OVERLOADED if self._is_live else SILENT)
            if item.is_late:
                waited_s = item.time - self.sampled_s
                if waited_s > SAMPLE_EVERY_S:
                    self._detect.late_s = item.time
                if waited_s > LONGEST_FAULT_S:  # A shorter wait is no cause of a gap, even beside spoilt frames.
                    self.coverage.miss(item.time, OVERLOADED)
            else:
                news = self._sample(item)
        return news + self._ended(item.time - HOLD_S, 0 if self._is_live else None)

    def finish(self) -> News:
        """End the events and the gap that are under way. A file in which nothing ever moved alarms as a photo would."""
        ended: News = []
        for fixture in self._scenery.constant() if self._changes.is_still and not self._is_live else ():
            track = Track.starting(fixture.first_s, fixture.best.box)
            track.update(fixture.last_s, fixture.best.box)
            ended += self._confirmed(track, fixture.best)
        gap, ended = self.coverage.gap_at(self.time), ended + self._ended(math.inf, None)
        self._voting.shutdown()
        return [*ended, gap] if gap else ended

    def doubt(self) -> str | None:
        """Return why a video that has ended with no gap and no event still cannot be called clear, if it cannot."""
        if not self.frames_screened:
            return self.coverage.last_reason or SILENT
        if self.sampled_s < 2 * SAMPLE_EVERY_S - _SLACK_S:
            return "is too short to confirm a firearm over several frames; screen its frames as photos"
        if suspected := [fixture for fixture in self._scenery.fixtures if fixture.is_suspected]:
            return suspected[0].reason
        if self._changes.pictures == 1:
            return FROZEN
        if any(len(track.looks) > 2 and all(shown for _, shown in track.looks) for track in self._candidates):
            return "ends as a possible firearm comes into view, too early to confirm it"
        return None

    def in_view(self) -> list[Event]:
        """Return the events whose firearms the last sampled frame showed, with their boxes there."""
        return [incident.current() for incident in self._incidents if incident.end_s == self.sampled_s]

    def _interval(self) -> float:
        is_fault_new = self._fault is not None and self.time - self.coverage.usable_s < LONGEST_FAULT_S
        return _HURRIED_EVERY_S if self._candidates or is_fault_new else SAMPLE_EVERY_S

    def _sample(self, frame: Frame) -> News:
        time, pixels = frame.time, frame.pixels
        if pixels.shape != self._size:
            self._masks.require_fit(*pixels.shape[:2])
        self.sampled_s, self._size = time, pixels.shape
        is_new = self._changes.add(self._masks.applied(pixels))
        if self._changes.has_moved or time - self._examined_s >= _REFRESH_S or (self._candidates and is_new):
            tracks = [*self._candidates, *(track for incident in self._incidents for track in incident.tracks)]
            self._firearms, self._fault = self._detect(pixels, time, np.reshape([own.box for own in tracks], (-1, 4)))
            self._changes.mark_examined()
            self._examined_s = time
        fault = frame.fault or self._fault or (None if is_new else FROZEN)
        sightings = [
            Sighting(time, pixels, self._screener.classes[kind], self._firearms[index : index + 1])
            for index, kind in enumerate(self._firearms.classes)
        ]
        is_scenery = self._scenery.holds(self._firearms.xyxy, self._changes.thumbnail, time)
        news: News = [*self._track(time, list(compress(sightings, ~is_scenery)), is_usable=fault is None)]
        news += filter(None, map(self._scenery.add, compress(sightings, is_scenery)))
        if fault:
            self.coverage.miss(time, fault)
            return news
        self.frames_screened += 1
        return [gap, *news] if (gap := self.coverage.cover(time)) else news

    def _track(self, time: float, sightings: list[Sighting], is_usable: bool) -> list[Report]:
        """Continue the tracks with the latest firearms, start new ones, and return the alerts that they raise."""
        owners = {track: incident for incident in self._incidents for track in incident.tracks}
        tracks, diagonal = [*owners, *self._candidates], math.hypot(*self._size[:2])
        reaches = [track.reach(time, diagonal) for track in tracks]
        continued = assign([track.box for track in tracks], reaches, np.array([own.box for own in sightings]))
        for index, track in enumerate(tracks):
            sighting = sightings[continued[index]] if index in continued else None
            if sighting or is_usable:  # A spoilt frame is no evidence against a firearm.
                track.update(time, sighting.box if sighting else None)
            if sighting and track in owners:
                owners[track].add(sighting)
            elif sighting and sighting.score >= self._candidates[track].score:
                self._candidates[track] = sighting
        for index in sorted(set(range(len(sightings))) - set(continued.values())):
            self._candidates[Track.starting(time, sightings[index].box)] = sightings[index]
        alerts = []
        for track in list(self._candidates):
            if track.is_confirmed:
                alerts += self._confirmed(track, self._candidates.pop(track))
            elif time - track.last_s > _UNCONFIRMED_S:
                del self._candidates[track]
        return alerts

    def _confirmed(self, track: Track, best: Sighting) -> list[Report]:
        """Return the alert for a newly confirmed track, or none if its carrier has an event already."""
        incident = Incident(track, best, self._vote if self._screener.finds_carriers else None)
        incident.has_votes(_LIVE_VOTE_S if self._is_live else None)
        if known := next(filter(incident.is_same_as, self._incidents), None):
            known.join(track, best)
            return []
        self._alerts = incident.number = self._alerts + 1
        self._incidents.append(incident)
        return [self._report(incident, has_ended=False)]

    def _ended(self, before_s: float, within_s: float | None) -> News:
        """End the events that were last seen before a time, and return those of them whose votes are in."""
        for incident in list(self._incidents):
            if incident.end_s < before_s:
                self._incidents.remove(incident)
                incident.ask(incident.best)
                self._ending.append(incident)
            else:
                incident.tracks = [track for track in incident.tracks if track.last_s >= before_s]
        done = [incident for incident in self._ending if incident.has_votes(within_s)]
        self._ending = [incident for incident in self._ending if incident not in done]
        return [self._report(incident, has_ended=True) for incident in done]

    def _report(self, incident: Incident, has_ended: bool) -> Report:
        return Report(incident.number, incident.event(), self._masks.applied(incident.best.pixels), has_ended)

    def _vote(self, sighting: Sighting) -> Future[Vote]:
        """Start the pair network on a frame. For a file it is awaited, so that the result does not depend on timing."""

        def vote() -> Vote:
            try:
                people, (scores,) = self._screener.associate(sighting.pixels, sighting.firearm)
            except Exception as error:
                _log.error("The carrier of a firearm could not be looked for: %s", error)
                raise
            return people.xyxy - np.tile(boxes.centres(sighting.box), 2), scores

        future = self._voting.submit(vote)
        if not self._is_live:
            future.exception()
        return future
