"""What each file shows besides the animals, as a few numbers for the background control."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.detection.boxes import Picture
from mozzie.media.photos import read_photo
from mozzie.preparation.cropping import Box, cut
from mozzie.preparation.inputs import stack_files, table_boxes
from mozzie.tables.samples import Samples
from mozzie.tracking.views import background_picture

_SIDE = 48
_CENTRE: Box = (0.5, 0.5, 0.85, 0.85)


def photo_backgrounds(samples: Samples) -> NDArray[np.float32]:
    boxes = table_boxes(samples.rows)

    def describe(path: Path, position: int) -> tuple[NDArray[np.float32], None]:
        return _colour_outside(read_photo(path, _SIDE), boxes[position] or _CENTRE)[None], None

    return stack_files(samples, "Reading backgrounds", [boxes], describe).array


def video_backgrounds(samples: Samples) -> NDArray[np.float32]:
    def describe(path: Path, _: int) -> tuple[NDArray[np.float32], None]:
        thumbnail = cv2.resize(background_picture(path), (8, 6), interpolation=cv2.INTER_AREA)
        return thumbnail.reshape(1, -1).astype(np.float32), None

    return stack_files(samples, "Reading backgrounds", [], describe).array


def _colour_outside(rgb: Picture, box: Box) -> NDArray[np.float32]:
    """Quartiles of colour only: the outline of the blanked box would tell of the insect."""
    small = cv2.resize(rgb, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(small.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    inside = np.zeros((_SIDE, _SIDE), np.uint8)
    cut(inside, box)[:] = 1
    inside[[0, -1]] = inside[:, [0, -1]] = 0  # The rim remains where a box fills the photo.
    return np.percentile(lab[inside == 0], [25, 50, 75], axis=0).ravel().astype(np.float32)
