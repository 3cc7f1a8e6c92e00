"""Where a pose comes from: the shipped networks, or what `--pose` and `--vpose` name."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import get_args

import safetensors.numpy

from rayscreen.artifacts.folder import ModelFolder, Part
from rayscreen.artifacts.runtime import Network, with_graph
from rayscreen.errors import errors_for_path, require
from rayscreen.io import storage
from rayscreen.lanes.body.geometry import Posture
from rayscreen.lanes.body.pose import coco
from rayscreen.lanes.body.pose.estimator import LOWERED, PART, PoseEstimator, Refine
from rayscreen.lanes.body.pose.keypoints import Keypoints, read_keypoints
from rayscreen.lanes.body.vpose.inputs import PART as REFINER

_INT8_FILE = f"{PART}.int8"  # where `train pose` of 0.5.0 put the 8-bit graph, beside a float one
_MAX_GRAPH_BYTES = 2**31


def shipped(method: str, posture: Posture = "up") -> ModelFolder:
    """Return the model folder that ships with the package for a method: `pose`, for either posture, or `vpose`."""
    return ModelFolder.open(Path(__file__).parent.parent / method / ("weights" if posture == "up" else "weights_down"))


@dataclass(frozen=True)
class PoseSource:
    """The networks that poses are estimated with, and any table of keypoints that overrides them.

    The rayscreen heatmap network is always among the parts. The quality check needs it, and it supplies the landmarks
    that other sources lack.
    """

    refine: Refine
    parts: dict[str, Part] = field(repr=False)
    keypoints: Keypoints | None = field(default=None, repr=False)
    simulated: bool = True  # its networks have seen simulations only

    @classmethod
    def open(
        cls,
        refine: Refine | None = None,
        pose: storage.Location | None = None,
        vpose: storage.Location | None = None,
    ) -> PoseSource:
        """Open the networks. `pose` is a model folder, a COCO heatmap network's .onnx file, or a table of keypoints."""
        refine = refine or ("vpose" if vpose else "ransac")
        require(refine in get_args(Refine), f"refine is one of {', '.join(get_args(Refine))}, not {refine!r}")
        require(refine == "vpose" or not vpose, f"--vpose cannot apply to --refine {refine}")
        url = os.fspath(pose) if pose else None
        file = url if url and not storage.is_folder(url) else None
        model = ModelFolder.open(url) if url and not file else shipped("pose")
        parts = {name: model.part(name) for name in (PART, LOWERED, coco.PART) if name == PART or model.has(name)}
        if file or not url:
            parts[LOWERED] = shipped("pose", "down").part(PART)
        if _INT8_FILE in model.card.files:
            parts[PART] = with_graph(parts[PART], model.read(_INT8_FILE))
        keypoints = None
        if file and storage.suffix(file) == ".onnx":
            with errors_for_path(file):
                coco.check(graph := storage.read_bytes(file, _MAX_GRAPH_BYTES))
            parts[coco.PART] = Part(safetensors.numpy.save({}), graph)
        elif file:
            keypoints = read_keypoints(file)
        if refine == "vpose":
            refiner = ModelFolder.open(vpose) if vpose else model if model.has(REFINER) else shipped("vpose")
            parts[REFINER] = refiner.part(REFINER)
        return cls(refine, parts, keypoints, model.card.simulated)

    def estimator(self) -> PoseEstimator:
        """Return a pose estimator that loads each of these networks when it first needs it."""
        return PoseEstimator(cache(lambda part: Network(self.parts[part].graph)), self.parts.keys(), self.refine)
