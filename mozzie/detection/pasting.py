"""Training tiles for videos with no boxes: animals that moved, pasted onto the empty scenes.

Labelling the frames by motion would teach a detector that resting animals are background. Here every animal in
a tile is one that was pasted, so the labels are complete, and a single tile cannot tell rest from movement.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.detection.blobs import grown
from mozzie.detection.boxes import Picture, clipped, transformed, zoomed
from mozzie.detection.examples import Example
from mozzie.detection.movers import EDGE
from mozzie.detection.scene import Scene, study_scene
from mozzie.detection.shapes import value_at
from mozzie.errors import InputError

MOST_VIDEOS = 60
_CUTOUTS_PER_VIDEO = 300
_BOX_MARGIN = 1.5  # Pixels. Overlap is too jumpy a measure for a tight box around five pixels.


class Cutout(NamedTuple):
    opacity: Picture  # float32
    tone: float


class Stage(NamedTuple):
    """One video's empty scene, with dark animals."""

    picture: Picture
    clutter: NDArray[Any]  # Points on dirt and edges, which a detector must see often to learn to leave them.
    haunts: NDArray[Any]  # Points where animals were seen.
    cutouts: list[Cutout]
    bright_animals: bool
    noise: float
    contrast: float
    length: float  # In the video's pixels.
    scale: int  # The video's pixels to one of the picture's or the cutouts'.


def zoom_for(length: float, tile_size: int) -> float:
    """Animals must fit between the margins of neighbouring tiles. Those that do are never shrunk."""
    return 1.0 if length <= 0.3 * tile_size else round(0.25 * tile_size / length, 3)


class Paster:
    def __init__(
        self, paths: Sequence[Path], side: int, rng: np.random.Generator, region: tuple[float, ...] | None = None
    ) -> None:
        chosen = np.linspace(0, len(paths) - 1, min(len(paths), MOST_VIDEOS)).round().astype(int)
        stages = [_stage(study_scene(paths[index], region), rng) for index in chosen]
        lively = [stage for stage in stages if stage.cutouts]
        if not lively:
            raise InputError(
                "Nothing moves in these videos, so there is nothing to learn a detector from. "
                "Give a detector, or boxes to train one on."
            )
        self.side = side
        self.length = float(np.median([stage.length for stage in lively]))
        self.contrast = float(np.median([stage.contrast for stage in lively]))
        self.noise = float(np.median([stage.noise for stage in lively]))
        self.zoom = zoom_for(self.length, side)
        # Where little moves, the blobs may be noise, and the resting animals cannot be told from the scene.
        typical = [stage for stage in lively if 0.5 <= stage.contrast / self.contrast <= 2] or lively
        self.stages = [stage._replace(picture=zoomed(stage.picture, self.zoom * stage.scale)) for stage in typical]

    def draw(self, rng: np.random.Generator) -> Example:
        return self._compose(self.side, int(rng.choice([0, 1, 2, 3, 5, 7], p=[0.15, 0.2, 0.2, 0.2, 0.15, 0.1])), rng)

    def draw_frame(self, rng: np.random.Generator) -> Example:
        """A larger picture at the videos' own scale, to score a detector on."""
        picture, boxes = self._compose(3 * self.side, 10, rng)
        return Example(zoomed(picture, 1 / self.zoom), transformed(boxes, 1 / self.zoom))

    def _compose(self, side: int, animals: int, rng: np.random.Generator) -> Example:
        stage = self.stages[rng.integers(len(self.stages))]
        tile = self._backdrop(stage, side, rng)
        boxes: list[list[float]] = []
        for _ in range(animals):
            place = rng.uniform(0, side, 2)
            if boxes and rng.random() < 0.3:  # Animals crowd.
                place = boxes[-1][:2] + rng.normal(0, 0.7 * self.length * self.zoom, 2)
            apart = all(np.hypot(*(place - box[:2])) > max(3, 0.4 * self.length * self.zoom) for box in boxes)
            if apart and (place >= 0).all() and (place < side).all():
                boxes += self._paste(tile, stage, place, rng)
        tile += rng.standard_normal(tile.shape, dtype=np.float32) * rng.uniform(0, 1.5) * max(stage.noise, 1)
        tile = (255 - tile if stage.bright_animals else tile) * rng.uniform(0.75, 1.2) + rng.uniform(-10, 10)
        tile = tile.clip(0, 255).astype(np.uint8)
        if rng.random() < 0.3:
            packed = cv2.imencode(".jpg", tile, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])[1]
            tile = np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE))
        return Example(cv2.cvtColor(tile, cv2.COLOR_GRAY2RGB), clipped(np.reshape(boxes, (-1, 5)), side, side))

    def _backdrop(self, stage: Stage, side: int, rng: np.random.Generator) -> Picture:
        size, kind = np.array(stage.picture.shape[::-1]), rng.random()
        points = stage.clutter if kind < 0.5 else stage.haunts if kind < 0.75 else ()
        centre = rng.uniform(0, size)
        if len(points):
            centre = points[rng.integers(len(points))] * self.zoom * stage.scale + rng.uniform(-0.4, 0.4, 2) * side
        # Whole pixels keep the scene as sharp as a frame is.
        x, y = centre.clip(0, size - 1).round() + 0.5
        tile = cv2.getRectSubPix(stage.picture, (side, side), (x, y), patchType=cv2.CV_32F)
        return np.ascontiguousarray(np.rot90(tile[:: rng.choice([-1, 1])], int(rng.integers(4))))

    def _paste(self, tile: Picture, stage: Stage, place: NDArray[Any], rng: np.random.Generator) -> list[list[float]]:
        """Paste one animal and give its box, unless the spot is too dark for it to show."""
        cutout = stage.cutouts[rng.integers(len(stage.cutouts))]
        middle = (np.array(cutout.opacity.shape[::-1]) - 1) / 2
        angle, size = rng.uniform(0, 360), self.zoom * stage.scale * rng.uniform(0.88, 1.2)
        matrix = cv2.getRotationMatrix2D(middle.tolist(), angle, size)
        matrix[:, 2] += place - 0.5 - middle
        opacity = cv2.warpAffine(cutout.opacity, matrix, tile.shape, flags=cv2.INTER_CUBIC)
        opacity = (opacity * rng.uniform(0.8, 1.15)).clip(0, 1)
        body = opacity > 0.35
        darkening = opacity * (tile - cutout.tone).clip(0)
        if not body.any() or darkening[body].mean() < 0.35 * stage.contrast:
            return []
        tile -= darkening
        left, top, width, height = cv2.boundingRect(body.view(np.uint8))
        return [[left + width / 2, top + height / 2, width + 2 * _BOX_MARGIN, height + 2 * _BOX_MARGIN, 0]]


def _stage(scene: Scene, rng: np.random.Generator) -> Stage:
    look, seen, empty = scene.look, scene.seen, scene.empty
    single = (seen.blobs.areas >= 0.55 * look.area) & (seen.blobs.areas <= 1.6 * look.area)
    single &= (seen.peaks >= 0.6 * look.contrast) & (seen.blobs.lengths <= 1.8 * look.length)
    single &= value_at(scene.clear, seen.blobs.centres) > 0
    chosen = rng.permutation(np.flatnonzero(single))[:_CUTOUTS_PER_VIDEO]
    blobs, cutouts = seen.blobs.only(chosen), []
    numbers: list[int] = seen.frames.take(chosen).tolist()
    for index, window in enumerate(blobs.windows(2)):
        frame, body = scene.frames[numbers[index]][window], blobs.body(index, window, empty)
        tone = float(frame[body > 0].min())
        opacity = cv2.subtract(empty[window], frame) / np.maximum(empty[window] - tone, EDGE * look.contrast)
        cutouts.append(Cutout((opacity * grown(body, 1)).clip(0, 1).astype(np.float32), tone))

    # Corner strength is high on specks and low along plain edges, which are easy and would crowd them out.
    strength = cv2.cornerMinEigenVal(empty, 5).clip(0).ravel().astype(float) + 1e-12
    rows, columns = np.divmod(rng.choice(strength.size, 400, p=strength / strength.sum()), empty.shape[1])
    clutter = np.column_stack([columns, rows])
    tones = scene.bright_animals, scene.noise, look.contrast
    return Stage(empty, clutter, blobs.centres, cutouts, *tones, look.length * scene.scale, scene.scale)
