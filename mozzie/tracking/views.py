"""Turns a video into a model's inputs. Training and prediction both call this."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.config.view import ViewSettings
from mozzie.detection.boxes import Picture, shrunk
from mozzie.detection.detector import Detector
from mozzie.detection.scene import ranked, study_scene
from mozzie.errors import InputError, NoFrameRateError
from mozzie.media.videos import probe, sample_frames, sample_sequences
from mozzie.tracking import masks
from mozzie.tracking.kinematics import STATISTICS, occupancy_of, statistics
from mozzie.tracking.tracks import Tracks, find_tracks
from mozzie.tracking.trails import draw_trails, trail_moments

__all__ = ["STATISTICS", "VideoInputs", "background_picture", "needs_detector", "occupancy", "video_inputs"]


class VideoInputs(NamedTuple):
    inputs: NDArray[Any]  # uint8 RGB [frames, size, size, 3], or for kinematics float32 [1, statistics]
    frames: list[int]


def needs_detector(view: ViewSettings) -> bool:
    return view.mask in ("yolo", "trails", "kinematics")


def video_inputs(path: Path, view: ViewSettings, size: int, detector: Detector | None) -> VideoInputs:
    """The video as `view` shows it. Frames are stretched to the square, so walls and corners keep their places."""
    match view.mask:
        case "kinematics":
            tracks = _timed_tracks(path, view, detector)
            values = statistics(tracks, view.scale or 1 / tracks.diagonal)
            return VideoInputs(np.array([[values[name] for name in STATISTICS]], np.float32), [0])
        case "trails":
            tracks = _timed_tracks(path, view, detector)
            moments = trail_moments(tracks, view.frames, view.trail_seconds)
            pictures = {moment: draw_trails(tracks, moment, view.trail_seconds, size) for moment in moments}
        case "none":
            pictures = {
                frame.number: shrunk(frame.pixels, size, size) for (frame,) in sample_sequences(path, view.frames)
            }
        case _:
            pictures = {number: masks.as_input(mask, size) for number, mask in _masks(path, view, detector)}
    return VideoInputs(np.stack(list(pictures.values())), list(pictures))


def occupancy(path: Path, view: ViewSettings, detector: Detector | None) -> NDArray[np.float64]:
    """Where the animals were: shares on a grid that has the same shape for every video."""
    return occupancy_of(find_tracks(path, detector, view.frame_rate))


def background_picture(path: Path) -> Picture:
    """The scene in RGB without its animals, resting ones included, which would give their positions away."""
    scene = study_scene(path)
    picture = ranked([frame.pixels for frame in sample_frames(path, 9)], 0.5)
    lingering = cv2.dilate(scene.foreground(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)), np.ones((5, 5), np.uint8))
    return cv2.inpaint(picture, scene.resting | lingering, 3, cv2.INPAINT_TELEA)


def _masks(path: Path, view: ViewSettings, detector: Detector | None) -> masks.Masks:
    if view.mask == "yolo":
        return masks.detector_masks(path, view.frames, _required(detector, view))
    return (masks.background_masks if view.mask == "background" else masks.motion_masks)(path, view.frames)


def _timed_tracks(path: Path, view: ViewSettings, detector: Detector | None) -> Tracks:
    if not view.frame_rate and not probe(path).rate:
        raise NoFrameRateError(
            f"The video {path} does not state its frame rate, which speeds need. Set view.frame_rate."
        )
    return find_tracks(path, _required(detector, view), view.frame_rate)


def _required(detector: Detector | None, view: ViewSettings) -> Detector:
    if detector is None:
        raise InputError(f"The view '{view.mask}' needs a detector.")
    return detector
