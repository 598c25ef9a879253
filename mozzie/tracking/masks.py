"""Masked frames: white animals on black, whatever the recording's light, tint and polarity."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from mozzie.detection.boxes import Boxes, Picture, corners
from mozzie.detection.detector import Detector
from mozzie.detection.scene import levelled, study_scene
from mozzie.media.videos import sample_sequences, stream_frames
from mozzie.tracking.locating import DetectorLocator

type Masks = Iterator[tuple[int, Picture]]  # Each sampled frame's number, and its mask at full resolution.


def detector_masks(path: Path, count: int, detector: Detector) -> Masks:
    locator = DetectorLocator(detector)
    for (frame,) in sample_sequences(path, count, grey=locator.grey):
        grey = frame.pixels if locator.grey else cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2GRAY)
        yield frame.number, _bodies(grey, locator(frame.pixels))


def background_masks(path: Path, count: int) -> Masks:
    scene = study_scene(path)
    for (frame,) in sample_sequences(path, count, grey=True):
        yield frame.number, _without_specks(scene.foreground(frame.pixels))


def motion_masks(path: Path, count: int) -> Masks:
    """Where a frame differs from the one before it. The first frame is compared with the second."""
    for clip in sample_sequences(path, count, frames_before=1, grey=True):
        other = clip[0] if len(clip) > 1 else next(islice(stream_frames(path, grey=True), 1, 2), clip[0])
        difference = cv2.absdiff(clip[-1].pixels, levelled(other.pixels, clip[-1].pixels))
        threshold = max(20.0, 4 * float(np.quantile(difference[::5, ::5], 0.9)))
        yield clip[-1].number, _without_specks((difference > threshold).astype(np.uint8) * 255)


def as_input(mask: Picture, size: int) -> Picture:
    """The mask as an RGB square. Animals are first thickened, so that even one pixel leaves a white dot."""
    across, down = (2 * int(np.ceil(max(1, size / 112) * side / size)) + 1 for side in mask.shape[::-1])
    thick = cv2.dilate(mask, np.ones((down, across), np.uint8))
    return cv2.cvtColor(cv2.resize(thick, (size, size), interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB)


def _bodies(grey: Picture, boxes: Boxes) -> Picture:
    """In each box, the pixels that stand out from its surroundings."""
    mask = np.zeros_like(grey)
    height, width = grey.shape
    for left, top, right, bottom in corners(boxes).round().astype(int).clip(0, (width - 1, height - 1, width, height)):
        box = np.s_[top : max(bottom, top + 1), left : max(right, left + 1)]
        around = np.median(grey[max(0, top - 4) : bottom + 4, max(0, left - 4) : right + 4])
        contrast = np.abs(grey[box] - around)
        mask[box][contrast >= contrast.max() / 2] = 255
    return mask


def _without_specks(mask: Picture) -> Picture:
    """Lone pixels are noise, and thickening would make animals of them."""
    neighbours = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
    return cv2.bitwise_and(mask, cv2.dilate(mask, neighbours))
