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
        """The share of its convex hull that each fills."""
        hulls = [cv2.convexHull(outline) for outline in self.outlines]
        hollows = [cv2.contourArea(hull) - cv2.contourArea(own) for hull, own in zip(hulls, self.outlines, strict=True)]
        return np.asarray(self.areas / (self.areas + np.array(hollows)))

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
    points, ends = np.concatenate(outlines)[:, 0].astype(float), counts.cumsum()
    starts, following = ends - counts, np.arange(1, len(points) + 1)
    following[ends - 1] = starts
    after = points[following]
    # The shoelace formula gives the polygon through the rim's pixel centres; half of the rim lies outside it.
    cross = points[:, 1] * after[:, 0] - points[:, 0] * after[:, 1]
    inner, rim = np.add.reduceat(cross, starts) / 2, counts / 2 + 1
    moments = np.add.reduceat((points + after) * cross[:, None], starts) / 6
    moments += np.add.reduceat(points, starts) * (rim / counts)[:, None]
    areas, corner = np.maximum(inner + rim, 1), np.minimum.reduceat(points, starts)
    rectangles = np.hstack([corner, np.maximum.reduceat(points, starts) - corner + 1]).astype(int)
    # The outline of a hole runs the other way round.
    return Blobs(outlines, moments / areas[:, None], rectangles, areas).only((inner >= 0) & (areas >= smallest))


def grown(mask: Picture, pixels: int) -> Picture:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1, 2 * pixels + 1), np.uint8))
