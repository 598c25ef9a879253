"""Training pictures drawn from photos or video frames that have true boxes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel

from mozzie.detection.boxes import Boxes, Picture, clipped, corners, overlaps, transformed, window, zoomed
from mozzie.detection.searching import CLOSE_UP_FILL
from mozzie.errors import InputError
from mozzie.media.photos import read_photo
from mozzie.media.videos import stream_frames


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


class Views(NamedTuple):
    """What is kept of a photo: a few small pictures, in place of one large enough to cut them all from."""

    whole: Example
    close_ups: list[Example]  # Each with its own insect first.
    background: Example | None


def spread_over[Item](items: Sequence[Item], most: float) -> list[Item]:
    """At most this many, evenly spaced."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(len(items), max(1, int(most))), dtype=int)]


def read_example(item: Annotated, min_side: int | None = None) -> Example:
    picture = item.read(min_side)
    return Example(picture, transformed(item.truth, (picture.shape[1], picture.shape[0])))


def load_views(item: Annotated, side: int, close_ups: int, rng: np.random.Generator) -> Views:
    """Pictures for a network of this side, with at most `close_ups` of the photo's insects seen from near."""
    smallest = item.truth[:, 2:4].max(1).min(initial=1) if close_ups else 1
    photo = read_example(item, round(side * min(12, max(1.25, 0.7 / smallest))))
    picture, size = photo.picture, np.array(photo.picture.shape[1::-1])
    near = []
    for index in rng.permutation(len(photo.boxes))[:close_ups]:
        boxes = np.roll(photo.boxes, -index, axis=0)
        near.append(_no_longer_than(_part(Example(picture, boxes), boxes[0, :2], 2.6 * boxes[0, 2:4].max()), 2 * side))
    places = np.column_stack([rng.uniform(0, size, (20, 2)), np.full((20, 2), size.max() * rng.uniform(0.08, 0.3))])
    free = places[~overlaps(places * (1, 1, 2, 2), photo.boxes).any(1)][: 1 if close_ups else 0]
    background = _no_longer_than(_part(photo, free[0, :2], free[0, 2]), side) if len(free) else None
    return Views(_no_longer_than(photo, side * 5 // 4), near, background)


def draw_photo(photos: Sequence[Views], side: int, rng: np.random.Generator) -> Example:
    """An augmented square. Sets of one insect a photo would teach a detector to always answer with one box, of
    one size, so some squares are empty, some are close-ups, and some hold a crowd."""
    kind = rng.random()
    whole, near, background = _any(photos, rng)
    if kind < 0.04:
        drawn = _placed(_emptied(whole, rng), side, rng)
    elif kind < 0.1 and background:
        drawn = _placed(background, side, rng)
    elif 0.1 <= kind < 0.25:
        drawn = _crowd(photos, side, rng)
    elif 0.25 <= kind < 0.6 and near:
        drawn = _close_up(_any(near, rng), side, rng)
    else:
        drawn = _placed(whole, side, rng)
    return _recoloured(_turned(drawn, rng), rng)


def draw_tile(frames: Sequence[Example], side: int, rng: np.random.Generator, spread: float = 0.17) -> Example:
    """An augmented tile of a frame, more often than not with an animal in it. `spread` is that of its log scale."""
    picture, boxes = _any(frames, rng)
    centre = rng.uniform(0, picture.shape[1::-1])
    if len(boxes) and rng.random() < 0.6:
        centre = boxes[rng.integers(len(boxes)), :2] + rng.uniform(-0.45, 0.45, 2) * side
    scale = np.exp(rng.uniform(-spread, spread))
    tile = _warped(Example(picture, boxes), scale, side / 2 - centre * scale, (side, side), cv2.BORDER_REPLICATE)
    return _recoloured(_turned(tile, rng), rng)


def _any[Item](items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def _part(example: Example, centre: Boxes, side: float) -> Example:
    """A window of the picture, with the boxes that are centred in it."""
    picture, (left, top) = window(example.picture, centre, side)
    return _within(picture, transformed(example.boxes, 1, (-left, -top)))


def _within(picture: Picture, boxes: Boxes) -> Example:
    inside = ((boxes[:, :2] >= 0) & (boxes[:, :2] < picture.shape[1::-1])).all(1)
    return Example(picture, clipped(boxes[inside], *picture.shape[1::-1]))


def _no_longer_than(example: Example, side: int) -> Example:
    # A copy, as a window would keep its whole photo in memory.
    picture, boxes = fitted(example, min(side, max(example.picture.shape[:2])))
    return Example(picture.copy(), boxes)


def fitted(example: Example, side: float) -> Example:
    """With its longer side brought to `side`."""
    picture = zoomed(example.picture, side / max(example.picture.shape[:2]))
    return Example(picture, transformed(example.fractions, (picture.shape[1], picture.shape[0])))


def _close_up(near: Example, side: int, rng: np.random.Generator) -> Example:
    """As the search will see it, around a first box that is a little off."""
    length = near.boxes[0, 2:4].max()
    centre = near.boxes[0, :2] + rng.normal(0, 0.15, 2) * length
    picture, boxes = fitted(_part(near, centre, length / CLOSE_UP_FILL * rng.uniform(0.7, 1.5)), side)
    shift = (side - np.array(picture.shape[1::-1])) // 2
    return _warped(Example(picture, boxes), 1, shift, (side, side), cv2.BORDER_CONSTANT)


def _crowd(photos: Sequence[Views], side: int, rng: np.random.Generator) -> Example:
    """Insects of many photos side by side on one ground, cut anywhere, as a tile of a sheet is."""
    cell = round(side / np.exp(rng.uniform(np.log(1.3), np.log(5))))
    count, filled, gap = -(-side // cell) + 1, rng.uniform(0.3, 1.3), rng.random() < 0.6
    ground = np.array(cv2.mean(_any(photos, rng).whole.picture)[:3], float) * np.exp(rng.normal(0.1, 0.2))
    sheet = np.full((count * cell, count * cell, 3), ground.clip(0, 255), np.uint8)
    boxes = [np.zeros((0, 5))]
    for row, column in np.ndindex(count, count):
        whole, near, _ = _any(photos, rng)
        if len(whole.boxes) and rng.random() < filled:
            one = _any(near or [whole], rng)
            part = _part(one, one.boxes[0, :2], one.boxes[0, 2:4].max() * rng.uniform(1.05, 1.7))
            picture, own = fitted(part, cell * (rng.uniform(0.65, 1) if gap else 1))
            height, width = picture.shape[:2]
            top, left = row * cell + rng.integers(cell - height + 1), column * cell + rng.integers(cell - width + 1)
            sheet[top : top + height, left : left + width] = picture
            boxes.append(transformed(own, 1, (left, top)))
    return _part(Example(sheet, np.vstack(boxes)), rng.uniform(side / 2, count * cell - side / 2, 2), side)


def _placed(photo: Example, side: int, rng: np.random.Generator) -> Example:
    """The photo at a random size and place that keep its boxes in view."""
    size, canvas = np.array(photo.picture.shape[1::-1]), np.array([side, side])
    edges = corners(photo.boxes) if len(photo.boxes) else np.array([[0, 0, *size]])
    low, high = edges[:, :2].min(0), edges[:, 2:].max(0)
    fitting, largest = (canvas / size).min(), (canvas / np.maximum(high - low, 1)).min()
    if rng.random() < 0.25:  # As prediction will see it.
        return _warped(photo, fitting, (canvas - size * fitting) / 2, (side, side), cv2.BORDER_CONSTANT)
    scale = np.exp(rng.uniform(np.log(0.55 * fitting), np.log(max(fitting, min(1.6 * fitting, largest)))))
    spare = canvas - size * scale
    shift = (spare * rng.uniform(-0.1, 1.1, 2)).clip(-low * scale, canvas - high * scale)
    border = cv2.BORDER_REPLICATE if rng.random() < 0.5 else cv2.BORDER_CONSTANT
    return _warped(photo, scale, shift, (side, side), border)


def _warped(example: Example, scale: float, shift: Boxes, size: tuple[int, int], border: int) -> Example:
    # OpenCV counts from the middle of the first pixel, boxes from its corner.
    matrix = np.column_stack([np.eye(2) * scale, shift + (scale - 1) / 2])
    boxes = transformed(example.boxes, scale, (shift[0], shift[1]))
    return _within(cv2.warpAffine(example.picture, matrix, size, borderMode=border), boxes)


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
