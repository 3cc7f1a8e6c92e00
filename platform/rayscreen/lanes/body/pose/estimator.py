"""The pose of a scan: heatmaps, selection, then refinement."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from rayscreen.lanes.body.geometry import JOINTS, VIEWS, Angles, Posture, Views, project, view_axes
from rayscreen.lanes.body.pose import coco, ransac
from rayscreen.lanes.body.pose.selection import select
from rayscreen.lanes.body.vpose import inputs as vpose

PART, LOWERED = "pose", "lowered"  # The second, if there is one, takes the place of the first for lowered arms.
INPUT_SIZE = (96, 128)  # width, height

Refine = Literal["ransac", "vpose", "none"]


@dataclass(frozen=True)
class Pose:
    """The landmarks of one scan: as detected in each view, as a 3-D skeleton, and after refinement."""

    detected_mm: np.ndarray  # (views, landmarks, 2), each view on its own
    confidence: np.ndarray  # (views, landmarks)
    skeleton_mm: np.ndarray  # (landmarks, 3)
    refined_mm: np.ndarray  # (views, landmarks, 2)
    seems: np.ndarray  # (views, 17): the probability that a frame shows each of 16 views, or no whole person
    angles: Angles

    @property
    def disagreement_mm(self) -> np.ndarray:
        """Return the (views, joints) reprojection errors: from each detection to the skeleton's projection."""
        offsets = self.detected_mm - project(self.skeleton_mm, self.angles)
        return np.linalg.norm(offsets[:, : len(JOINTS)], axis=2)


def network_inputs(quarters: np.ndarray, views: Views = VIEWS) -> tuple[np.ndarray, np.ndarray]:
    """Return the pose network's inputs for quarter-scale frames: the resized frames and their angles' (cos, sin)."""
    return np.stack([cv2.resize(frame, INPUT_SIZE) for frame in quarters]), view_axes(views).astype("f4")


class PoseEstimator:
    """Estimates a scan's pose from its frames, by detecting landmarks in each view and then refining them."""

    def __init__(self, networks: Callable[[str], Any], available: Collection[str], refine: Refine) -> None:
        """Take a function that returns a network by its name, and the names that are `available` from it."""
        self._networks, self._refine = networks, refine
        parts = [PART, *(part for part in (LOWERED, coco.PART) if part in available)]
        if refine == "vpose":
            parts.append(vpose.PART)
        self.parts = tuple(parts)

    def heatmaps(self, quarters: np.ndarray, views: Views, posture: Posture = "up") -> tuple[np.ndarray, np.ndarray]:
        """Return the landmark heatmaps and the view probabilities of quarter-scale frames."""
        frames, axes = network_inputs(quarters, views)
        network = self._networks(LOWERED if posture == "down" and LOWERED in self.parts else PART)
        batches = np.resize(np.arange(len(axes)), (math.ceil(len(axes) / VIEWS), VIEWS))  # The graph takes 16 frames.
        heatmaps, seems = map(np.concatenate, zip(*(network(frames[batch], axes[batch]) for batch in batches)))
        return heatmaps[: len(axes)], seems[: len(axes)]

    def __call__(
        self,
        frames: np.ndarray,
        quarters: np.ndarray,
        angles: Angles,
        posture: Posture,
        given_mm: np.ndarray | None = None,
    ) -> Pose:
        """Return the pose of a scan, from its working frames and their quarter-scale copies.

        `given_mm` is (views, joints, 3), with confidences. Where it is not NaN, it replaces the network's detections.
        """
        heatmaps, seems = self.heatmaps(quarters, angles, posture)
        detected, confidence = select(heatmaps, angles=angles)
        if given_mm is None and coco.PART in self.parts:
            given_mm = coco.limb_joints(self._networks(coco.PART), frames, angles=angles)
        if given_mm is not None:
            known = np.nonzero(np.isfinite(given_mm[..., 0]))
            detected[known], confidence[known] = given_mm[known][:, :2], given_mm[known][:, 2]
        skeleton = ransac.adjust(detected, confidence, angles)
        if self._refine == "vpose" and vpose.applies(angles, posture):
            refined = vpose.corrected(self._networks(vpose.PART), vpose.turns(detected, confidence, skeleton))
        else:
            refined = detected if self._refine == "none" else project(skeleton, angles)
        return Pose(detected, confidence, skeleton, refined, seems, angles)
