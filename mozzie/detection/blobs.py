"""The connected patches of a mask. Tracing outlines is several times faster than labelling every pixel."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.detection.boxes import Picture

type Window = tuple[slice, slice]


class Blobs(NamedTuple):
    outlines: list[NDArray[Any]]
    centres: NDArray[Any]  # x, y, from the middle of the top left pixel
    rectangles: NDArray[Any]  # left, top, width, height
    areas: NDArray[Any]

    @property
    def lengths(self) -> NDArray[Any]:
        return np.asarray(self.rectangles[:, 2:].max(1))

    def only(self, chosen: NDArray[Any]) -> Blobs:
        """By mask or by index."""
        indices = np.arange(len(self.areas))[chosen]
        return Blobs([self.outlines[index] for index in indices.tolist()], *(part[indices] for part in self[1:]))

    def windows(self, margin: int = 0) -> list[Window]:
        return [
            np.s_[max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin]
            for left, top, width, height in self.rectangles.tolist()
        ]

    def peaks(self, picture: Picture) -> NDArray[np.float64]:
        return np.array([picture[window].max() for window in self.windows()], float)

    def solidities(self) -> NDArray[np.float64]:
        return np.array(list(map(solidity, self.outlines, self.areas, strict=True)))

    def body(self, index: int, window: Window, picture: Picture) -> Picture:
        """One blob as a mask of the picture's window."""
        mask = np.zeros(picture[window].shape, np.uint8)
        return cv2.drawContours(mask, [self.outlines[index]], 0, 1, -1, offset=(-window[1].start, -window[0].start))


def find_blobs(mask: Picture, smallest: float = 0) -> Blobs:
    """Those of at least `smallest` pixels, holes included."""
    # Every outline, as the outermost alone would hide an animal inside a ring.
    outlines = list(cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0])
    if not outlines:
        return Blobs([], np.zeros((0, 2)), np.zeros((0, 4), int), np.zeros(0))
    counts = np.array([len(outline) for outline in outlines])
    corners, ends = np.concatenate(outlines)[:, 0], counts.cumsum()
    starts, points = ends - counts, corners.astype(float).view(complex)[:, 0]
    after = np.concatenate([points[1:], points[:1]])
    after[ends - 1] = points[starts]
    # The shoelace formula gives the polygon through the rim's pixel centres; half of the rim lies outside it.
    cross = (points * after.conj()).imag
    twice, moments, rims = np.add.reduceat([cross, (points + after) * cross, points], starts, axis=1)
    areas = (twice.real + counts) / 2 + 1
    centres = (moments / 6 + rims * (0.5 + 1 / counts)) / np.maximum(areas, 1)
    corner = np.minimum.reduceat(corners, starts)
    rectangles = np.concatenate([corner, np.maximum.reduceat(corners, starts) - corner + 1], axis=1)
    blobs = Blobs(outlines, centres.view(float).reshape(-1, 2), rectangles, areas)
    kept = (twice.real >= 0) & (areas >= smallest)  # The outline of a hole runs the other way round.
    return blobs if kept.all() else blobs.only(kept)


def solidity(outline: NDArray[Any], area: float) -> float:
    """The share of its convex hull that a blob fills."""
    return area / (area + cv2.contourArea(cv2.convexHull(outline)) - cv2.contourArea(outline))


def grown(mask: Picture, pixels: int) -> Picture:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1, 2 * pixels + 1), np.uint8))
