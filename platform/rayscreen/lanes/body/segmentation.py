"""The first stage of screening: from a scan to its joints, polygons and crops."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.lanes.body.frames import Unusable, quartered, working_frames
from rayscreen.lanes.body.geometry import JOINTS, ZONES
from rayscreen.lanes.body.pose import quality
from rayscreen.lanes.body.pose.estimator import Pose, PoseEstimator, Refine
from rayscreen.lanes.body.pose.keypoints import padded
from rayscreen.lanes.body.pose.sources import PoseSource
from rayscreen.lanes.body.scans.discovery import ScanPath
from rayscreen.lanes.body.scans.readers import Source, read_scan, read_scanner
from rayscreen.lanes.body.scans.scan import Scan, Scanner
from rayscreen.lanes.body.zones.crops import Crops, cut
from rayscreen.lanes.body.zones.polygons import Polygons, zone_polygons
from rayscreen.lanes.body.zones.views import why_unseen
from rayscreen.screening.screener import name_of


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The joints and zone polygons of one scan.

    Its properties are in pixels of the upright input, and number the views as the input does.
    """

    scan: Scan = field(repr=False)
    reason: str | None = None  # why the scan cannot be screened
    frames: np.ndarray | None = field(default=None, repr=False)  # working frames
    pose: Pose | None = field(default=None, repr=False)
    polygons_mm: Polygons = field(default_factory=dict, repr=False)

    @property
    def usable(self) -> bool:
        """Return whether the scan can be screened. If not, `reason` says why."""
        return self.reason is None

    @property
    def joint_names(self) -> tuple[str, ...]:
        """Return the names of the 15 joints, in the order of `joints` and `detected`."""
        return JOINTS

    @property
    def detected(self) -> np.ndarray:
        """Return the (views, 15, 2) joints before refinement. There are no views if no pose could be estimated."""
        return self._joint_pixels(self.pose.detected_mm if self.pose else None)

    @property
    def joints(self) -> np.ndarray:
        """Return the (views, 15, 2) joints after refinement. There are no views if no pose could be estimated."""
        return self._joint_pixels(self.pose.refined_mm if self.pose else None)

    @property
    def polygons(self) -> dict[int, dict[int, np.ndarray]]:
        """Return the zones' outlines, keyed by zone and then by view. The dict is empty if the scan is unusable."""
        views = self.scan.order.argsort().tolist()
        return {
            zone: {
                index: self.scan.to_pixels(self.polygons_mm[zone, view])
                for index, view in enumerate(views)
                if (zone, view) in self.polygons_mm
            }
            for zone in ZONES
            if self.usable
        }

    def crops(self) -> Crops:
        """Return the crops that the classifier takes, or raise `Unusable` if the scan cannot be screened."""
        if self.frames is None or not self.usable:
            raise Unusable(self.reason)
        return cut(self.frames, self.polygons_mm, self.scan.angles, self.scan.scanner.posture)

    def to_json(self) -> dict[str, Any]:
        """Return the joints, the polygons and the outcome of the quality check as a JSON-serialisable dict."""
        return {
            "usable": self.usable,
            "reason": self.reason,
            "disagreement_mm": round(float(np.median(self.pose.disagreement_mm)), 2) if self.pose else None,
            "joint_names": list(JOINTS),
            "detected": self.detected.round(2).tolist(),
            "joints": self.joints.round(2).tolist(),
            "polygons": {
                str(zone): {str(view): polygon.round(2).tolist() for view, polygon in views.items()}
                for zone, views in self.polygons.items()
            },
        }

    def _joint_pixels(self, points_mm: np.ndarray | None) -> np.ndarray:
        if points_mm is None:
            return np.empty((0, len(JOINTS), 2))
        return self.scan.to_pixels(points_mm[self.scan.order.argsort(), : len(JOINTS)])


def segment_with(estimate: PoseEstimator, scan: Scan, keypoints: np.ndarray | None = None) -> Segmentation:
    """Segment a scan with this pose estimator. Any `keypoints`, from a table, override the network's detections."""
    frames = pose = None
    angles, posture = scan.angles, scan.scanner.posture
    try:
        if unseen := why_unseen(angles):
            raise Unusable(unseen)
        frames = working_frames(scan)
        quarters = quartered(frames)
        pose = estimate(frames, quarters, angles, posture, None if keypoints is None else _in_mm(keypoints, scan))
        quality.check(pose, quarters, scan.order, posture)
    except Unusable as fault:
        return Segmentation(scan, str(fault), frames, pose)
    return Segmentation(scan, None, frames, pose, zone_polygons(pose, quarters))


def _in_mm(keypoints: np.ndarray, scan: Scan) -> np.ndarray:
    if len(keypoints) > len(scan.frames):
        raise Unusable(
            f"its keypoints go up to view {len(keypoints) - 1}, and its views are 0 to {len(scan.frames) - 1}"
        )
    points = padded(keypoints, len(scan.frames))[scan.order]
    return np.concatenate([scan.to_mm(points[..., :2]), points[..., 2:]], axis=-1)


class Segmenter:
    """Reads and segments scans. It takes each scan's id too, to look it up in a table of keypoints if there is one."""

    def __init__(self, source: PoseSource, scanner: Scanner | storage.Location | None = None) -> None:
        self._estimate, self._keypoints, self._scanner = source.estimator(), source.keypoints, read_scanner(scanner)

    def __call__(self, source: Source, scan_id: str) -> Segmentation:
        if self._keypoints is not None and scan_id not in self._keypoints:
            raise InputError(f"the table of keypoints has no scan {scan_id}")
        scan = read_scan(source, self._scanner)
        return segment_with(self._estimate, scan, self._keypoints[scan_id] if self._keypoints else None)


@cache
def _shipped_estimator(refine: Refine | None) -> PoseEstimator:
    return PoseSource.open(refine).estimator()


def segment(
    scan: Source,
    *,
    refine: Refine | None = None,
    pose: storage.Location | None = None,
    vpose: storage.Location | None = None,
    scanner: Scanner | storage.Location | None = None,
) -> Segmentation:
    """Find the joints and the 17 zones of one scan. `pose` and `vpose` replace the shipped networks."""
    if not (pose or vpose):
        return segment_with(_shipped_estimator(refine), read_scan(scan, scanner))
    return Segmenter(PoseSource.open(refine, pose, vpose), scanner)(scan, ScanPath.of(name_of(scan)).id)
