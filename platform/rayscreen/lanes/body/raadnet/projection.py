"""Threat image projection for body scans: simulated objects, drawn in 3-D onto scans of threat-free people.

A simulated body is stood in the scan's pose, and rendered bare and then with the objects. The ratio of the two echoes
is multiplied into the scan's own frames, so every view shows an object where it would lie, or hides it.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from rayscreen.lanes.body.frames import HALF, quartered
from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.pose.estimator import PoseEstimator
from rayscreen.lanes.body.raadnet.config import Projection
from rayscreen.lanes.body.simulator.clothing import clutter
from rayscreen.lanes.body.simulator.people import person_like
from rayscreen.lanes.body.simulator.render import STYLES, Optics, echoes
from rayscreen.lanes.body.simulator.threats import conceal, draw_threat
from rayscreen.lanes.body.simulator.tubes import Tube, build_body
from rayscreen.lanes.body.zones.crops import Crops, windows

_FLOOR = 0.12  # of the skin's echo, added to both sides of the ratio so that it stays near 1 where both are dark


def projected(crops: Crops, estimate: PoseEstimator, settings: Projection) -> Iterator[tuple[Crops, np.ndarray]]:
    """Yield copies of a scan with threats and harmless decoys, each with its 17 labels. They depend on it alone."""
    frames, views, rng = crops.frames(), crops.views, np.random.default_rng(int(crops.digest(), 16))
    skeleton = estimate(frames, quartered(frames), views.angles, views.posture).skeleton_mm
    body, optics = build_body(person_like(skeleton, rng), skeleton, rng), STYLES["usual"].optics(rng)
    bare = _working_echoes(body, optics, crops)
    floor, own_floor = (_FLOOR * _skin(images) for images in (bare, frames))
    for _ in range(settings.copies):
        laden, labels = copy.deepcopy(body), rng.random(len(ZONES)) < settings.share
        clutter(laden, rng)  # The decoys, without which a model would learn to alarm on whatever was drawn.
        for zone in np.compress(labels, ZONES).tolist():
            conceal(draw_threat(zone, rng, settings.shapes), laden, rng, subtle=rng.random() < settings.subtle)
        ratio = (_working_echoes(laden, optics, crops) + floor) / (bare + floor)
        changed = ((frames + own_floor) * ratio - own_floor).clip(0)
        changed *= 255 / changed.max(axis=(1, 2), keepdims=True).clip(255)  # as each frame was stretched
        yield replace(crops, pixels=windows(changed.round().astype(np.uint8), crops.corners, views)), labels


def _working_echoes(body: dict[str, Tube], optics: Optics, crops: Crops) -> np.ndarray:
    rendered = echoes(body, optics, crops.views.angles)
    return np.stack([cv2.resize(echo, HALF, interpolation=cv2.INTER_AREA) for echo in rendered])


def _skin(images: np.ndarray) -> np.ndarray:
    """Return the brightness of lit skin in each view, as (views, 1, 1)."""
    return np.quantile(images[:, ::4, ::4], 0.98, axis=(1, 2), keepdims=True).astype(np.float32)
