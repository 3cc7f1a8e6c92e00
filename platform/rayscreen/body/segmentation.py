"""The first stage of screening: from a scan to its joints, polygons and crops."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, get_args

import numpy as np

from rayscreen.body.frames import Unusable, quartered, working_frames
from rayscreen.body.geometry import JOINTS, ZONES
from rayscreen.body.pose import quality
from rayscreen.body.pose.estimator import Pose, PoseEstimator, Refine, open_pose_model
from rayscreen.body.scans.readers import Source, read_scan
from rayscreen.body.scans.scan import Scan, Scanner
from rayscreen.body.zones.crops import Crops, cut
from rayscreen.body.zones.polygons import Polygons, zone_polygons
from rayscreen.config import require
from rayscreen.io import storage
from rayscreen.models.runtime import Networks


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Its properties are in pixels of the upright input, and number the views as the input does."""

    scan: Scan = field(repr=False)
    reason: str | None = None  # why the scan cannot be screened
    frames: np.ndarray | None = field(default=None, repr=False)  # working frames
    pose: Pose | None = field(default=None, repr=False)
    polygons_mm: Polygons = field(default_factory=dict, repr=False)

    @property
    def usable(self) -> bool:
        return self.reason is None

    @property
    def joint_names(self) -> tuple[str, ...]:
        return JOINTS

    @property
    def detected(self) -> np.ndarray:
        """(views, 15, 2) before refinement; no views if the frames could not even be looked at."""
        return self._joint_pixels(self.pose.detected_mm if self.pose else None)

    @property
    def joints(self) -> np.ndarray:
        """Likewise, after refinement."""
        return self._joint_pixels(self.pose.refined_mm if self.pose else None)

    @property
    def polygons(self) -> dict[int, dict[int, np.ndarray]]:
        """By zone, then by view. Empty unless the scan is usable."""
        order = self.scan.order.tolist()
        return {
            zone: {
                index: self.scan.to_pixels(self.polygons_mm[zone, view])
                for index, view in enumerate(order)
                if (zone, view) in self.polygons_mm
            }
            for zone in ZONES
            if self.usable
        }

    def crops(self) -> Crops:
        if self.frames is None or not self.usable:
            raise Unusable(self.reason)
        return cut(self.frames, self.polygons_mm)

    def to_json(self) -> dict[str, Any]:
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
        return self.scan.to_pixels(points_mm[self.scan.order, : len(JOINTS)])


class Segmenter:
    def __init__(self, networks: Networks, refine: Refine = "ransac") -> None:
        require(refine in get_args(Refine), f"refine is one of {', '.join(get_args(Refine))}, not {refine!r}")
        self._estimate = PoseEstimator(networks, refine)

    def __call__(self, scan: Scan) -> Segmentation:
        frames = pose = None
        try:
            frames = working_frames(scan)
            quarters = quartered(frames)
            pose = self._estimate(quarters)
            quality.check(pose, quarters, scan.order)
        except Unusable as fault:
            return Segmentation(scan, str(fault), frames, pose)
        return Segmentation(scan, None, frames, pose, zone_polygons(pose, quarters))


@cache
def _shipped_segmenter(refine: Refine) -> Segmenter:
    return Segmenter(Networks(open_pose_model(None)), refine)


def segment(
    scan: Source,
    *,
    refine: Refine = "ransac",
    pose: storage.Location | None = None,
    scanner: Scanner | storage.Location | None = None,
) -> Segmentation:
    """Find the joints and the 17 zones of one scan. `pose` is a model folder to use in place of the shipped one."""
    segmenter = Segmenter(Networks(open_pose_model(pose)), refine) if pose else _shipped_segmenter(refine)
    return segmenter(read_scan(scan, scanner))
