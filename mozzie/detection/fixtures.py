"""Tells apart the things that stay in one place: resting animals, spots of the rig, and overlays such as a clock."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.detection.blobs import Blobs, Window, find_blobs, grown
from mozzie.detection.boxes import Picture
from mozzie.detection.movers import EDGE, Look, Sightings
from mozzie.detection.shapes import value_at

LIKELY, POSSIBLE = 1.0, 0.6  # Likenesses
_PALEST = 0.62  # Of an animal's contrast.


class Spots(NamedTuple):
    """The marks of a background that might be animals."""

    blobs: Blobs
    likeness: NDArray[Any]  # From LIKELY up, it is like those that move in every way that is measured.
    dark: NDArray[Any]  # As dark as an animal. An empty pupal case has an animal's shape, but is not.
    stirring: NDArray[Any]
    floor: Picture  # The background without any small marks.

    def painted_over(self, background: Picture, chosen: NDArray[Any]) -> Picture:
        mask = cv2.drawContours(np.zeros_like(background), self.blobs.only(chosen).outlines, -1, 255, -1)
        return cv2.copyTo(self.floor, grown(mask, 2), background.copy())


def find_spots(frames: Picture, background: Picture, threshold: Picture, look: Look) -> Spots:
    side = 2 * round(0.5 * max(look.length, 4)) + 3
    broad = cv2.morphologyEx(background, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))
    floor = broad
    # Walls and wires are longer than any animal, and belong to the floor, which parts an animal from one it sits on.
    for size in (3 * side, 1), (1, 3 * side):
        floor = np.minimum(floor, cv2.morphologyEx(background, cv2.MORPH_CLOSE, np.ones(size, np.uint8)))
    limit = cv2.subtract(background, threshold)
    floor = _within_walls(floor, background, frames.min(0) < limit, look, side)
    depth = cv2.subtract(floor, background)
    blobs = find_blobs(depth > threshold, smallest=max(3, 0.1 * look.area))
    blobs = blobs.only((blobs.areas <= 7 * look.area) & (blobs.lengths <= 4 * look.length))
    grounds, peaks = value_at(np.maximum(broad, floor), blobs.centres), blobs.peaks(depth)
    darkness = peaks / look.expected_contrast(grounds)
    widths = np.array([min(cv2.minAreaRect(outline)[1]) + 1 for outline in blobs.outlines])
    measures = (
        darkness / _PALEST,
        blobs.areas / (0.55 * look.area),
        1.8 * look.area / blobs.areas,
        1.8 * look.length / blobs.lengths,
        widths * look.length / (0.6 * look.area),
        1.2 + 3 * (blobs.solidities() - look.solidity),
    )
    likeness, stirring = np.min(measures, axis=0), np.zeros(len(peaks), bool)
    ends = blobs.rectangles[:, :2] + blobs.rectangles[:, 2:]
    # A spot on a darker or paler ground than any that an animal walked on is outside the cage.
    misplaced = (grounds < 0.7 * look.darkest_ground) | (grounds > 1.15 * look.palest_ground + 10)
    misplaced |= ((blobs.rectangles[:, :2] == 0) | (ends == background.shape[::-1])).any(1)
    visited = np.abs(blobs.centres - look.range_centre) <= np.add(look.range_reach, look.length)

    for index, (window, around) in enumerate(zip(blobs.windows(2), blobs.windows(side // 2), strict=True)):
        if darkness[index] < EDGE:
            continue
        beside = (frames[:, *window] < limit[window]) & (grown(blobs.body(index, window, depth), 1) > 0)
        # An animal that shifts or turns by less than its length leaves its middle in the background.
        if darkness[index] > _PALEST and np.mean(beside.sum((1, 2)) > 0.1 * look.area) > 0.7:
            likeness[index], stirring[index] = max(likeness[index], LIKELY), True
        elif misplaced[index]:
            likeness[index] = 0
        elif visited[index].all():
            if blobs.areas[index] > 1.5 * look.area and darkness[index] > 0.85:  # It may be several that touch.
                likeness[index] = max(likeness[index], POSSIBLE)
        else:  # Where no animal went, one must stand clear of all other marks.
            body = blobs.body(index, around, depth)
            ring = grown(body, side // 2) > grown(body, 1)
            marked = np.count_nonzero(depth[around][ring] > 0.3 * peaks[index]) / blobs.areas[index]
            shaded = np.mean(broad[around][ring] < grounds[index] - EDGE * peaks[index])
            likeness[index] *= max(marked, shaded) < 0.25
    # One mark in a row of others that are no animals is a letter, or part of a pattern.
    others = cv2.drawContours(depth.copy(), blobs.only(likeness >= LIKELY).outlines, -1, 0, -1)
    for index, (rows, columns) in enumerate(blobs.windows(1)):
        band = others[rows, max(0, columns.start - 3 * side) : columns.stop + 3 * side]
        likeness[index] *= len(_runs((band > 0.6 * peaks[index]).any(0))) < 4
    return Spots(blobs, likeness, darkness >= _PALEST, stirring & (likeness > 0), floor)


def find_overlays(frames: Picture, seen: Sightings, look: Look) -> list[Window]:
    """The places that keep changing while nothing travels there: writing, lamps and glints."""
    staying = seen.blobs.only(seen.stay >= 0.2)
    taken = cv2.drawContours(np.zeros_like(frames[0]), staying.outlines, -1, 255, -1)
    sites, blobs = find_blobs(grown(taken, 1)), seen.blobs
    overlays: list[Window] = []
    darkness = seen.peaks / look.expected_contrast(seen.grounds)
    solid = blobs.areas / blobs.lengths >= 0.55 * look.area / look.length
    filled = blobs.solidities() * np.minimum(1, seen.inked / blobs.areas)
    solid &= (filled > look.solidity - 0.2) | (blobs.areas > 1.7 * look.area)  # Animals that touch are lumpy.
    alike = solid & (blobs.areas >= 0.4 * look.area) & (darkness > EDGE) & (darkness < 1.7)
    switches = np.count_nonzero(np.diff(seen.occupied, axis=1), axis=1)
    for (left, top, width, height), window in zip(sites.rectangles.tolist(), sites.windows(), strict=True):
        here = (np.abs(blobs.centres - (left + width / 2, top + height / 2)) <= (width / 2, height / 2)).all(1)
        areas = blobs.areas[here]
        known = any(
            rows.start <= top + height / 2 < rows.stop and across.start <= left + width / 2 < across.stop
            for rows, across in overlays
        )
        if known or areas[alike[here] & (seen.stay[here] < 0.2)].sum() > 0.3 * areas.sum():
            continue
        if line := _line_of_writing(frames[:: max(1, len(frames) // 5)], window):
            overlays.append(line)
        elif np.median(seen.stay[here]) > 0.75 or np.median(switches[here]) >= 4:
            lamp = np.median(switches[here]) >= 4 and np.median(areas) > max(2.5 * look.area, 0.5 * width * height)
            if lamp or areas[alike[here]].sum() < 0.4 * areas.sum():
                overlays.append(window)
    return overlays


def _within_walls(floor: Picture, background: Picture, visited: Picture, look: Look, side: int) -> Picture:
    """Where animals keep to small convex floors, as in wells, a dent in a floor's edge is a mark, and no wall is."""
    palest = cv2.dilate(background, np.ones((side, side), np.uint8))
    lit = background > np.maximum(0.6 * palest, 0.4 * look.ground)
    patches, inside = find_blobs(lit, smallest=5 * look.area), np.zeros_like(floor)
    for outline in patches.only((patches.solidities() > 0.85) & (patches.areas < lit.size / 6)).outlines:
        cv2.fillConvexPoly(inside, cv2.convexHull(outline), 1)
    if np.count_nonzero(visited & (grown(inside, 2) > 0)) <= 0.9 * np.count_nonzero(visited):
        return floor
    unlit = np.asarray(inside & ~lit, np.uint8)
    dents = find_blobs(cv2.morphologyEx(unlit, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))
    dented = cv2.drawContours(np.zeros_like(floor), dents.only(dents.areas < 1.8 * look.area).outlines, -1, 1, -1)
    return np.where(inside, np.where(dented, np.maximum(palest, floor), floor), background)


def _line_of_writing(frames: Picture, window: Window) -> Window | None:
    """The line that the window is part of, if it has thin marks close together and nothing above or below."""
    rows, columns = window
    height = rows.stop - rows.start
    if not 5 <= height <= frames.shape[1] / 6:
        return None
    margin = height // 2 + 1
    top = max(0, rows.start - margin)
    band = np.median(frames[:, top : rows.stop + margin], axis=0)
    own = frames[:, rows, columns]
    paper = np.median(band[rows.start - top : rows.stop - top, max(0, columns.start - height) : columns.stop + height])
    ink = np.abs(band - paper) > EDGE * np.abs(own - paper).max()
    near = ink[:, max(0, columns.start - 3 * height) : columns.stop + 3 * height]
    middle = (rows.start + rows.stop) // 2 - top
    # The rows of the line itself end where a row is blank, or solid as around a box behind the writing.
    lettered = np.count_nonzero(np.diff(near, axis=1), axis=1) >= 4
    first, last = next(((start, end) for start, end in _runs(lettered) if start <= middle < end), (0, len(band)))
    if last - first < 5 or (first == 0 and top > 0) or (last == len(band) and top + last < frames.shape[1]):
        return None
    used = ink[first:last].any(0) & ~ink[first:last].all(0)
    used[columns] = True
    words = cv2.morphologyEx(used.view(np.uint8)[None], cv2.MORPH_CLOSE, np.ones((1, last - first | 1), np.uint8))[0]
    start, end = next((start, end) for start, end in _runs(words) if start <= columns.start < end)
    strokes = np.count_nonzero(np.diff(ink[first:last, start:end], axis=1), axis=1).mean() / 2
    if strokes < 4 or strokes * (last - first) < 0.9 * (end - start):
        return None
    return np.s_[max(0, min(rows.start, top + first - 1)) : max(rows.stop, top + last + 1), max(0, start - 1) : end + 1]


def _runs(flags: NDArray[Any]) -> list[list[int]]:
    """The start and end of each run of set flags."""
    runs: list[list[int]] = np.flatnonzero(np.diff(flags > 0, prepend=False, append=False)).reshape(-1, 2).tolist()
    return runs
