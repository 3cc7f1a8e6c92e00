"""The scans that RaadNet trains on: labelled ones, threat-free ones, and copies of those with projected threats."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rayscreen.engine.executor import Executor
from rayscreen.engine.outcomes import Omissions
from rayscreen.errors import InputError, Problem, some
from rayscreen.evaluation.folds import link
from rayscreen.lanes.body import builds
from rayscreen.lanes.body.labelled import match_labels, threat_free_labels, with_entries
from rayscreen.lanes.body.labels import ZoneTable
from rayscreen.lanes.body.pose.estimator import PoseEstimator
from rayscreen.lanes.body.pose.sources import PoseSource
from rayscreen.lanes.body.raadnet.config import Projection, RaadNetConfig
from rayscreen.lanes.body.raadnet.projection import projected
from rayscreen.lanes.body.zones.crops import Crops
from rayscreen.lanes.body.zones.store import CropStore, Entry


@dataclass(frozen=True)
class TrainingScan:
    """A usable scan in a crop store, with its labels."""

    store: CropStore
    entry: Entry
    name: str  # its id, after that of its set if that is not the labelled one
    labels: np.ndarray  # (17,)
    person: str | None = None

    def read(self) -> Crops:
        """Return its crops."""
        return self.store.read(self.entry.id)


@dataclass(frozen=True)
class Stored:
    """The scans of one folder, in a crop store."""

    folder: str
    store: CropStore
    entries: list[Entry]
    skipped: list[Problem]

    @classmethod
    def open(cls, url: str) -> Stored:
        """Return the scans of a finished crop store."""
        return cls(url, store := CropStore.open(url), store.whole_entries(), [])

    def labelled(self, table: ZoneTable) -> tuple[list[TrainingScan], Omissions]:
        """Return the usable scans that have labels, and what was left out."""
        entries, table, omissions = match_labels(self.entries, table, self.folder)
        return self._usable(entries, table, "", replace(omissions, skipped=self.skipped))

    def threat_free(self, prefix: str) -> tuple[list[TrainingScan], Omissions]:
        """Return the usable scans as threat-free ones, and what was left out."""
        table = threat_free_labels(self.folder, [entry.id for entry in self.entries])
        return self._usable(self.entries, table, prefix, Omissions(skipped=self.skipped))

    def _usable(
        self, entries: Sequence[Entry], table: ZoneTable, prefix: str, omissions: Omissions
    ) -> tuple[list[TrainingScan], Omissions]:
        omissions = with_entries(omissions, self.entries)
        scans = [
            TrainingScan(self.store, entry, prefix + entry.id, table.values[entry.id], table.people.get(entry.id))
            for entry in entries
            if entry.status == "usable"
        ]
        if not scans:
            raise InputError(f"has no usable scan: {some(omissions.lines(), 3)}", self.folder)
        return scans, omissions


def require_same_views(scans: Sequence[TrainingScan]) -> None:
    """Raise `InputError` unless all scans have the same views and posture, since a model knows only one set."""
    first = scans[0].entry
    for entry in {scan.entry.views: scan.entry for scan in scans}.values():
        if not entry.views.is_like(first.views):
            raise InputError(
                f"has {entry.views}, but {first.source} has {first.views}; train on each apart", entry.source
            )


def groups_of(scans: Sequence[TrainingScan], settings: RaadNetConfig) -> tuple[np.ndarray, bool]:
    """Return each scan's group, whose scans must share a fold, and whether the grouping used body measurements."""
    people: list[Hashable] = [at if scan.person is None else scan.person for at, scan in enumerate(scans)]
    unnamed = [at for at, scan in enumerate(scans) if scan.person is None]
    if by_build := bool(settings.group_by_build and unnamed):
        largest = len(scans) / len(unnamed) / (2 * settings.folds)
        for at, group in zip(unnamed, builds.group(np.array([scans[at].entry.build_mm for at in unnamed]), largest)):
            people[at] = (group,)
    return link(people, [scan.entry.digest for scan in scans]), by_build


def with_threats(
    scans: Sequence[TrainingScan], settings: Projection, folder: str, executor: Executor
) -> list[list[TrainingScan]]:
    """Write copies of each threat-free scan with projected threats into a store in `folder`, and return them."""
    store = CropStore(folder, scans[0].store.settings)
    source = PoseSource("ransac", scans[0].store.pose_model().parts())
    reads = list({scan.store.url: scan.store.file(scan.entry.id) for scan in scans}.values())
    start = lambda: partial(_write_copies, source.estimator(), settings, store)  # noqa: E731
    return list(executor.map("Projecting threats", start, scans, reads=reads))


def _write_copies(
    estimate: PoseEstimator, settings: Projection, store: CropStore, scan: TrainingScan
) -> list[TrainingScan]:
    copies = []
    for number, (crops, labels) in enumerate(projected(scan.read(), estimate, settings)):
        entry = replace(scan.entry, id=f"{scan.entry.digest}-{number}", digest=crops.digest())
        store.write(entry, crops)
        copies.append(TrainingScan(store, entry, entry.id, labels.astype(float)))
    return copies
