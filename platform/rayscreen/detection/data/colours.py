"""Colour transfer: a linear map that gives one image's colours the second moments of another's.

Colours are taken relative to the value beyond an image's edge, so an X-ray scanner's empty belt stays white.
"""

import cv2
import numpy as np

from rayscreen.detection.views import View, unit_range

_STEP = 4  # the stride at which pixels are sampled
_EMPTY = 0.08  # A pixel this near to the padding's value holds nothing, and is not counted.
_RIDGE = 1e-4  # It bounds the map for a grey image, whose moments are singular.


def colour_moments(view: View, pad_value: float) -> np.ndarray:
    """Return the (3, 3) second moments of the colours of an image's contents."""
    colours = unit_range(view.pixels[::_STEP, ::_STEP], view.white_level).reshape(-1, 3) - np.float32(pad_value)
    colours = colours[np.square(colours) @ np.ones(3, np.float32) > 3 * _EMPTY**2]
    return colours.T @ colours / max(len(colours), 1) + _RIDGE * np.eye(3)


def recoloured(pixels: np.ndarray, own: np.ndarray, wanted: np.ndarray, pad_value: float) -> np.ndarray:
    """Return pixels from 0 to 1, from an image whose colour moments are `own`, as if they were the `wanted` ones."""
    linear = _power(wanted, 0.5) @ _power(own, -0.5)
    return cv2.transform(pixels, np.column_stack([linear, pad_value * (1 - linear.sum(axis=1))])).clip(0, 1)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T
