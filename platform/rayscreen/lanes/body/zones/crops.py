"""The classifier's inputs: a crop, a mask and a region composite vector (RCV) for each zone and view of a scan."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

from rayscreen.lanes.body.frames import HALF
from rayscreen.lanes.body.geometry import ZONES, Angles, Posture, to_pixels
from rayscreen.lanes.body.zones.polygons import Polygons
from rayscreen.lanes.body.zones.views import TSA, ViewSet, cropped, showing

SIZE = 80  # the paper's 160 x 160 pixels at half scale
MARGIN = 10  # kept on each side, for shifting, turning and zooming out
STORED = SIZE + 2 * MARGIN


@dataclass(frozen=True)
class Crops:
    """The crops of one scan with their polygons and RCVs, in the order of `views.pairs`."""

    pixels: np.ndarray  # (crops, 100, 100) uint8
    corners: np.ndarray  # (crops, 2): the top left (x, y) of each in its working frame
    vertices: np.ndarray  # (vertices, 2) of all the polygons, each in its crop's own pixels
    starts: np.ndarray  # (crops + 1,): where each polygon begins among them
    rcv: np.ndarray  # (crops, 17)
    views: ViewSet = TSA

    def digest(self) -> str:
        """Return a hash of the pixels, which is the same for copies of a scan and differs between scans."""
        return hashlib.sha256(self.pixels[:, ::9, ::9].tobytes()).hexdigest()[:16]

    @property
    def polygons(self) -> list[np.ndarray]:
        """Return each crop's zone outline as (vertices, 2), in the crop's own pixels."""
        return np.split(self.vertices, self.starts[1:-1])

    def frames(self) -> np.ndarray:
        """Return the working frames that the crops were cut from, with 0 wherever no crop reaches."""
        frames = np.zeros((len(self.views), *HALF[::-1]), np.uint8)
        for in_crops, in_frames in _overlaps(self.corners, self.views):
            frames[in_frames] = self.pixels[in_crops]
        return frames

    def middle_of(self, zone: int) -> np.ndarray:
        """Return (views, 4) boxes round the middle half of a zone in the working frames, or NaN where it is hidden."""
        outlines, boxes = self.outlines(), np.full((len(self.views), 4), np.nan)
        for view in showing(zone, self.views.angles):
            crop = self.views.crop_of(zone, view)
            outline: np.ndarray = outlines[int(self.starts[crop]) : int(self.starts[crop + 1])]
            low, high = outline.min(axis=0), outline.max(axis=0)
            boxes[view] = np.concatenate([low + (high - low) / 4, high - (high - low) / 4])
        return boxes

    def outlines(self) -> np.ndarray:
        """Return the `vertices` in pixels of the working frames."""
        return self.vertices + np.repeat(self.corners, np.diff(self.starts), axis=0)

    def masks(self, which: np.ndarray) -> np.ndarray:
        """Return the ROI masks of the crops at these indices: (len(which), 100, 100) uint8, 255 inside the polygon."""
        masks = np.zeros((len(which), STORED, STORED), np.uint8)
        fixed = np.rint(16 * (self.vertices - 0.5)).astype(np.int32)
        for mask, index in zip(masks, which):
            cv2.fillConvexPoly(mask, fixed[self.starts[index] : self.starts[index + 1]], 255, shift=4)
        return masks


def without_margin[Images: Any](images: Images) -> Images:
    """Return the central 80 x 80 pixels of stored crops or masks, which may be arrays or tensors."""
    return images[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


def cut(frames: np.ndarray, polygons: Polygons, angles: Angles, posture: Posture) -> Crops:
    """Return the crops around each zone's polygons in the working frames. Of 64 views, every fourth is cropped."""
    views, used = ViewSet.of(angles, posture), cropped(angles)
    outlines = [polygons[zone, used[view]] for zone, view in views.pairs]
    counts = [len(outline) for outline in outlines]
    starts = np.cumsum([0, *counts])
    vertices = to_pixels(np.concatenate(outlines), HALF)
    low, high = np.minimum.reduceat(vertices, starts[:-1]), np.maximum.reduceat(vertices, starts[:-1])
    corners = np.rint(((low + high) / 2).clip(0, HALF)).astype(int) - STORED // 2

    pixels = windows(frames if len(used) == len(frames) else frames[used], corners, views)
    local = (vertices - np.repeat(corners, counts, axis=0)).astype("f4")
    return Crops(pixels, corners, local, starts, _rcv(outlines, low, high, views), views)


def _overlaps(corners: np.ndarray, views: ViewSet) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """Yield, for each crop, the index of its part inside the frame: among the crops, and among the working frames."""
    low, high = corners.clip(0), (corners + STORED).clip(max=HALF)
    edges = np.hstack([low, high, low - corners, high - corners]).tolist()
    for crop, ((_, view), (x, y, right, bottom, *own)) in enumerate(zip(views.pairs, edges)):
        yield (crop, slice(own[1], own[3]), slice(own[0], own[2])), (view, slice(y, bottom), slice(x, right))


def windows(frames: np.ndarray, corners: np.ndarray, views: ViewSet) -> np.ndarray:
    """Return the pixels of the crops that have these corners in the working frames."""
    pixels = np.zeros((len(corners), STORED, STORED), np.uint8)
    for in_crops, in_frames in _overlaps(corners, views):
        pixels[in_crops] = frames[in_frames]
    return pixels


@cache
def _neighbours(views: ViewSet) -> tuple[np.ndarray, np.ndarray]:
    """Return each crop's zone index, and each two crops of one view."""
    zone_index, view = (np.array(views.pairs) - (1, 0)).T
    return zone_index, np.argwhere(np.triu(view[:, None] == view, 1))


def _rcv(outlines: list[np.ndarray], low: np.ndarray, high: np.ndarray, views: ViewSet) -> np.ndarray:
    """Return the region composite vectors (equation 1): each polygon's IoU with every zone's in the same view.

    `low` and `high` are the corners of the polygons' bounding boxes.
    """
    zone_index, neighbours = _neighbours(views)
    first, second = neighbours.T
    first, second = neighbours[((low[first] < high[second]) & (low[second] < high[first])).all(axis=1)].T
    areas = np.array([cv2.contourArea(outline) for outline in outlines])
    overlaps = [cv2.intersectConvexConvex(outlines[a], outlines[b])[0] for a, b in zip(first.tolist(), second.tolist())]
    smaller: np.ndarray = np.minimum(areas[first], areas[second])
    shared = np.array(overlaps).clip(0, smaller)
    rcv = np.eye(len(ZONES), dtype="f4")[zone_index]
    rcv[first, zone_index[second]] = rcv[second, zone_index[first]] = shared / np.maximum(
        areas[first] + areas[second] - shared, 1e-6
    )
    return rcv
