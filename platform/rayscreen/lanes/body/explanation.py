"""Explains a zone's alarm by scoring each view alone, and then sliding a window over the best views' masks."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from PIL import Image, ImageDraw

from rayscreen.evaluation.metrics import sigmoid
from rayscreen.lanes.body import avatar
from rayscreen.lanes.body.findings import Evidence, ExplainedFinding, ZoneFinding
from rayscreen.lanes.body.frames import HALF, working_frames
from rayscreen.lanes.body.geometry import AT, to_mm, to_pixels, view_axes
from rayscreen.lanes.body.raadnet.inputs import zone_inputs
from rayscreen.lanes.body.scans.readers import Source, read_scan
from rayscreen.lanes.body.scans.scan import Scanner
from rayscreen.lanes.body.segmentation import Segmentation
from rayscreen.lanes.body.zones.crops import MARGIN, SIZE, Crops
from rayscreen.lanes.body.zones.polygons import bone_of
from rayscreen.lanes.body.zones.views import cropped
from rayscreen.screening.results import Result

_MOST_VIEWS = 3
_WINDOW, _STEP = 32, 16  # in a crop's pixels; about a threat's size
_SIDES = ("front", "left", "back", "right")
_PANEL = (300, 629)  # of square pixels, and about as tall as the figure


@dataclass(frozen=True)
class Layout:
    """The mapping from working frames back to the views and pixels of the user's scan."""

    views: np.ndarray  # the index in the user's file of each cropped view
    corner: np.ndarray  # a working frame's top left corner, in the scan's pixels
    pixel: np.ndarray  # the size of a working frame's pixel, likewise
    joints: np.ndarray  # (cropped views, landmarks, 2) in pixels of the working frames

    @classmethod
    def of(cls, segmentation: Segmentation) -> Layout:
        """Return the layout of a usable scan."""
        assert segmentation.pose
        scan, used = segmentation.scan, cropped(segmentation.scan.angles)
        corner, next_ = scan.to_pixels(to_mm(np.array([(0, 0), (1, 1)]), HALF))
        return cls(scan.order[used], corner, next_ - corner, to_pixels(segmentation.pose.refined_mm[used], HALF))


def explained(
    finding: ZoneFinding, crops: Crops, slots: np.ndarray, layout: Layout, logit: Callable[..., float]
) -> ExplainedFinding:
    """Return the finding with its evidence: up to three views that score highest alone, and a box in each.

    `slots` holds the indices of the zone's crops, and `logit` scores one zone's network inputs.
    """
    alone = {crop: zone_inputs(crops, np.full_like(slots, crop)) for crop in np.unique(slots).tolist()}
    logits = {crop: logit(*inputs) for crop, inputs in alone.items()}
    ranked = sorted(logits, key=lambda crop: -logits[crop])
    evidence, corners = [], []
    for crop in [crop for crop in ranked[:_MOST_VIEWS] if logits[crop] > 0] or ranked[:1]:
        corner = crops.corners[crop] + MARGIN + _best_window(*alone[crop], logit)
        corners.append(corner)
        box = layout.corner + layout.pixel * np.array([corner, corner + _WINDOW]).clip(0, HALF)
        score = round(float(sigmoid(np.array(logits[crop]))), 4)
        evidence.append(
            Evidence(int(layout.views[crops.views.pairs[crop][1]]), score, tuple(box.ravel().round(1).tolist()))
        )
    side, place = on_figure(crops, ranked[0], corners[0] + _WINDOW / 2, layout.joints)
    return ExplainedFinding(finding.label, finding.score, finding.zone, tuple(evidence), side, place)


def on_figure(crops: Crops, crop: int, point: np.ndarray, joints: np.ndarray) -> tuple[str, tuple[float, float]]:
    """Return the side of the body that a crop shows, and the place on the neutral figure of a point in its frame.

    The place is as far along and across the figure's zone as the point is in the scan's, so it says nothing of the
    person's shape. What a view from the side shows lies on that edge of the figure's zone.
    """
    zone, view = crops.views.pairs[crop]
    start, end = (joints[view, AT[name]] for name in bone_of(zone))
    axes, outline = _axes(end - start), crops.polygons[crop] + crops.corners[crop]
    low, high = _extent(outline, axes)
    along, across = (2 * (axes @ point - low) / np.maximum(high - low, 1) - 1).clip(-1, 1)
    cos, sin = view_axes(crops.views.angles)[view]
    corners, bone = avatar.zone_outline(zone)
    low, high = _extent(corners, axes := _axes(bone))
    shares = np.array([along, np.clip(across * cos + sin * axes[1, 0] * (1 - across**2) ** 0.5, -1, 1)])
    x, y = (((low + high) / 2 + 0.8 * shares * (high - low) / 2) @ axes).round(1).tolist()
    return _SIDES[round(crops.views.angles[view] / 90) % 4], (x, y)


def _axes(bone: np.ndarray) -> np.ndarray:
    """Return the unit vectors along a bone and across it."""
    x, y = bone / max(float(np.linalg.norm(bone)), 1e-6)
    return np.array([(x, y), (y, -x)])


def _extent(outline: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    seen = outline @ axes.T
    return seen.min(axis=0), seen.max(axis=0)


def on_scan(source: Source, scanner: Scanner, result: Result) -> Image.Image:
    """Return the neutral figure, and beside it each view that has evidence, with its boxes. This shows the body."""
    figure, boxes = avatar.draw(result), defaultdict(list)
    if result.zones is None:
        return figure
    for finding in result.findings:
        if isinstance(finding, ExplainedFinding):
            for evidence in finding.evidence:
                boxes[evidence.view].append((finding.zone, evidence.box))
    scan = read_scan(source, scanner)
    frames, views = working_frames(scan), sorted(boxes) or [int(scan.order[0])]
    sheet = Image.new("RGB", (figure.width + _PANEL[0] * len(views), figure.height))
    sheet.paste(figure)
    for column, view in enumerate(views):
        frame = np.sqrt(255.0 * frames[scan.order.argsort()[view]]).astype(np.uint8)
        pen = ImageDraw.Draw(panel := Image.fromarray(cv2.resize(frame, _PANEL)).convert("RGB"))
        pen.text((6, 4), f"view {view}", "white")
        for zone, box in boxes[view]:
            corners = to_pixels(scan.to_mm(np.reshape(box, (2, 2))), _PANEL).ravel().tolist()
            pen.rectangle(corners, outline="red", width=2)
            pen.text((corners[0] + 4, corners[1] + 2), str(zone), "yellow")
        sheet.paste(panel, (figure.width + column * _PANEL[0], 0))
    return sheet


def _best_window(pixels: np.ndarray, masks: np.ndarray, rcv: np.ndarray, logit: Callable[..., float]) -> np.ndarray:
    """Return the top left corner of the window that scores highest when the mask is limited to it.

    The corner is a softmax-weighted mean, so windows that score well below the best hardly count.
    """
    corners, logits = [], []
    for x, y in product(range(0, SIZE - _WINDOW + 1, _STEP), repeat=2):
        window, kept = np.s_[..., y : y + _WINDOW, x : x + _WINDOW], np.zeros_like(masks)
        kept[window] = masks[window]
        if kept.any() or not masks.any():
            corners.append((x, y))
            logits.append(logit(pixels, kept, rcv))
    return np.average(corners, axis=0, weights=np.exp(np.array(logits) - max(logits)))
