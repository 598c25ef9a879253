"""Settings of the detectors."""

from pydantic import Field

from mozzie.config.base import Frozen


class DetectorSettings(Frozen):
    # "auto", an ultralytics architecture ("yolo11n", "yolov5s"), a timm backbone to put under a YOLO head,
    # a .pt file to start from, or "faster_rcnn" (table only).
    model: str = "auto"
    # A finished detector, as a folder or a .pt file. It is used as it is, and nothing is trained.
    weights: str | None = None
    # The side of the square that the network sees: a whole photo, or a part of one.
    image_size: int = Field(128, ge=64, multiple_of=32)
    # Whether photos are also searched in tiles, and each small find is checked in a close-up.
    close_ups: bool = True
    # Videos are never shrunk: their detector trains on tiles of this side.
    tile_size: int = Field(64, ge=64, multiple_of=32)
    # An epoch is `tiles` freshly drawn pictures, so the time does not grow with the data.
    epochs: int = Field(40, ge=1)
    tiles: int = Field(512, ge=2)
    batch_size: int = Field(16, ge=2)
    # By default, the one that suits the model.
    learning_rate: float | None = Field(None, gt=0)
