"""The adapter for GPUs, on the torch device that every machine has."""

import numpy as np
import pytest

import rayscreen
from rayscreen import boxes
from rayscreen.models.device import OnDevice, best_device


@pytest.mark.parametrize("lane", ["body", "baggage", "carrier"])
def test_pytorch_finds_what_the_exported_graph_finds(lane, models, samples):
    exported, moved = rayscreen.load(models[lane]), rayscreen.load(models[lane])
    for stage in moved.stages:
        moved.prepare(stage, best_device() or "cpu")
    assert isinstance(moved.networks(next(iter(moved.stages.values())).parts[0]), OnDevice)
    path = samples[lane]["alarm"]
    if lane == "body":
        np.testing.assert_allclose(moved.screen(path).zones, exported.screen(path).zones, atol=0.01)
        return
    wanted, got = (it.detect([path])[0].found for it in (exported, moved))  # the graph may be in 8 bits
    same = (boxes.iou(wanted.xyxy[0], got.xyxy) > 0.7) & (got.classes == wanted.classes[0])
    assert got.scores[same].max() == pytest.approx(wanted.scores[0], abs=0.15)
