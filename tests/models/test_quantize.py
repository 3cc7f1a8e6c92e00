import cv2
import numpy as np
import torch
from torch import nn

from rayscreen.models import quantize
from rayscreen.models.export import export
from rayscreen.models.runtime import Network


def test_keeping_each_kernels_sum_brings_an_8_bit_graph_nearer_on_smooth_images(monkeypatch):
    torch.manual_seed(0)
    convolution, noise = nn.Conv2d(8, 8, 3), np.random.default_rng(0).random((8, 8, 4, 4), np.float32)
    convolution.weight.data[:, 0, 0, 0] = 1  # an outlier, as trained networks have, leaves the rest few steps
    images = [(np.stack([cv2.resize(it, (64, 64)) for it in image])[None],) for image in noise]
    graph = export(nn.Sequential(convolution), images[:1]).graph

    def error() -> float:
        exact, cheap = Network(graph), Network(quantize.quantized(graph, images, ["0"]))
        return np.median([np.abs(cheap(*image)[0] - exact(*image)[0]).mean() for image in images])

    kept = error()
    monkeypatch.setattr(quantize, "rounded_kernels", lambda weights: weights)
    assert 0 < kept < 0.6 * error()
