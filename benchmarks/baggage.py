"""From file to boxes on one core, beside torchvision's Faster R-CNN at its defaults.

    python benchmarks/baggage.py MODEL IMAGES...

The peer has random weights, which changes none of its work: it always describes 1,000 proposals.
"""

import os
import sys

os.environ["OMP_NUM_THREADS"] = "1"

import cv2
import numpy as np
import torch
from torchvision.io import decode_image
from torchvision.models.detection import fasterrcnn_resnet50_fpn

import rayscreen
from common import best_of, print_table, verdict
from rayscreen.io.images import find_images

SAMPLE, PEER_SAMPLE = 40, 4


def main() -> None:
    model, *folders = sys.argv[1:]
    cv2.setNumThreads(1)
    screener, peer = rayscreen.load(model), fasterrcnn_resnet50_fpn(weights_backbone=None).eval()

    @torch.inference_mode()
    def theirs(url: str) -> None:
        peer([decode_image(url, "RGB") / 255])

    def mean_seconds(work, urls: list[str], count: int) -> float:
        return np.mean([best_of(2, lambda url=url: work(url)) for url in urls[:: max(len(urls) // count, 1)][:count]])

    rows, targets = [], {}
    for folder in folders:
        urls = find_images([folder])
        ours, other = mean_seconds(screener.screen, urls, SAMPLE), mean_seconds(theirs, urls, PEER_SAMPLE)
        rows.append([folder, f"{1000 * ours:.0f} ms", f"{1000 * other:.0f} ms", f"{other / ours:.1f}"])
        targets[f"{folder}: at least 20 times as fast"] = other / ours >= 20
    print_table(["images", "rayscreen", "torchvision", "ratio"], rows)
    verdict(targets)


if __name__ == "__main__":
    main()
