"""What rayscreen is timed against. Each runs on one core, in plain PyTorch, and gives its seconds for one input."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import timm
import torch
from torchvision.io import decode_image
from torchvision.models.detection import fasterrcnn_resnet50_fpn

import rayscreen
from common import best_of
from rayscreen.lanes.body.raadnet.config import PRESETS
from rayscreen.lanes.body.raadnet.inputs import slots, zone_inputs
from rayscreen.lanes.body.raadnet.network import Ensemble
from rayscreen.lanes.carrier.pretrained import PersonDetector

YOLO = "yolo26n.yaml"  # the newest nano model, with random weights
# It finds nothing then, and so spends nothing on its boxes. Its ONNX graph is timed alone, with no decoding.
_TIMING = """
import json, sys, timeit, numpy, onnxruntime, torch
from ultralytics import YOLO
name, images = json.loads(sys.argv[1])
options, model, times = onnxruntime.SessionOptions(), YOLO(name), []
options.intra_op_num_threads = 1
graph = onnxruntime.InferenceSession(YOLO(name).export(format="onnx", dynamic=True, simplify=False), options)
for url, size in images:
    model.predict(url, imgsz=size, verbose=False)
    torch.set_num_threads(1)
    feed = {"images": numpy.zeros((1, 3, *size), "f4")}
    calls = (lambda: model.predict(url, imgsz=size, verbose=False), lambda: graph.run(None, feed))
    times.append([min(timeit.repeat(call, number=1, repeat=3)) for call in calls])
print(json.dumps(numpy.mean(times, axis=0).tolist()))
"""


@torch.inference_mode()
def hrnet() -> float:
    """HRNet-W32 on a scan's 16 frames at 256 x 192, without the classification head that a pose network lacks."""
    network = timm.create_model("hrnet_w32", features_only=True, feature_location="", out_indices=[1]).eval()
    return best_of(4, lambda: network(torch.ones(16, 3, 256, 192)))


@torch.inference_mode()
def paper_ensemble(scan: Path) -> float:
    """From file to logits, behind our own pose network."""
    ensemble = Ensemble.untrained(PRESETS["paper"]).eval()

    def screen() -> None:
        crops = rayscreen.segment(scan).crops()
        for which in slots("paper"):
            ensemble(*map(torch.from_numpy, zone_inputs(crops, which)))

    return best_of(3, screen)


@torch.inference_mode()
def faster_rcnn(images: Sequence[str]) -> float:
    """torchvision's, at its defaults. Random weights change none of its work: it always describes 1,000 proposals."""
    network = fasterrcnn_resnet50_fpn(weights_backbone=None).eval()
    return best_of(2, lambda: [network([decode_image(url, "RGB") / 255]) for url in images]) / len(images)


def yolo(python: str, images: Sequence[tuple[str, Sequence[int]]]) -> list[float]:
    """YOLO's `predict` on each (file, input size), and then its ONNX graph."""
    return json.loads(ultralytics(python, _TIMING, [YOLO, images], OMP_NUM_THREADS="1").splitlines()[-1])


def ultralytics(python: object, program: str, argument: object, **variables: str) -> str:
    """What a program prints in Ultralytics' environment. It is under the AGPL, so it has one of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": scratch} | variables
        command = [os.path.abspath(str(python)), "-c", program, json.dumps(argument)]
        return subprocess.check_output(command, env=env, cwd=scratch, text=True)


@torch.inference_mode()
def detr(network: PersonDetector) -> float:
    return best_of(3, lambda: network(torch.rand(1, 750, 1333, 3)))
