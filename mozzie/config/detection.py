"""Settings of the detectors, and of the pictures that a video is turned into."""

from typing import Literal

from pydantic import Field

from mozzie.config.base import Frozen


class DetectorSettings(Frozen):
    # An ultralytics architecture ("yolo11n", "yolov5s"), a .pt file to start from, or "faster_rcnn" (table only).
    model: str = "yolo11n"
    # A finished detector, as a folder or a .pt file. It is used as it is, and nothing is trained.
    weights: str | None = None
    # Photos are fitted into a square of this side.
    image_size: int = Field(128, ge=64, multiple_of=32)
    # Videos are never shrunk: their detector trains on tiles of this side.
    tile_size: int = Field(64, ge=64, multiple_of=32)
    # An epoch is one pass over the photos, or `tiles` freshly drawn tiles of the videos.
    epochs: int = Field(40, ge=1)
    tiles: int = Field(512, ge=2)
    batch_size: int = Field(16, ge=2)
    learning_rate: float = Field(2e-3, gt=0)


class ViewSettings(Frozen):
    mask: Literal["yolo", "background", "motion", "none", "trails", "kinematics"] = "yolo"
    frames: int = Field(32, ge=1)
    trail_seconds: float = Field(10.0, gt=0)
    # Frames a second. It replaces the file's own timing, and is needed where the file has none.
    frame_rate: float | None = Field(None, gt=0)
    # Millimetres per pixel. Without it, lengths are shares of the frame's diagonal.
    scale: float | None = Field(None, gt=0)
