"""How sharp and how bright a crop is, beside those that a model was trained on."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

_FINE, _COARSE = 0.8, 2.5  # pixels of smoothing: the first takes out sensor noise, the second the finest legs
# Of the poorest training crops' sharpness and brightness, the share that a new crop must reach.
_MARGINS = 0.9, 0.6
_POOREST = 0.01


class Quality(NamedTuple):
    sharpness: float = 0.0
    brightness: float = 0.0


def picture_quality(crop: NDArray[np.uint8]) -> Quality:
    """Sharpness is how much of its edges a picture loses when smoothed, which contrast does not change."""
    grey = cv2.cvtColor(np.ascontiguousarray(crop), cv2.COLOR_RGB2GRAY)
    left, top, width, height = cv2.boundingRect(grey)  # without the black that pads it to a square
    if not width:
        return Quality()
    inner = grey[top : top + height, left : left + width].astype(np.float32)

    def edges(smoothing: float) -> float:
        smooth = cv2.GaussianBlur(inner, (0, 0), smoothing)
        return math.hypot(cv2.norm(cv2.Sobel(smooth, -1, 1, 0)), cv2.norm(cv2.Sobel(smooth, -1, 0, 1))) + 1e-3

    return Quality(edges(_FINE) / edges(_COARSE) - 1, float(inner.mean()))


def least_quality(crops: Iterable[NDArray[np.uint8]]) -> Quality:
    """Below this, a crop is poorer than what training had, and the model's confidence is not to be believed."""
    measured = [picture_quality(crop) for crop in crops]
    return Quality(*(np.quantile(measured, _POOREST, axis=0) * _MARGINS).tolist())
