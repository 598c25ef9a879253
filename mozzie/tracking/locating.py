"""Finds the animals in one frame after another, as rows of x, y, length and darkness in the scene's whole pixels."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.config.view import ViewSettings
from mozzie.detection.blobs import Blobs, find_blobs
from mozzie.detection.boxes import Boxes, Picture, suppress, transformed
from mozzie.detection.detector import TILE_OVERLAP_LIMIT, Finder
from mozzie.detection.fixtures import POSSIBLE
from mozzie.detection.movers import EDGE
from mozzie.detection.scene import Scene, study_scene
from mozzie.detection.shapes import value_at
from mozzie.detection.steadying import levelled
from mozzie.errors import InputError
from mozzie.media.videos import halved
from mozzie.tracking.arenas import lay_out
from mozzie.tracking.touching import Separator

_CELL = 4  # Change is mapped in squares of this many pixels.


class Watcher:
    """Takes a video's frames in order, `grey` or not and halved so many times.

    A detector that was learnt from pasted animals knows no more about moving ones than background subtraction does,
    which is far faster and more exact. So it picks the resting animals out of the background, and subtraction then
    follows them all. Any other detector, or one that does not know what moves here, reads the frames itself.
    """

    def __init__(self, path: Path, view: ViewSettings, detector: Finder | None) -> None:
        scene = study_scene(path, view.region)
        self._detect = DetectorLocator(detector) if detector else None
        if detector and detector.info.trained_on == "pasted animals" and _knows_movers(detector, scene):
            scene, self._detect = replace(scene, resting=scene.resting | _resting(detector, scene)), None
        if view.animals:
            scene = replace(scene, resting=_made_up_to(view, view.animals, scene))
        self.scene, self.steadier = scene, scene.steadier()
        self.grey, self.halvings = (self._detect.grey, 0) if self._detect else (True, scene.halvings)
        self._subtract = _subtraction(scene)

    def __call__(self, frame: Picture) -> NDArray[Any] | None:
        """None if something covers the scene."""
        scene, grey = self.scene, frame if self.grey else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        picture = self.steadier(halved(grey, scene.halvings - self.halvings))
        if picture is None:
            return None
        if not self._detect:
            return self._subtract(scene.as_filmed(picture))
        boxes, back = self._detect(frame), cv2.invertAffineTransform(self.pose)
        points = (boxes[:, :2] - 0.5) @ back[:, :2].T + back[:, 2]
        found = np.column_stack([points, boxes[:, 2:].max(1), np.ones(len(boxes))])
        return found[value_at(scene.clear, (points + 0.5) / scene.scale - 0.5) > 0]

    @property
    def pose(self) -> NDArray[Any]:
        return np.asarray(self.steadier.pose * (1, 1, self.scene.scale))


def _subtraction(scene: Scene) -> Callable[[Picture], NDArray[Any] | None]:
    look, separator = scene.look, Separator(scene.look)
    limit = cv2.subtract(scene.empty, scene.threshold) * (look.area > 0)
    full = np.maximum(1, look.expected_contrast(np.arange(256))).astype(np.float32)[scene.empty]

    def locate(picture: Picture) -> NDArray[Any] | None:
        below = cv2.subtract(limit, picture)
        if (animals := separator(find_blobs(below, smallest=max(3, 0.25 * look.area)), below)) is None:
            return None
        centres, lengths = animals
        darkness = EDGE + value_at(below, centres) / value_at(full, centres)
        return np.column_stack([scene.in_frame_pixels(centres), lengths * scene.scale, darkness])

    return locate


def _made_up_to(view: ViewSettings, animals: int, scene: Scene) -> NDArray[np.bool_]:
    """The resting spots, and the next best ones in each arena that is short of animals."""
    seen, spots, resting = scene.seen, scene.spots, scene.resting.copy()
    whole = seen.blobs.areas > 0.4 * scene.look.area
    movers, places = scene.in_frame_pixels(seen.blobs.centres[whole]), scene.in_frame_pixels(spots.blobs.centres)
    arenas, numbers = lay_out(view, scene, np.vstack([movers, places[resting]]))
    owners = value_at(numbers, places)
    present = np.bincount(value_at(numbers, movers), minlength=len(arenas) + 1) / max(1, len(set(seen.frames)))
    present += np.bincount(owners[resting & ~spots.stirring], minlength=len(present))
    for spot in np.argsort(-spots.likeness):
        if not resting[spot] and spots.likeness[spot] >= POSSIBLE and present[owners[spot]] < animals - 0.5:
            resting[spot] = True
            present[owners[spot]] += 1
    return resting


def _detected(detector: Finder, scene: Scene, picture: Picture, blobs: Blobs) -> NDArray[np.bool_]:
    """Whether the detector sees an animal on each blob of one of the scene's pictures."""
    whole = cv2.resize(scene.as_filmed(picture), None, fx=scene.scale, fy=scene.scale, interpolation=cv2.INTER_CUBIC)
    prepared = detector.prepare(whole if detector.info.grey else cv2.cvtColor(whole, cv2.COLOR_GRAY2RGB))
    zoom = prepared.shape[1] / picture.shape[1]
    places = (blobs.centres + 0.5) * zoom
    cores = np.unique(places // detector.core * detector.core, axis=0).astype(int).tolist()
    boxes = detector.detect_cores(prepared, cores, detector.info.threshold)
    distances = np.linalg.norm(places[:, None] - boxes[:, :2], axis=2)
    return np.asarray((distances < np.maximum(3, 0.5 * zoom * blobs.lengths[:, None])).any(1))


def _knows_movers(detector: Finder, scene: Scene) -> bool:
    seen, known = scene.seen, [np.zeros(0, bool)]
    alike = (seen.peaks > 0.7 * scene.look.contrast) & (seen.blobs.areas > 0.5 * scene.look.area)
    for number in np.unique(seen.frames[alike])[::4]:
        some = seen.blobs.only(np.flatnonzero(alike & (seen.frames == number))[:10])
        known.append(_detected(detector, scene, scene.frames[number], some))
    return bool(4 * np.concatenate(known).sum() > sum(map(len, known)))


def _resting(detector: Finder, scene: Scene) -> NDArray[np.bool_]:
    possible = (scene.spots.likeness >= POSSIBLE) & scene.spots.dark & ~scene.resting
    possible[possible] = _detected(detector, scene, scene.background, scene.spots.blobs.only(possible))
    return np.asarray(possible)


class DetectorLocator:
    """Runs the detector on the first frame, and from then on only where the picture has changed since it last
    looked there. Resting animals keep their boxes at no cost, and no background model is needed."""

    def __init__(self, detector: Finder) -> None:
        if not detector.info.tiled:
            raise InputError("This detector was trained for photos. Videos need one that was trained on videos.")
        self.detector, self.grey = detector, detector.info.grey
        self._seen: Picture | None = None
        self._found: Boxes = np.zeros((0, 6))

    def __call__(self, frame: Picture) -> Boxes:
        detector, core = self.detector, self.detector.core
        picture = detector.prepare(frame)
        height, width = picture.shape[:2]
        smooth = cv2.blur(picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), (2, 2))
        if self._seen is None:
            self._seen, cores = smooth, detector.grid(width, height)
        else:
            smooth = levelled(smooth, self._seen)
            cores = self._cores_over(cv2.absdiff(smooth, self._seen) > detector.info.change)
        if cores:
            for left, top in cores:
                self._seen[top : top + core, left : left + core] = smooth[top : top + core, left : left + core]
            offsets = self._found[:, None, :2] - np.array(cores)
            stale = ((offsets >= 0) & (offsets <= core)).all(2).any(1)
            fresh = detector.detect_cores(picture, cores, detector.info.threshold)
            self._found = suppress(np.vstack([fresh, self._found[~stale]]), TILE_OVERLAP_LIMIT)
        return transformed(self._found[:, :4], (frame.shape[1] / width, frame.shape[0] / height))

    def _cores_over(self, changed: Picture) -> list[tuple[int, int]]:
        """Few cores that together cover the changed pixels and a cell around them."""
        height, width = changed.shape
        grown = cv2.dilate(changed.view(np.uint8), np.ones((3 * _CELL, 3 * _CELL), np.uint8))
        cells = np.ascontiguousarray(grown[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL]).view(bool)
        span, grid = self.detector.core // _CELL, self.detector.grid(width, height)
        cores: list[tuple[int, int]] = []
        while cells.flat[first := int(cells.argmax())]:
            if len(cores) == len(grid):
                return grid
            top, column = divmod(first, cells.shape[1])
            reach = max(0, column - span + 1)
            left = reach + int(cells[top : top + span, reach : column + 1].any(0).argmax())
            cells[top : top + span, left : left + span] = False
            cores.append((left * _CELL, top * _CELL))
        return cores
