"""Photos as network inputs, and their backgrounds as a few numbers for the control."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.detection.boxes import Picture
from mozzie.detection.detector import Detector
from mozzie.media.photos import read_photo
from mozzie.parallel import in_threads
from mozzie.preparation.cropping import Box, crop_photo, cut
from mozzie.preparation.inputs import NO_FRAME, Inputs, row_keys, stack_files, table_boxes
from mozzie.preparation.stack import Items, Piece
from mozzie.tables.samples import Samples

_MOST_CACHED_BYTES = 4e9  # More crops than this are cut again whenever they are needed.
_BACKGROUND_SIDE = 48
_CENTRE: Box = (0.5, 0.5, 0.85, 0.85)


@dataclass(frozen=True)
class _UncachedCrops:
    photos: list[tuple[str, Box]]
    size: int

    def __getitem__(self, items: Any) -> NDArray[Any]:
        wanted = (self.photos[item] for item in np.ravel(items))
        crops = in_threads(lambda photo: crop_photo(Path(photo[0]), self.size, photo[1]).picture, wanted)
        return np.array(list(crops), np.uint8).reshape(*np.shape(items), self.size, self.size, 3)


def prepare_photos(samples: Samples, size: int, detector: Detector | None, use_boxes: bool = True) -> Inputs:
    rows = samples.rows
    boxes = table_boxes(rows) if use_boxes else [None] * len(rows)
    # Of several finds, training takes the best, where the scored pipeline refuses the photo.
    keys = row_keys(rows, size, [box or (detector and (detector.digest, use_boxes)) for box in boxes])
    is_cached = len(rows) * size**2 * 3 <= _MOST_CACHED_BYTES

    def piece(path: Path, position: int) -> Piece:
        box, status, pictures = boxes[position], "ok", []
        if is_cached or (detector and not box):
            crop = crop_photo(path, size, box, detector, labelled=use_boxes)
            box, status, pictures = crop.box, crop.status, [crop.picture] * (is_cached and crop.picture is not None)
        return np.array(pictures), {"status": status, "frames": [NO_FRAME] * (status == "ok"), "box": box}

    stack = stack_files(rows, "Cropping", [size, is_cached], keys, piece)
    found = [(path, note["box"]) for path, note in zip(rows["path"], stack.notes, strict=True) if note["frames"]]
    items: Items = stack if is_cached else _UncachedCrops(found, size)
    return Inputs(
        rows, samples.classes, items, stack.notes, keys, "pipeline" if detector and not use_boxes else "image"
    )


def photo_backgrounds(rows: pd.DataFrame) -> NDArray[np.float32]:
    boxes = table_boxes(rows)

    def describe(path: Path, position: int) -> Piece:
        return _colour_outside(read_photo(path, _BACKGROUND_SIDE), boxes[position] or _CENTRE)[None], None

    return stack_files(rows, "Reading backgrounds", "photos", row_keys(rows, None, boxes), describe)[range(len(rows))]


def _colour_outside(rgb: Picture, box: Box) -> NDArray[np.float32]:
    """Quartiles of colour only: the outline of the blanked box would tell of the insect."""
    small = cv2.resize(rgb, (_BACKGROUND_SIDE, _BACKGROUND_SIDE), interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(small.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    inside = np.zeros(small.shape[:2], np.uint8)
    cut(inside, box)[:] = 1
    inside[[0, -1]] = inside[:, [0, -1]] = 0  # The rim remains where a box fills the photo.
    return np.percentile(lab[inside == 0], [25, 50, 75], axis=0).ravel().astype(np.float32)
