"""A user's heatmap network for COCO's 17 keypoints, such as the paper's HRNet, as an ONNX file."""

import cv2
import numpy as np

from rayscreen.artifacts.runtime import Network
from rayscreen.errors import InputError
from rayscreen.lanes.body.geometry import AT, JOINTS, SIDE_OF, SIDES, Views
from rayscreen.lanes.body.pose.selection import select
from rayscreen.lanes.body.scans.frame_folders import colour_map

PART = "heatmaps"

_PAIRS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_KEYPOINTS = ("nose", *(f"{side}_{name}" for name in _PAIRS for side in ("left", "right")))
_LIMBS = [name for name in _KEYPOINTS if name in AT]
_MIDPOINTS = {"neck": "shoulder", "pelvis": "hip"}
_USUAL_SIZE = (256, 192)
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], "f4")  # ImageNet's


def limb_joints(network: Network, frames: np.ndarray, confined: bool = True, angles: Views | None = None) -> np.ndarray:
    """Return the joints that a COCO network finds, as (views, joints, 3): x and y in mm, and a confidence.

    The head, which COCO lacks, is NaN.
    """
    height, width = (
        side if isinstance(side, int) else usual for side, usual in zip(network.input_shapes[0][2:], _USUAL_SIZE)
    )
    palette = (colour_map("VIRIDIS") / np.float32(255) - _MEAN) / _STD  # the paper's frames are in that colour map
    images = (palette[cv2.resize(frame, (width, height))].transpose(2, 0, 1)[None] for frame in frames)
    maps = np.concatenate([network(np.ascontiguousarray(image, "f4"))[0] for image in images])
    if maps.ndim != 4 or maps.shape[1] != len(_KEYPOINTS):
        raise InputError(f"gives an output of shape {maps.shape[1:]}, and not 17 heatmaps")
    maps = np.nan_to_num(maps[:, [_KEYPOINTS.index(name) for name in _LIMBS]]).clip(1e-6)
    limbs, sharp = [AT[name] for name in _LIMBS], maps**4  # so that a wide Gaussian fits the window of its centroid
    joints = np.full((len(frames), len(JOINTS), 3), np.nan)
    joints[:, limbs, :2] = select(sharp / sharp.sum(axis=(2, 3), keepdims=True), confined, SIDE_OF[limbs], angles)[0]
    joints[:, limbs, 2] = maps.max(axis=(2, 3)).clip(max=1)
    for middle, name in _MIDPOINTS.items():
        joints[:, AT[middle]] = joints[:, [AT[f"{side}_{name}"] for side in SIDES]].mean(axis=1)
    return joints


def check(graph: bytes) -> None:
    """Raise `InputError` unless the ONNX graph maps an RGB image to 17 heatmaps."""
    try:
        limb_joints(Network(graph), np.zeros((1, 8, 8), np.uint8))
    except InputError:
        raise
    except Exception as error:  # ONNX Runtime's classes share no base of their own
        cause = str(error).splitlines()[0]
        raise InputError(
            f"is not an ONNX network from (1, 3, height, width) floats to heatmaps: {cause:.200}"
        ) from None
