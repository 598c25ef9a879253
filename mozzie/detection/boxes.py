"""Box arithmetic. A box is a row that starts with cx, cy, w, h; a detection adds confidence and class."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs give no element type, so pictures carry none either. They are uint8 unless a name says otherwise.
type Picture = NDArray[Any]
type Boxes = NDArray[Any]


def corners(boxes: Boxes) -> Boxes:
    """Left, top, right, bottom."""
    return np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])


def clipped(boxes: Boxes, width: float, height: float) -> Boxes:
    edges = corners(boxes).clip(0, (width, height, width, height))
    starts, ends = np.hsplit(edges, 2)
    centres, sizes = (starts + ends) / 2, ends - starts
    return np.hstack([centres, sizes, boxes[:, 4:]])


def transformed(boxes: Boxes, scale: float | tuple[float, float], shift: tuple[float, float] = (0, 0)) -> Boxes:
    """The boxes scaled about the origin, then shifted."""
    return np.hstack([boxes[:, :2] * scale + shift, boxes[:, 2:4] * scale, boxes[:, 4:]])


def overlaps(first: Boxes, second: Boxes, *, of_smaller: bool = False) -> NDArray[Any]:
    """Each pair's intersection, as a share of their union or of the smaller box."""
    a, b = corners(first)[:, None], corners(second)[None]
    ends = np.minimum(a[..., 2:], b[..., 2:])
    starts = np.maximum(a[..., :2], b[..., :2])
    shared = (ends - starts).clip(0).prod(-1)
    areas = first[:, 2:4].prod(1)[:, None], second[:, 2:4].prod(1)[None]
    whole = np.minimum(*areas) if of_smaller else areas[0] + areas[1] - shared
    return np.asarray(shared / np.maximum(whole, 1e-12))


def suppress(detections: Boxes, limit: float) -> Boxes:
    """Non-maximum suppression across classes, best first."""
    rectangles = np.hstack([corners(detections)[:, :2], detections[:, 2:4]])
    kept = cv2.dnn.NMSBoxes(rectangles.tolist(), detections[:, 4].tolist(), 0.0, limit)
    return detections.take(np.asarray(kept, dtype=int), axis=0)


def one_box_each(detections: Boxes, shared: float = 0.5, *, averaged: bool = False) -> Boxes:
    """One box per insect, best first. Plain NMS would leave a box around the body inside the box around the legs."""
    left = detections[(detections[:, 2:4] > 0).all(1)]
    left = left[np.argsort(-left[:, 4], kind="stable")]
    found = [np.zeros((0, 6))]
    while len(left):
        best = left[:1].copy()
        if averaged:
            agreeing = left[overlaps(best, left)[0] > 0.6]
            best[0, :4] = np.average(agreeing[:, :4], axis=0, weights=agreeing[:, 4] ** 2 + 1e-12)
        found.append(best)
        left = left[1:][overlaps(left[:1], left[1:], of_smaller=True)[0] < shared]
    return np.vstack(found)


def window(picture: Picture, centre: Boxes, side: float) -> tuple[Picture, tuple[int, int]]:
    """A square around `centre`, moved and cut to lie inside the picture, and its top left corner."""
    size = np.array(picture.shape[1::-1])
    width, height = np.minimum(size, max(2, round(side)))
    left, top = (centre - side / 2).round().clip(0, size - (width, height)).astype(int).tolist()
    return picture[top : top + height, left : left + width], (left, top)


def letterbox(
    picture: Picture, side: int, resize: Callable[[Picture, int, int], Picture] | None = None
) -> tuple[Picture, tuple[int, int], tuple[int, int]]:
    """The picture centred on a black square, with its size and its top left corner there."""
    scale = side / max(picture.shape[:2])
    width, height = (max(1, round(length * scale)) for length in picture.shape[1::-1])
    left, top = (side - width) // 2, (side - height) // 2
    square = np.zeros((side, side, 3), np.uint8)
    square[top : top + height, left : left + width] = (resize or shrunk)(picture, width, height)
    return square, (width, height), (left, top)


def shrunk(picture: Picture, width: int, height: int) -> Picture:
    """An area-averaged resize. Exact halvings come first, as OpenCV does those several times faster."""
    while picture.shape[1] >= 4 * width and picture.shape[0] >= 4 * height:
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)


def resized(picture: Picture, width: int, height: int) -> Picture:
    """`shrunk` would enlarge a picture into blocks."""
    return shrunk(picture, width, height) if width < picture.shape[1] else cv2.resize(picture, (width, height))


def zoomed(picture: Picture, zoom: float) -> Picture:
    if zoom == 1:
        return picture
    return resized(picture, max(1, round(picture.shape[1] * zoom)), max(1, round(picture.shape[0] * zoom)))
