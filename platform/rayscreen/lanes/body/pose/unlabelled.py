"""Prepares unlabelled scans for self-training the pose networks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rayscreen import config
from rayscreen.artifacts.device import tensors_of
from rayscreen.artifacts.export import export
from rayscreen.artifacts.folder import Part
from rayscreen.engine.outcomes import Omissions
from rayscreen.engine.run import Run
from rayscreen.errors import InputError, Problem, require, some
from rayscreen.io import storage
from rayscreen.lanes.body.frames import HALF, Unusable
from rayscreen.lanes.body.geometry import VIEWS, Posture
from rayscreen.lanes.body.pose import quality
from rayscreen.lanes.body.pose.estimator import PART, Pose, network_inputs
from rayscreen.lanes.body.pose.network import PoseGraph, PoseNet
from rayscreen.lanes.body.pose.sources import PoseSource
from rayscreen.lanes.body.scans.discovery import ScanPath
from rayscreen.lanes.body.scans.scan import Scanner
from rayscreen.lanes.body.segmentation import Segmenter

Records = Callable[[np.ndarray, Pose, Posture], np.ndarray]  # from working frames; it may raise `Unusable`


@dataclass(frozen=True)
class Posed:
    """A scan whose pose has been estimated, and the file of training records made from it."""

    scan: ScanPath
    file: str  # of its records
    records: int
    skeleton_mm: np.ndarray
    simulated: bool


@dataclass(frozen=True)
class Unlabelled:
    """The unlabelled scans that can be trained on, and those that were left out."""

    scans: list[Posed]
    omissions: Omissions

    @property
    def simulated(self) -> bool:
        """Return whether every scan is simulated."""
        return all(posed.simulated for posed in self.scans)

    @property
    def fingerprint(self) -> str:
        """Return a hash of the scans' skeletons, rounded to whole mm."""
        return config.fingerprint([posed.skeleton_mm.round().tolist() for posed in self.scans])

    def held_out(self, share: float) -> np.ndarray:
        """Return a (scans,) mask that holds out the first `share` of the scans, rounded up, for validation."""
        return np.arange(len(self.scans)) < math.ceil(share * len(self.scans))


def export_pose(graph: PoseGraph, examples: Sequence[tuple[np.ndarray, np.ndarray]]) -> Part:
    """Return the pose network as a part of a model folder, in float32."""
    return export(graph, examples, {"frames": (), "axes": ()}, ["heatmaps", "views"])


def in_float32(source: PoseSource) -> PoseSource:
    """Return the source with its pose network exported anew in float32, so that pseudo-labels have no 8-bit error."""
    graph = PoseGraph(PoseNet())
    graph.load_state_dict(tensors_of(source.parts[PART]))
    frames = np.random.default_rng(0).integers(256, size=(VIEWS, *HALF[::-1]), dtype=np.uint8)
    return replace(source, parts=source.parts | {PART: export_pose(graph, [network_inputs(frames)])})


def read_unlabelled(
    scans: Sequence[ScanPath], skipped: list[Problem], source: PoseSource, scanner: Scanner, records: Records, run: Run
) -> Unlabelled:
    """Find the pose of each scan, and write the `records` made from it into the run's work folder."""

    def start() -> Callable[[ScanPath], Posed | Unusable | str]:
        return partial(_read, Segmenter(source, scanner), records, run.work("examples"))

    done = list(run.executor.map("Reading scans", start, scans, reads=[scan.url for scan in scans]))
    omissions = Omissions(skipped=skipped).with_failures(
        (scan.given, str(outcome), isinstance(outcome, str))
        for scan, outcome in zip(scans, done)
        if not isinstance(outcome, Posed)
    )
    posed = [outcome for outcome in done if isinstance(outcome, Posed)]
    require(len(posed) >= 2, f"training needs 2 scans in which a person is found. {some(omissions.lines(), 3)}".strip())
    return Unlabelled(posed, omissions)


def _read(segment: Segmenter, records: Records, work: str, scan: ScanPath) -> Posed | Unusable | str:
    """Write a scan's records and return it as `Posed`, or return why it is unusable, or as a string why it is rejected.

    A scan whose views agree too little to be screened is kept, since such scans are what the network must learn.
    """
    try:
        found = segment(scan.url, scan.id)
        if found.frames is None or found.pose is None:
            return Unusable(found.reason)
        quality.check_learnable(found.pose)
        made = records(found.frames, found.pose, found.scan.scanner.posture)
    except InputError as error:
        return error.within(scan.url)
    except Unusable as fault:
        return fault
    storage.write(file := storage.join(work, scan.id), made.tobytes(), private=True, durable=False)
    return Posed(scan, file, len(made), found.pose.skeleton_mm, found.scan.simulated)
