"""Training pictures drawn from photos or video frames that have true boxes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel

from mozzie.detection.boxes import Boxes, Picture, clipped, corners, transformed, zoomed
from mozzie.errors import InputError
from mozzie.media.photos import read_photo
from mozzie.media.videos import stream_frames
from mozzie.parallel import in_threads


class Annotated(BaseModel):
    """A photo, or a frame of a video, with all its boxes: cx, cy, w, h as fractions, and the class."""

    path: Path
    digest: str
    frame: int | None = None
    boxes: list[tuple[float, float, float, float, int]]

    @property
    def truth(self) -> Boxes:
        return np.array(self.boxes, dtype=float).reshape(-1, 5)

    def read(self, min_side: int | None = None) -> Picture:
        if self.frame is None:
            return read_photo(self.path, min_side)
        for frame in stream_frames(self.path, start=self.frame):
            return frame.pixels
        raise InputError(f"There are boxes on frame {self.frame} of {self.path}, which is past its end.")


class Example(NamedTuple):
    picture: Picture
    boxes: Boxes  # cx, cy, w, h in pixels, and the class

    @property
    def fractions(self) -> Boxes:
        height, width = self.picture.shape[:2]
        return transformed(self.boxes, (1 / width, 1 / height))


def load_examples(items: Sequence[Annotated], side: int | None = None) -> list[Example]:
    """The pictures, in memory. With `side`, they are shrunk until the longer side is no longer than that."""

    def load(item: Annotated) -> Example:
        picture = item.read(side)
        picture = zoomed(picture, min(1, side / max(picture.shape[:2])) if side else 1)
        return Example(picture, transformed(item.truth, (picture.shape[1], picture.shape[0])))

    return list(in_threads(load, items))


def draw_photo(photos: Sequence[Example], index: int, side: int, rng: np.random.Generator) -> Example:
    """An augmented square. Sets of one insect a photo would teach a detector to always answer with one box,
    so some squares are emptied and some hold two photos."""
    kind = rng.random()
    photo = photos[index]
    if kind < 0.05:
        drawn = _placed(_emptied(photo, rng), side, side, rng)
    elif kind < 0.15:
        split = int(side * rng.uniform(0.4, 0.6))
        left = _placed(photo, split, side, rng)
        right = _placed(photos[int(rng.integers(len(photos)))], side - split, side, rng)
        boxes = np.vstack([left.boxes, transformed(right.boxes, 1, (split, 0))])
        drawn = Example(np.hstack([left.picture, right.picture]), boxes)
    else:
        drawn = _placed(photo, side, side, rng)
    return _recoloured(_turned(drawn, rng), rng)


def draw_tile(frames: Sequence[Example], side: int, rng: np.random.Generator) -> Example:
    """An augmented tile of a frame, more often than not with an animal in it."""
    picture, boxes = frames[int(rng.integers(len(frames)))]
    centre = rng.uniform(0, picture.shape[1::-1])
    if len(boxes) and rng.random() < 0.6:
        centre = boxes[rng.integers(len(boxes)), :2] + rng.uniform(-0.45, 0.45, 2) * side
    scale = rng.uniform(0.85, 1.2)
    tile = _warped(Example(picture, boxes), scale, side / 2 - centre * scale, (side, side), cv2.BORDER_REPLICATE)
    return _recoloured(_turned(tile, rng), rng)


def _placed(photo: Example, width: int, height: int, rng: np.random.Generator) -> Example:
    """The photo at a random size and place that keep its boxes in view."""
    size, canvas = np.array(photo.picture.shape[1::-1]), np.array([width, height])
    edges = corners(photo.boxes) if len(photo.boxes) else np.array([[0, 0, *size]])
    low, high = edges[:, :2].min(0), edges[:, 2:].max(0)
    fitting, largest = (canvas / size).min(), (canvas / np.maximum(high - low, 1)).min()
    if rng.random() < 0.25:  # As prediction will see it.
        return _warped(photo, fitting, (canvas - size * fitting) / 2, (width, height), cv2.BORDER_CONSTANT)
    scale = np.exp(rng.uniform(np.log(0.55 * fitting), np.log(max(fitting, min(1.6 * fitting, largest)))))
    spare = canvas - size * scale
    shift = (spare * rng.uniform(-0.1, 1.1, 2)).clip(-low * scale, canvas - high * scale)
    border = cv2.BORDER_REPLICATE if rng.random() < 0.5 else cv2.BORDER_CONSTANT
    return _warped(photo, scale, shift, (width, height), border)


def _warped(example: Example, scale: float, shift: Boxes, size: tuple[int, int], border: int) -> Example:
    # OpenCV counts from the middle of the first pixel, boxes from its corner.
    matrix = np.column_stack([np.eye(2) * scale, shift + (scale - 1) / 2])
    boxes = transformed(example.boxes, scale, (shift[0], shift[1]))
    inside = ((boxes[:, :2] >= 0) & (boxes[:, :2] < size)).all(1)
    return Example(cv2.warpAffine(example.picture, matrix, size, borderMode=border), clipped(boxes[inside], *size))


def _emptied(photo: Example, rng: np.random.Generator) -> Example:
    """The photo's widest strip without an insect, mirrored out to the photo's size."""
    height, width = photo.picture.shape[:2]
    if not len(photo.boxes):
        return photo
    edges = corners(photo.boxes).clip(0).astype(int)
    (left, top), (right, bottom) = edges[:, :2].min(0), edges[:, 2:].max(0) + 1
    strips = photo.picture[:top], photo.picture[bottom:], photo.picture[:, :left], photo.picture[:, right:]
    strip = max(strips, key=lambda part: min(part.shape[:2]))
    if not strip.size or rng.random() < 0.25:
        plain = rng.normal(rng.uniform(0, 255) * rng.uniform(0.7, 1, 3), rng.uniform(0, 30), photo.picture.shape)
        strip = plain.clip(0, 255).astype(np.uint8)
    filled = cv2.copyMakeBorder(strip, 0, height - strip.shape[0], 0, width - strip.shape[1], cv2.BORDER_REFLECT)
    return Example(filled, photo.boxes[:0])


def _turned(square: Example, rng: np.random.Generator) -> Example:
    """One of the square's eight symmetries. Other angles would loosen the boxes."""
    picture, boxes = square.picture, square.boxes.copy()
    for axis in (0, 1):
        if rng.random() < 0.5:
            picture = cv2.flip(picture, 1 - axis)
            boxes[:, axis] = len(picture) - boxes[:, axis]
    if rng.random() < 0.5:
        picture, boxes = cv2.transpose(picture), boxes[:, [1, 0, 3, 2, 4]]
    return Example(picture, boxes)


def _recoloured(example: Example, rng: np.random.Generator) -> Example:
    saturation = rng.uniform(0.5, 1.4)
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    gains = rng.uniform(0.7, 1.25) * rng.uniform(0.92, 1.08, (3, 1))
    return Example(cv2.transform(example.picture, gains * mix), example.boxes)
