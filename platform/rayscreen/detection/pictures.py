"""An image with its findings drawn on it."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rayscreen import boxes
from rayscreen.io.images import data_url
from rayscreen.screening.results import BoxFinding, CarrierFinding, Finding, Result

_RED, _YELLOW = (224, 0, 42), (255, 200, 0)
_PLAIN, _MOSTLY_PLAIN = 0.12, 0.55  # of an image's range of grey levels, and of its pixels
_ON_MAP = 12  # the distance in 8-bit RGB within which a colour is one of a colour map's
_COLOUR_MAPS = ("JET", "TURBO", "HOT", "VIRIDIS", "INFERNO", "MAGMA", "PLASMA", "CIVIDIS", "PARULA")


def resembles_body_frame(pixels: np.ndarray) -> bool:
    """Return whether an image could be a frame of a body scan, which has only one channel.

    That is an image in a usual colour map, or a grey one that is taller than wide or has a plain ground. In other
    colours, it must have both of those traits.
    """
    small = displayable(cv2.resize(pixels, (64, 64), interpolation=cv2.INTER_NEAREST))
    colours, grey = small.reshape(-1, 3).astype(np.float32), cv2.blur(small.mean(axis=2), (3, 3))
    ground = np.median(grey[:, [0, -1]])
    is_plain = (np.abs(grey - ground) <= _PLAIN * np.ptp(grey)).mean() > _MOSTLY_PLAIN
    is_tall = pixels.shape[0] > 1.1 * pixels.shape[1]
    if np.quantile(np.ptp(colours, axis=1), 0.98) < _ON_MAP / 2:
        return bool(is_tall or is_plain)
    ramp = np.arange(0, 256, 2, dtype=np.uint8)[:, None]
    maps = (cv2.applyColorMap(ramp, getattr(cv2, f"COLORMAP_{name}"))[:, 0, ::-1] for name in _COLOUR_MAPS)
    gaps = (cv2.batchDistance(colours[::13].copy(), own.astype(np.float32), cv2.CV_32F, K=1)[0] for own in maps)
    return bool(is_tall and is_plain) or any(np.quantile(gap, 0.9) < _ON_MAP for gap in gaps)


def displayable(pixels: np.ndarray) -> np.ndarray:
    """Return the pixels as uint8. A deeper image is scaled so that its maximum becomes 255."""
    return pixels if pixels.dtype == np.uint8 else (pixels * (255 / max(int(pixels.max()), 1))).astype(np.uint8)


def preview(pixels: np.ndarray, side: int = 1024, quality: int = 88) -> dict[str, Any]:
    """Return the image's own size and a small JPEG of it, for a browser, which cannot show TIFF or DICOS."""
    image = Image.fromarray(displayable(pixels))
    image.thumbnail((side, side))
    return {"width": pixels.shape[1], "height": pixels.shape[0], "url": data_url(image, "jpeg", quality=quality)}


def draw(pixels: np.ndarray, result: Result) -> np.ndarray:
    """Return a copy of the image with each finding and its carrier. An inconclusive image gets a frame that says so."""
    image, pen, unit, font = _canvas(displayable(pixels))
    if result.decision == "inconclusive":
        pen.rectangle((0, 0, image.width - 1, image.height - 1), outline=_YELLOW, width=3 * unit)
        pen.rectangle((0, 0, image.width, 11 * unit), fill=_YELLOW)
        pen.text((3 * unit, 2 * unit), f"INCONCLUSIVE: {result.reason}", "black", font)
    return draw_findings(np.asarray(image), result.findings)


def draw_findings(pixels: np.ndarray, findings: Sequence[Finding]) -> np.ndarray:
    """Return a copy of an 8-bit image with each finding and its carrier."""
    image, pen, unit, font = _canvas(pixels)
    for finding in reversed(findings):  # the likeliest on top
        assert isinstance(finding, BoxFinding)
        if isinstance(finding, CarrierFinding) and finding.person_box:
            pen.rectangle(finding.person_box, outline=_YELLOW, width=unit)
            pen.line(boxes.centres(np.array([finding.box, finding.person_box])).ravel().tolist(), _YELLOW, unit)
        pen.rectangle(finding.box, outline=_RED, width=unit)
        text, corner = f"{finding.label} {finding.score:.2f}", (finding.box[0], max(finding.box[1] - 8 * unit, 0))
        pen.rectangle(pen.textbbox(corner, text, font), fill=_RED)
        pen.text(corner, text, "white", font)
    return np.asarray(image)


def _canvas(pixels: np.ndarray) -> tuple[Image.Image, ImageDraw.ImageDraw, int, Any]:
    """Return a copy of the pixels to draw on, with a pen, and a line width and a font that suit its size."""
    image = Image.fromarray(pixels)
    unit = max(max(image.size) // 300, 2)
    return image, ImageDraw.Draw(image), unit, ImageFont.load_default(6 * unit)
