"""Turns a video into a model's inputs. Training and prediction both call this."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.config.view import ViewSettings
from mozzie.detection.blobs import grown
from mozzie.detection.boxes import Picture, shrunk
from mozzie.detection.detector import Detector
from mozzie.detection.scene import ranked, study_scene
from mozzie.detection.shapes import bounds_of
from mozzie.detection.steadying import levelled
from mozzie.errors import InputError, NoFrameRateError
from mozzie.media.videos import halved, probe, sample_frames, sample_sequences
from mozzie.tracking import masks
from mozzie.tracking.kinematics import STATISTICS, occupancy_of, statistics
from mozzie.tracking.tracks import Tracks, find_tracks
from mozzie.tracking.trails import draw_trails, trail_moments

__all__ = ["STATISTICS", "VideoInputs", "background_picture", "needs_detector", "occupancy", "video_inputs"]


class VideoInputs(NamedTuple):
    inputs: NDArray[Any]  # uint8 RGB [frames, size, size, 3], or for kinematics float32 [1, statistics]
    frames: list[int]
    status: str = "ok"  # Or doubtful or no_mosquito, and then there are no inputs.
    detail: str = ""


def needs_detector(view: ViewSettings) -> bool:
    return view.mask == "yolo" or view.shows_movement


def video_inputs(path: Path, view: ViewSettings, size: int, detector: Detector | None) -> VideoInputs:
    """The video as `view` shows it. Frames are stretched to the square, so walls and corners keep their places."""
    if view.mask == "none":
        pictures = {frame.number: _cut(frame.pixels, view, size) for (frame,) in sample_sequences(path, view.frames)}
        return VideoInputs(np.stack(list(pictures.values())), list(pictures))
    if view.shows_movement and not view.frame_rate and not probe(path).rate:
        raise NoFrameRateError(
            f"The video {path} does not state its frame rate, which speeds need. Set view.frame_rate."
        )
    tracks = find_tracks(path, view, _required(detector, view) if needs_detector(view) else None)
    whole = view.mask == "kinematics"
    nothing = np.zeros((0, len(STATISTICS)), np.float32) if whole else np.zeros((0, size, size, 3), np.uint8)
    if tracks.verdict.status != "ok":
        return VideoInputs(nothing, [], tracks.verdict.status, tracks.verdict.sentence)
    if whole:
        return VideoInputs(_measured(tracks, view)[None], [0])
    if view.shows_movement:
        moments = trail_moments(tracks, view.frames, view.trail_seconds)
        pictures = {moment: draw_trails(tracks, moment, view.trail_seconds, size) for moment in moments}
    else:
        found = masks.confined(_masks(path, view, tracks, detector), tracks)
        pictures = {number: masks.as_input(mask, size) for number, mask in found}
    if not any(picture.any() for picture in pictures.values()):
        return VideoInputs(nothing, [], "no_mosquito", "No animal shows in the sampled frames.")
    inputs = np.stack(list(pictures.values()))
    if view.mask == "combined":
        # A model takes one array. Each statistic's root is a pixel of the top row, as three digits of base 256.
        digits = (np.sqrt(_measured(tracks, view)) * 2**16).clip(max=2**24 - 1).astype(int)[:, None] >> (16, 8, 0)
        inputs[:, 0, : len(STATISTICS)] = digits % 256
    return VideoInputs(inputs, list(pictures))


def occupancy(path: Path, view: ViewSettings, detector: Detector | None) -> NDArray[np.float64]:
    """Where the animals were: shares on a grid that has the same shape for every video."""
    return occupancy_of(find_tracks(path, view, detector))


def background_picture(path: Path) -> Picture:
    """The scene in RGB without its animals, resting ones included, which would give their positions away."""
    scene = study_scene(path)
    (picture,) = ranked([halved(frame.pixels, scene.halvings) for frame in sample_frames(path, 9)], 0.5)
    grey = levelled(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), scene.as_filmed(scene.empty))
    lingering = cv2.subtract(scene.empty, scene.as_filmed(grey)) > scene.threshold
    return cv2.inpaint(picture, grown(lingering, 2), 3, cv2.INPAINT_TELEA)


def _measured(tracks: Tracks, view: ViewSettings) -> NDArray[np.float32]:
    values = statistics(tracks, view.scale or 1 / tracks.diagonal)[0]
    return np.array([values[name] for name in STATISTICS], np.float32)


def _cut(picture: Picture, view: ViewSettings, size: int) -> Picture:
    left, top, right, bottom = bounds_of(view.region, picture.shape[1], picture.shape[0])
    if left == right or top == bottom:
        raise InputError(f"The region lies outside a video of {picture.shape[1]} by {picture.shape[0]} pixels.")
    return shrunk(picture[top:bottom, left:right], size, size)


def _masks(path: Path, view: ViewSettings, tracks: Tracks, detector: Detector | None) -> masks.Masks:
    if view.mask == "yolo":
        return masks.detector_masks(path, view.frames, tracks, _required(detector, view))
    return (masks.background_masks if view.mask == "background" else masks.motion_masks)(path, view.frames, tracks)


def _required(detector: Detector | None, view: ViewSettings) -> Detector:
    if detector is None:
        raise InputError(f"The view '{view.mask}' needs a detector.")
    return detector
