"""Finds the animals in one frame after another. Both locators give rows of cx, cy, w, h in the frame's pixels."""

from pathlib import Path

import cv2
import numpy as np

from mozzie.detection.boxes import Boxes, Picture, suppress, transformed
from mozzie.detection.detector import TILE_OVERLAP_LIMIT, Finder
from mozzie.detection.scene import levelled, study_scene
from mozzie.errors import InputError

_CELL = 4  # Change is mapped in squares of this many pixels.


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


class MotionLocator:
    """Background subtraction. It needs no detector, and misses the animals that never move."""

    grey = True

    def __init__(self, path: Path) -> None:
        self.scene = study_scene(path)

    def __call__(self, frame: Picture) -> Boxes:
        outlines, _ = cv2.findContours(self.scene.foreground(frame), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        boxes = np.array([cv2.boundingRect(outline) for outline in outlines], dtype=float).reshape(-1, 4)
        boxes[:, :2] += boxes[:, 2:] / 2
        large_enough = boxes[:, 2:].prod(1) >= max(3, 0.3 * self.scene.area)
        return boxes.compress(large_enough & (boxes[:, 2:].max(1) <= 4 * self.scene.length), axis=0)
