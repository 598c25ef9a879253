"""Masked frames: white animals on black, whatever the recording's light, tint and polarity."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from mozzie.detection.boxes import Boxes, Picture, corners
from mozzie.detection.detector import Detector
from mozzie.detection.scene import study_scene
from mozzie.detection.shapes import numbered_map
from mozzie.detection.steadying import in_scene, levelled
from mozzie.media.videos import Frame, halved, sample_sequences, stream_frames
from mozzie.tracking.locating import DetectorLocator
from mozzie.tracking.rows import points
from mozzie.tracking.tracks import Tracks

type Masks = Iterator[tuple[int, Picture]]  # Each sampled frame's number, and its mask at full resolution.


def detector_masks(path: Path, count: int, tracks: Tracks, detector: Detector) -> Masks:
    """Of the detector's boxes, those around a tracked animal. The others hold a clock's digits or the rig's spots."""
    locator = DetectorLocator(detector)
    for (frame,) in _clear(sample_sequences(path, count, grey=locator.grey), tracks):
        pixels, time = _steady(frame, tracks), tracks.moments["time"][frame.number]
        boxes, animals = locator(pixels), points(tracks.between(time, time))
        near = (np.abs(boxes[:, None, :2] - 0.5 - animals) <= boxes[:, None, 2:] * 0.75).all(2).any(1)
        yield frame.number, _bodies(pixels if locator.grey else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), boxes[near])


def background_masks(path: Path, count: int, tracks: Tracks) -> Masks:
    scene = study_scene(path, tracks.region)
    steadier = scene.steadier()
    for (frame,) in _clear(sample_sequences(path, count, grey=True), tracks):
        if (picture := steadier(halved(frame.pixels, scene.halvings))) is not None:
            mask = cv2.compare(cv2.subtract(scene.background, scene.as_filmed(picture)), scene.threshold, cv2.CMP_GT)
            yield frame.number, cv2.resize(_without_specks(mask), scene.size, interpolation=cv2.INTER_NEAREST)


def motion_masks(path: Path, count: int, tracks: Tracks) -> Masks:
    """Where a frame differs from the one before it. The first frame is compared with the second."""
    for clip in _clear(sample_sequences(path, count, frames_before=1, grey=True), tracks):
        before = clip[0] if len(clip) > 1 else next(islice(stream_frames(path, grey=True), 1, 2), clip[0])
        now, other = _steady(clip[-1], tracks), _steady(before, tracks)
        difference = cv2.absdiff(now, other := levelled(other, now))
        if (tracks.moments["pose"][clip[-1].number] != tracks.moments["pose"][before.number]).any():
            # After a knock, edges match only to within a pixel.
            near = np.ones((3, 3), np.uint8)
            difference = cv2.max(cv2.subtract(now, cv2.dilate(other, near)), cv2.subtract(cv2.erode(other, near), now))
        threshold = max(20.0, 4 * float(np.quantile(difference[::5, ::5], 0.9)))
        yield clip[-1].number, _without_specks((difference > threshold).astype(np.uint8) * 255)


def confined(masks: Masks, tracks: Tracks) -> Masks:
    """Cut to the region, and blank outside the arenas and over any overlay."""
    size, (left, top, right, bottom) = (tracks.height, tracks.width), tracks.bounds
    watched = numbered_map([tracks.region or (0, 0, tracks.width, tracks.height)], size) > 0
    watched &= (numbered_map(tracks.arenas, size) > 0) & (numbered_map(tracks.overlays, size) == 0)
    return ((number, (mask * watched)[top:bottom, left:right]) for number, mask in masks)


def as_input(mask: Picture, size: int) -> Picture:
    """The mask as an RGB square. Animals are first thickened, so that even one pixel leaves a white dot."""
    across, down = (2 * int(np.ceil(max(1, size / 112) * side / size)) + 1 for side in mask.shape[::-1])
    thick = cv2.dilate(mask, np.ones((down, across), np.uint8))
    return cv2.cvtColor(cv2.resize(thick, (size, size), interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB)


def _clear(clips: Iterator[list[Frame]], tracks: Tracks) -> Iterator[list[Frame]]:
    """Those that lie in one unbroken, uncovered stretch."""
    scenes = tracks.moments["scene"]
    for clip in clips:
        if clip[-1].number < len(scenes) and scenes[clip[0].number] == scenes[clip[-1].number] >= 0:
            yield clip


def _steady(frame: Frame, tracks: Tracks) -> Picture:
    return in_scene(frame.pixels, tracks.moments["pose"][frame.number])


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
