"""Settings that say how a video is watched, and what pictures it is turned into."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from mozzie.config.base import Frozen

MOST_ARENAS = 2000
SHAPES = "LEFT,TOP,WIDTH,HEIGHT for a rectangle, X,Y,RADIUS for a circle or X,Y,X,Y,X,Y,... for a polygon, in pixels"
_GRID = re.compile(r"\s*(\d{1,4})\s*[x×*]\s*(\d{1,4})\s*", re.IGNORECASE)  # noqa: RUF001


def _numbers(shape: Any) -> Any:
    try:
        return [float(part) for part in re.findall(r"[^\s,]+", shape)] if isinstance(shape, str) else shape
    except ValueError:
        raise ValueError(f"'{shape.strip()}' is no shape. Give {SHAPES}") from None


def _sound(shape: tuple[float, ...]) -> tuple[float, ...]:
    if len(shape) < 3 or (len(shape) > 4 and len(shape) % 2):
        raise ValueError(f"{len(shape)} numbers make no shape. Give {SHAPES}")
    sizes = shape[2:] if len(shape) <= 4 else [max(axis) - min(axis) for axis in (shape[::2], shape[1::2])]
    if min(sizes) < 2:
        raise ValueError(f"a shape must be at least 2 pixels across. Give {SHAPES}")
    return shape


Shape = Annotated[tuple[float, ...], BeforeValidator(_numbers), AfterValidator(_sound)]


class ViewSettings(Frozen):
    mask: Literal["yolo", "background", "motion", "none", "trails", "kinematics", "combined"] = "yolo"
    frames: int = Field(32, ge=1)
    trail_seconds: float = Field(10.0, gt=0)
    # Frames a second. It replaces the file's own timing, and is needed where the file has none.
    frame_rate: float | None = Field(None, gt=0)
    # Millimetres per pixel. Without it, lengths are shares of the frame's diagonal.
    scale: float | None = Field(None, gt=0)
    # Where to look, in the pixels of the first frame.
    region: Shape | None = None
    # Places that animals cannot leave: a grid such as "6x8" (rows by columns), or shapes.
    arenas: str | tuple[Shape, ...] | None = None
    # How many animals there are, in each arena if there are arenas.
    animals: int | None = Field(None, ge=1, le=100_000)

    @property
    def shows_movement(self) -> bool:
        return self.mask in ("trails", "kinematics", "combined")

    @field_validator("arenas", mode="before")
    @classmethod
    def _grid_or_shapes(cls, arenas: Any) -> Any:
        if isinstance(arenas, str) and (grid := _GRID.fullmatch(arenas)):
            count, arenas = int(grid[1]) * int(grid[2]), f"{int(grid[1])}x{int(grid[2])}"
        elif isinstance(arenas, str | list | tuple):
            shapes = filter(str.strip, re.split(r"[;\n]", arenas)) if isinstance(arenas, str) else arenas
            arenas = [_sound(tuple(_numbers(shape))) if isinstance(shape, str) else shape for shape in shapes]
            count = len(arenas)
        else:
            return arenas
        if not 1 <= count <= MOST_ARENAS:
            raise ValueError(f"there can be 1 to {MOST_ARENAS:,} arenas, not {count:,}")
        return arenas
