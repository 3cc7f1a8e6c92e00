"""The pose of a scan: heatmaps, selection, then refinement."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from rayscreen.body.geometry import JOINTS, VIEWS, project, view_axes
from rayscreen.body.pose import ransac
from rayscreen.body.pose.selection import select
from rayscreen.io import storage
from rayscreen.models.folder import ModelFolder
from rayscreen.models.runtime import Networks

PART = "pose"
INPUT_SIZE = (96, 128)  # width, height

Refine = Literal["ransac", "none"]


@dataclass(frozen=True)
class Pose:
    detected_mm: np.ndarray  # (views, landmarks, 2), each view on its own
    confidence: np.ndarray  # (views, landmarks)
    skeleton_mm: np.ndarray  # (landmarks, 3)
    refined_mm: np.ndarray  # (views, landmarks, 2)
    seems: np.ndarray  # (views, 17): how much each frame looks like each of 16 views, or like no whole person

    @property
    def disagreement_mm(self) -> np.ndarray:
        """(views, joints): from each detection to the skeleton's projection."""
        offsets = self.detected_mm - project(self.skeleton_mm, len(self.detected_mm))
        return np.linalg.norm(offsets[:, : len(JOINTS)], axis=2)


def open_pose_model(url: storage.Location | None) -> ModelFolder:
    """Any model folder with a pose part; by default the one in the package."""
    return ModelFolder.open(url or Path(__file__).with_name("weights"))


def network_inputs(quarters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.stack([cv2.resize(frame, INPUT_SIZE) for frame in quarters]), view_axes(len(quarters)).astype("f4")


class PoseEstimator:
    def __init__(self, networks: Networks, refine: Refine) -> None:
        self._networks, self._refine = networks, refine

    def __call__(self, quarters: np.ndarray) -> Pose:
        (frames, axes), network = network_inputs(quarters), self._networks(PART)
        outputs = [network(frames[at : at + VIEWS], axes[at : at + VIEWS]) for at in range(0, len(axes), VIEWS)]
        heatmaps, seems = map(np.concatenate, zip(*outputs))
        detected, confidence = select(heatmaps)
        skeleton = ransac.adjust(detected, confidence)
        refined = project(skeleton, len(axes)) if self._refine == "ransac" else detected
        return Pose(detected, confidence, skeleton, refined, seems)
