"""Regions and arenas. Three numbers are a circle, four a rectangle, and more a polygon."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.detection.boxes import Picture

type Shape = Sequence[float]


def outline_of(shape: Shape) -> NDArray[np.float64]:
    """[corners, 2]"""
    match shape:
        case (x, y, radius):
            angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
            return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])
        case (left, top, width, height):
            return np.array([(left + x, top + y) for x, y in ((0, 0), (width, 0), (width, height), (0, height))], float)
    return np.reshape(shape, (-1, 2)).astype(float)


def bounds_of(shape: Shape | None, width: int, height: int) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of the part of a frame that holds the shape."""
    outline = outline_of(shape or (0, 0, width, height)).clip(0, (width, height))
    (left, top), (right, bottom) = np.floor(outline.min(0)), np.ceil(outline.max(0))
    return int(left), int(top), int(right), int(bottom)


def numbered_map(shapes: Sequence[Shape], size: Sequence[int]) -> Picture:
    """A picture of this height and width, with i + 1 where shape i is."""
    numbers = np.zeros(size, np.uint16)
    for number, shape in enumerate(shapes, start=1):
        corners = outline_of(shape).clip(-1e5, 1e5)
        # OpenCV also fills the pixels that an edge touches, so edges move in to the centres of the outermost pixels.
        corners += 0.5 * np.sign(corners.mean(0) - corners) - 0.5
        cv2.fillPoly(numbers, [(corners * 16).round().astype(np.int32)], number, shift=4)
    return numbers


def value_at(picture: Picture, points: NDArray[Any]) -> NDArray[Any]:
    """The pixels nearest to these x and y."""
    columns, rows = (points + 0.5).astype(int).T
    return np.asarray(picture.take(np.ravel_multi_index((rows, columns), picture.shape, mode="clip")))
