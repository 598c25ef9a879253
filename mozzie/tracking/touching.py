"""Parts animals that touch."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mozzie.detection.blobs import Blobs, find_blobs, solidity
from mozzie.detection.boxes import Picture
from mozzie.detection.movers import Look
from mozzie.detection.shapes import value_at

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_MOST_AT_ONCE = 8  # A larger patch that no animals have walked into is a thing that has come into view.


class Separator:
    """A blob holds as many animals as were there a frame ago, if it is large enough for them, or else as many as its
    area and shape demand."""

    def __init__(self, look: Look) -> None:
        self.look = look
        self._centres = self._earlier = np.zeros((0, 2))  # One frame ago, and two.
        self._areas = np.zeros(0)  # Each animal's, from when it was last alone.

    def __call__(self, blobs: Blobs, darkening: Picture) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """Each animal's centre and length. None if a blob is a finger or a tool."""
        look, merged = self.look, []
        parts: list[tuple[Any, ...]] = []
        for index in np.flatnonzero(blobs.areas > 1.25 * look.area).tolist():
            area, (left, top, width, height) = blobs.areas[index], blobs.rectangles[index].tolist()
            before = self._within(blobs, index, darkening)
            count = max(1, len(before))
            if area > 1.25 * look.area * count:
                hollow = look.solidity - solidity(blobs.outlines[index], area)
                too_large = area > max(1.7 * look.area, 1.3 * look.large_area)
                if too_large or hollow > (0.12 if area > 1.5 * look.area else 0.2):
                    count = max(count, 2, round(2 * area / (look.area + look.large_area)))
            if count == 1:
                continue
            merged.append(index)
            window, length = np.s_[top : top + height, left : left + width], max(width, height)
            body = blobs.body(index, window, darkening) * darkening[window]
            pixels = np.argwhere(body)[:, ::-1] + (left, top)
            if len(pixels) < 0.4 * area or len(pixels) / length < 0.3 * look.area / look.length:
                continue  # A ring or a line: the edge of something that trembles.
            if count > _MOST_AT_ONCE + 2 * len(before) and length > 5 * look.length:
                return None
            known = count == len(before)
            ahead = self._ahead(before, blobs.centres[index]) if known else None
            cores = find_blobs(cv2.erode(body, _CROSS, borderValue=0), smallest=0.2 * area / count)
            if len(cores.areas) == count:  # They are joined by a leg or a wing's tip.
                centres = cores.centres + np.array([left, top])
            elif ahead is not None and area < 0.92 * self._areas[before].sum() and value_at(darkening, ahead).all():
                centres = ahead  # One is over the other, and the outline cannot tell who is who.
            else:
                centres = _clustered(pixels, body[body > 0], count if ahead is None else ahead)
            parts.append((centres, self._areas[before] if known else [area / count] * count, [look.length] * count))
        animals: tuple[NDArray[Any], ...] = blobs.centres, blobs.areas, blobs.lengths
        if merged:
            parts.append(tuple(np.delete(column, merged, axis=0) for column in animals))
            animals = tuple(np.concatenate(column) for column in zip(*parts, strict=True))
        self._earlier, (self._centres, self._areas, lengths) = self._centres, animals
        return self._centres, lengths

    def _ahead(self, animals: list[int], middle: NDArray[Any]) -> NDArray[Any]:
        """Where the animals lie about this middle if they have gone on as before."""
        now = ahead = self._centres[animals]
        if len(self._earlier) >= len(animals):
            ahead = 2 * now - self._earlier[linear_sum_assignment(cdist(now, self._earlier, "sqeuclidean"))[1]]
        return np.asarray(ahead - ahead.mean(0) + middle)

    def _within(self, blobs: Blobs, index: int, darkening: Picture) -> list[int]:
        """The last frame's animals that lie in the blob, if they are several, as far as it has room for them."""
        slack, outline = max(2, 0.3 * self.look.length), blobs.outlines[index]
        offsets = np.abs(self._centres - blobs.centres[index]) < blobs.rectangles[index, 2:] + slack
        near = (offsets[:, 0] & offsets[:, 1]).nonzero()[0]
        if len(near) < 2:
            return []
        depths = np.array([cv2.pointPolygonTest(outline, centre, True) for centre in self._centres[near].tolist()])
        # One that lies just outside may have walked in, unless it is still in a blob of its own.
        least = np.where(value_at(darkening, self._centres[near]) > 0, -1, -slack)
        fits = (depths > least) & (self._areas[near] > 0.5 * self.look.area)
        inside = near[fits][np.argsort(-depths[fits])]
        within: list[int] = inside[0.68 * self._areas[inside].cumsum() <= blobs.areas[index]].tolist()
        return within


def _clustered(pixels: NDArray[Any], weights: NDArray[Any], start: NDArray[Any] | int) -> NDArray[Any]:
    """k-means, from the given centres or from so many spread along the blob. Known centres get few rounds, or two
    long animals side by side would end up cut across."""
    if isinstance(start, int):
        along = pixels @ np.linalg.eigh(np.cov(pixels.T))[1][:, -1]
        centres = pixels[np.argsort(along)[(len(pixels) * (np.arange(start) + 0.5) / start).astype(int)]].astype(float)
    else:
        centres = start
    for _ in range(6 if isinstance(start, int) else 2):
        owners = ((pixels[:, None] - centres) ** 2).sum(2).argmin(1)
        shares = (owners == np.arange(len(centres))[:, None]) * weights.astype(float)
        centres = (shares @ pixels + 1e-6 * centres) / (shares.sum(1, keepdims=True) + 1e-6)
    return np.asarray(centres)
