"""Places that animals cannot leave. A grid is fitted to the wells, or to where the animals go."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.config.view import ViewSettings
from mozzie.detection.blobs import find_blobs
from mozzie.detection.boxes import Picture
from mozzie.detection.scene import Scene
from mozzie.detection.shapes import Shape, bounds_of, numbered_map, outline_of, value_at

_WALL = 0.15  # The wall zone's width, as a share of the arena's shorter side.


def lay_out(view: ViewSettings, scene: Scene, visited: NDArray[Any]) -> tuple[list[Shape], Picture]:
    """The arenas, row by row, and a map with the number of each pixel's arena, from 1. Without arenas there is one."""
    width, height = scene.size
    if not isinstance(view.arenas, str):
        shapes: list[Shape] = list(view.arenas or [view.region or (0, 0, width, height)])
        return shapes, numbered_map(shapes, (height, width))
    rows, columns = map(int, view.arenas.split("x"))
    length = max(2, scene.look.length * scene.scale)
    if wells := _wells(scene, rows * columns, visited):
        numbers = numbered_map(wells, (height, width))
        beside = cv2.dilate(numbers, np.ones((round(length) | 1, round(length) | 1), np.uint8))
        return wells, np.where(numbers, numbers, beside)  # An animal on the wall may lie just outside the floor.
    left, top, right, bottom = bounds_of(view.region, width, height)
    places = np.unique((visited + 0.5).round(), axis=0)
    xs, ys = _lines(places[:, 0], left, right, columns, length), _lines(places[:, 1], top, bottom, rows, length)
    shapes = [(x, y, next_x - x, next_y - y) for y, next_y in pairwise(ys) for x, next_x in pairwise(xs)]
    return shapes, numbered_map(shapes, (height, width))


def walls_near(shape: Shape, places: NDArray[Any]) -> NDArray[Any]:
    """For each place: 0 in the arena's centre, 1 by its wall, 2 in a corner."""
    if len(shape) == 3:
        return np.asarray(np.linalg.norm(places + 0.5 - shape[:2], axis=1) > (1 - 2 * _WALL) * shape[2]).astype(int)
    corners = outline_of(shape)
    zone = _WALL * min(cv2.minAreaRect(corners.astype(np.float32))[1])
    starts = corners @ (1, 1j)
    sides = np.roll(starts, -1) - starts
    starts, sides = starts[sides != 0], sides[sides != 0]
    near = np.zeros((len(places), len(sides)), bool)
    for index, (start, side) in enumerate(zip(starts, sides, strict=True)):
        along = ((places + 0.5) @ (1, 1j) - start) / side
        near[:, index] = np.abs((along - along.real.clip(0, 1)) * side) < zone
    sharp = np.abs(np.angle(sides[:, None] / sides, deg=True)) >= 55
    return np.asarray(near.any(1).astype(int) + ((near @ sharp) & near).any(1))


def _wells(scene: Scene, count: int, visited: NDArray[Any]) -> list[Shape]:
    """The separate floors of one size, if the picture shows so many and the animals are on them."""
    look, places = scene.look, (visited + 0.5) / scene.scale - 0.5
    for share in (0.8, 0.65, 0.5, 0.35) if look.area and len(visited) else ():
        floor = cv2.medianBlur(((scene.empty > share * look.ground) & (scene.watched > 0)).view(np.uint8), 5)
        patches = find_blobs(floor, smallest=5 * look.area)
        hulls = [cv2.convexHull(outline) for outline in patches.outlines]
        numbers = np.zeros(floor.shape, np.uint16)
        for index in np.argsort(-patches.areas):  # The largest may be a frame around the others.
            cv2.fillConvexPoly(numbers, hulls[index], int(index) + 1)
        owners = value_at(cv2.morphologyEx(numbers, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)), places).astype(int)
        if np.mean(owners > 0) < 0.7:
            continue
        entered = owners[owners > 0] - 1
        usual = float(np.median(patches.areas.take(entered)))
        alike = np.abs(np.log(patches.areas / usual)) < 0.4
        if alike.sum() == count > 1 and alike[entered].mean() > 0.95:
            centres, height = patches.centres[alike], np.median(patches.rectangles[alike, 3])
            downwards = np.argsort(centres[:, 1])
            rows = np.cumsum(np.diff(centres[downwards, 1], prepend=0) > height / 2)
            order = np.flatnonzero(alike)[downwards[np.lexsort([centres[downwards, 0], rows])]]
            return [_plain_shape(hulls[index], scene.scale) for index in order]
    return []


def _plain_shape(hull: NDArray[Any], scale: int) -> Shape:
    (x, y), radius = cv2.minEnclosingCircle(hull)
    if cv2.contourArea(hull) > 0.85 * np.pi * radius**2:
        return [round((number + 0.5) * scale, 1) for number in (x, y, radius)]
    corners: Sequence[float] = (
        ((cv2.boxPoints(cv2.minAreaRect(hull)).ravel().astype(float) + 0.5) * scale).round(1).tolist()
    )
    return corners


def _lines(places: NDArray[Any], start: int, end: int, cells: int, length: float) -> list[float]:
    """Evenly spaced borders along one axis. They divide it equally, unless that cuts through the animals' paths and
    another spacing does not."""
    equal = np.linspace(start, end, cells + 1)
    if cells == 1 or len(places) < 2 * cells:
        return list(map(float, equal))
    counts = np.bincount(places.astype(int).clip(0, end), minlength=end + 1).astype(float)[None]

    def crossed(lines: NDArray[Any], blur: float) -> NDArray[Any]:
        return np.asarray(np.interp(lines, np.arange(end + 1), cv2.GaussianBlur(counts, (0, 0), blur)[0]).sum(-1))

    low, high = np.quantile(places, [0.002, 0.998])
    pitches = np.linspace(1, min(2, cells / max(1, cells - 1.8)), 150)[:, None] * (high - low) / cells
    # Each spacing is tried in all places where the outer borders hold the animals.
    firsts = low - np.linspace(0, 1, 40) * (cells * pitches - (high - low))
    grids = (firsts[..., None] + pitches[..., None] * np.arange(cells + 1)).reshape(-1, cells + 1)
    grids = grids[(grids[:, 1] > low) & (grids[:, -2] < high)]
    if not len(grids):
        return list(map(float, equal))
    cuts, at_equal = crossed(grids[:, 1:-1], length / 8), crossed(equal[1:-1], length / 8)
    best = (cuts + 0.2 * crossed(grids, (high - low) / cells / 6)).argmin()
    clean = at_equal < 0.02 * (cells - 1) * len(places) / max(1, high - low)
    return list(map(float, (equal if clean or cuts[best] > 0.3 * at_equal else grids[best].clip(start, end)).round(1)))
