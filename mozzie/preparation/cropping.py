"""From a photo to the classifier's input. Training and prediction both come through here."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mozzie.detection.boxes import Boxes, Picture, letterbox
from mozzie.detection.detector import Detector
from mozzie.detection.detector_card import GUESSED
from mozzie.media.photos import photo_size, read_photo

type Box = tuple[float, float, float, float]  # cx, cy, w, h as fractions of the upright photo
WHOLE: Box = (0.5, 0.5, 1.0, 1.0)

# A first decode this many times the input's side serves the detector and, for most boxes, the crop too.
_FIRST_DECODE = 3
_RIVAL = 0.75  # Of the best find's confidence. A finder's weaker finds are no reason to refuse a photo.


class Crop(NamedTuple):
    status: str  # ok, no_mosquito or several
    box: Box | None = None
    picture: Picture | None = None


def crop_photo(
    photo: Path | Picture, size: int, box: Box | None = None, detector: Detector | None = None, labelled: bool = False
) -> Crop:
    """Crop to `box`; without one, to what the detector finds; without either, take the whole photo.

    A finder that was learnt without boxes must do no worse than none. Where it finds nothing the photo stays whole,
    and in a `labelled` photo, which is known to show its insect, its best find is taken.
    """
    first_side = max(_FIRST_DECODE * size, detector.decoding_side if detector else 0)
    rgb = read_photo(photo, first_side) if isinstance(photo, Path) else photo
    if box is None and detector:
        found = detector.detect(rgb)
        if detector.info.trained_on == GUESSED:
            found = found[found[:, 4] >= _RIVAL * found[0, 4]] if len(found) else np.array([WHOLE], np.float32)
            found = found[:1] if labelled else found
        if len(found) != 1:
            return Crop("several" if len(found) else "no_mosquito")
        cx, cy, w, h = found[0, :4].tolist()
        box = cx, cy, w, h
    box = box or WHOLE
    height, width = rgb.shape[:2]
    longer = max(box[2] * width, box[3] * height, 1)
    if longer < size and isinstance(photo, Path) and width < photo_size(photo)[0]:
        rgb = read_photo(photo, math.ceil(min(width, height) * size / longer))
    return Crop("ok", box, fit_square(cut(rgb, box), size))


def crop_insects(photo: Path | Picture, size: int, boxes: Boxes) -> Iterator[Picture]:
    """The classifier's input for each box, from one decode that is just sharp enough for the smallest."""
    if isinstance(photo, Path) and len(boxes):
        sides = photo_size(photo)
        smallest = max(1, (boxes[:, 2:4] * sides).max(1).min())
        photo = read_photo(photo, math.ceil(min(sides) * size / smallest))
    for cx, cy, w, h in boxes[:, :4].tolist():
        assert not isinstance(photo, Path)
        yield fit_square(cut(photo, (cx, cy, w, h)), size)


def cut(rgb: Picture, box: Box) -> Picture:
    height, width = rgb.shape[:2]
    return rgb[_span(box[1], box[3], height), _span(box[0], box[2], width)]


def fit_square(rgb: Picture, size: int) -> Picture:
    """Centred on black with its proportions kept, as the VectorCam app does."""
    method = cv2.INTER_AREA if size < max(rgb.shape[:2]) else cv2.INTER_LINEAR
    return letterbox(rgb, size, lambda picture, *sides: cv2.resize(picture, sides, interpolation=method))[0]


def _span(centre: float, extent: float, pixels: int) -> slice:
    start = min(max(round((centre - extent / 2) * pixels), 0), pixels - 1)
    return slice(start, max(round((centre + extent / 2) * pixels), start + 1))
