"""Settings that say how a video is watched, and what pictures it is turned into."""

from typing import Literal

from pydantic import Field

from mozzie.config.base import Frozen


class ViewSettings(Frozen):
    mask: Literal["yolo", "background", "motion", "none", "trails", "kinematics"] = "yolo"
    frames: int = Field(32, ge=1)
    trail_seconds: float = Field(10.0, gt=0)
    # Frames a second. It replaces the file's own timing, and is needed where the file has none.
    frame_rate: float | None = Field(None, gt=0)
    # Millimetres per pixel. Without it, lengths are shares of the frame's diagonal.
    scale: float | None = Field(None, gt=0)
