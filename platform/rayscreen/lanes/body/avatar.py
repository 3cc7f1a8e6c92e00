"""A neutral figure with the 17 zones, seen from the front. Its shape is not derived from any scan."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rayscreen.lanes.body.findings import ConcealedFinding, ExplainedFinding, ZoneFinding
from rayscreen.screening.results import Result


def mirrored(left_half: Mapping[tuple[int, int], Sequence[tuple[int, int]]]) -> dict[int, np.ndarray]:
    """Return the outlines of pairs of zones, right and left, given that of the left one."""
    return {
        zone: np.multiply(outline, (side, 1))
        for zones, outline in left_half.items()
        for zone, side in zip(zones, (-1, 1))
    }


# x is toward the figure's left and y is up. The back, zone 17, is drawn beside the figure.
_LEFT_HALF = {
    (1, 3): [(17, 146), (17, 132), (46, 147), (37, 157)],
    (2, 4): [(37, 157), (46, 147), (49, 153), (31, 192), (21, 187)],
    (6, 7): [(0, 124), (17, 124), (16, 96), (0, 96)],
    (8, 10): [(6, 96), (16, 96), (23, 68), (7, 68), (6, 76)],
    (11, 12): [(7, 68), (23, 68), (25, 46), (11, 46)],
    (13, 14): [(11, 46), (25, 46), (28, 22), (15, 22)],
    (15, 16): [(15, 22), (28, 22), (29, 7), (35, 0), (17, 0)],
}
_CHEST = np.array([(-17, 146), (17, 146), (17, 124), (-17, 124)])
_BONES = {1: (-24, 13), 3: (24, 13), 2: (17, 38), 4: (-17, 38)}  # The other zones' run straight down.

HEAD = ((0, 159), 10.5)  # centre and radius
OUTLINES: dict[int, np.ndarray] = {
    **mirrored(_LEFT_HALF),
    5: _CHEST,
    9: np.array([(-6, 96), (6, 96), (6, 76), (-6, 76)]),
    17: _CHEST + np.array([44, -28]),
}


_PIXELS_PER_UNIT = 3
_SIZE = (390, 640)  # the image's width and height
_ORIGIN = (165, 625)  # the pixel between the figure's feet
_SPOT, _SPOT_RADIUS = "#ffe600", 9
_FILLS = {"clear": "#b9c0ca", "alarm": "#e0002a", "inconclusive": "#f0b429"}


def draw(result: Result) -> Image.Image:
    """Return the figure under the decision, with alarmed zones in red. An inconclusive scan's figure is all amber.

    An explained finding has a spot where its evidence lies, with the side of the body that it is on.
    """
    alarmed = {finding.zone for finding in result.findings if isinstance(finding, ZoneFinding | ConcealedFinding)}
    image = figure(result.decision, alarmed)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(13)
    for finding in result.findings:
        if isinstance(finding, ExplainedFinding):
            pen.circle(finding.place, _SPOT_RADIUS, _SPOT, "black", 2)
            at = finding.place[0], finding.place[1] + _SPOT_RADIUS + 2
            pen.text(at, finding.side, "black", font, "mt", stroke_width=2, stroke_fill="white")
    return image


def figure(heading: str = "", alarmed: Collection[int] = ()) -> Image.Image:
    """Return the figure under a heading, which may be a decision, with some zones in red."""
    image = Image.new("RGB", _SIZE, "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    plain = _FILLS["inconclusive" if heading == "inconclusive" else "clear"]
    pen.circle(_in_pixels(np.array(HEAD[0])).tolist(), _PIXELS_PER_UNIT * HEAD[1], plain)
    for zone, outline in OUTLINES.items():
        corners = _in_pixels(outline)
        pen.polygon(corners.ravel().tolist(), _FILLS["alarm"] if zone in alarmed else plain, "white", 2)
        pen.text(corners.mean(axis=0).tolist(), str(zone), "black", font, "mm")
    pen.text((10, 8), heading, "black", font)
    return image


def zone_box(zone: int) -> tuple[float, ...]:
    """Return the box around a zone, in the figure's pixels."""
    corners = _in_pixels(OUTLINES[zone])
    return tuple(map(float, (*corners.min(axis=0), *corners.max(axis=0))))


def zone_outline(zone: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a zone's corners in the figure's pixels, and the direction of its bone, away from the neck."""
    across, up = _BONES.get(zone, (0, -1))
    return _in_pixels(OUTLINES[zone]), np.array([across, -up])


def _in_pixels(points: np.ndarray) -> np.ndarray:
    return points * (_PIXELS_PER_UNIT, -_PIXELS_PER_UNIT) + _ORIGIN
