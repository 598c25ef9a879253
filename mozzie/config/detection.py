"""Settings of the detectors."""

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
