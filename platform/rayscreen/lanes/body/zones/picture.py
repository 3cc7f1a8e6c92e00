"""A contact sheet of a segmentation. The body is a neutral figure unless the scan itself is asked for."""

from itertools import batched

import cv2
import numpy as np

from rayscreen.io import images
from rayscreen.io.outputs import claim_file
from rayscreen.lanes.body.geometry import AT, BONES, FIELD_MM, ZONES, to_pixels
from rayscreen.lanes.body.segmentation import Segmentation
from rayscreen.lanes.body.zones.views import cropped

_PANEL = (250, 524)  # 4 mm pixels, square unlike the scanner's
_PER_ROW = 8
_HUES = np.array([[(zone * 67 % 180, 190, 255) for zone in ZONES]], np.uint8)
_COLOURS = dict(zip(ZONES, cv2.cvtColor(_HUES, cv2.COLOR_HSV2RGB)[0].tolist()))
_FIGURE, _BACKGROUND, _INK = (88, 92, 100), 24, (235, 235, 235)
_WARNING_COLOUR, _DETECTION_COLOUR = (255, 120, 110), (255, 90, 90)
_WARNING_AT, _VIEW_LABEL_AT = (8, 44), (8, 18)  # where each text starts, in pixels
_GIRTH_MM = {"pelvis": 260, "hip": 150, "knee": 130, "ankle": 95, "neck": 90}  # of the bone that ends here


def write_picture(url: str, segmentation: Segmentation, show_scan: bool, overwrite: bool) -> None:
    """Write the contact sheet to an image file, which must be new or an earlier sheet unless `overwrite` is given."""
    with claim_file(url, lambda file: images.has_comment(file, images.ZONES), overwrite):
        images.write_image(url, draw(segmentation, show_scan), images.ZONES)


def draw(segmentation: Segmentation, show_scan: bool = False) -> np.ndarray:
    """Return an RGB contact sheet of up to 16 views. Dots are the refined joints and crosses the detections."""
    order = segmentation.scan.order
    views = sorted(cropped(segmentation.scan.angles), key=order.__getitem__)
    panels = [_panel(segmentation, order[view], view, show_scan) for view in views]
    panels += [np.full_like(panels[0], _BACKGROUND)] * (-len(panels) % _PER_ROW)
    sheet = np.vstack([np.hstack(row) for row in batched(panels, _PER_ROW, strict=True)])
    if segmentation.reason:
        _write(sheet, f"Not usable: {segmentation.reason}", _WARNING_AT, _WARNING_COLOUR, 0.7)
    return sheet


def _panel(segmentation: Segmentation, label: int, view: int, show_scan: bool) -> np.ndarray:
    panel = np.full((*_PANEL[::-1], 3), _BACKGROUND, np.uint8)
    pose = segmentation.pose
    if show_scan and segmentation.frames is not None:
        frame = np.sqrt(255.0 * segmentation.frames[view])
        panel[:] = cv2.resize(frame, _PANEL)[..., None]
    elif pose:
        _figure(panel, _pixels(pose.refined_mm[view]))
    for (zone, shown_in), polygon in segmentation.polygons_mm.items():
        if shown_in == view:
            cv2.polylines(panel, [_pixels(polygon)], True, _COLOURS[zone], 1, cv2.LINE_AA)
            _write(panel, str(zone), (_pixels(polygon.mean(axis=0)) + np.array([-6, 4])).tolist(), _COLOURS[zone], 0.4)
    if pose:
        for joint, detection in zip(_pixels(pose.refined_mm[view]).tolist(), _pixels(pose.detected_mm[view]).tolist()):
            cv2.drawMarker(panel, detection, _DETECTION_COLOUR, cv2.MARKER_CROSS, 5)
            cv2.circle(panel, joint, 2, _INK, -1)
    _write(panel, f"view {label}", _VIEW_LABEL_AT, _INK, 0.45)
    return panel


def _figure(panel: np.ndarray, joints: np.ndarray) -> None:
    per_mm = _PANEL[0] / FIELD_MM[0]
    for start, end in BONES:
        girth = round(_GIRTH_MM.get(end.split("_")[-1], 80) * per_mm)
        cv2.line(panel, joints[AT[start]].tolist(), joints[AT[end]].tolist(), _FIGURE, girth, cv2.LINE_AA)
    cv2.circle(panel, joints[AT["head"]].tolist(), round(90 * per_mm), _FIGURE, -1, cv2.LINE_AA)


def _pixels(points_mm: np.ndarray) -> np.ndarray:
    return to_pixels(points_mm, _PANEL).astype(np.int32)


def _write(image: np.ndarray, text: str, at: tuple[int, int], colour: tuple[int, ...], scale: float) -> None:
    cv2.putText(image, text, at, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)
