"""The command that follows animals."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mozzie
from mozzie.cli.options import Out

_SHAPES = "LEFT,TOP,WIDTH,HEIGHT, a circle X,Y,RADIUS or a polygon X,Y,X,Y,X,Y,..., in pixels"


def track(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...", help="Files or folders.")],
    out: Out,
    detector: Annotated[Path | None, Option(help="A detector to use, in place of learning one.")] = None,
    method: Annotated[str, Option(help="detector, or motion, which learns no detector first.")] = "detector",
    region: Annotated[str | None, Option(metavar="SHAPE", help=f"Where to look: {_SHAPES}.")] = None,
    arenas: Annotated[
        str | None,
        Option(help="Places that animals cannot leave: ROWSxCOLUMNS, shapes parted by ';', or a table of shapes."),
    ] = None,
    animals: Annotated[int | None, Option(help="How many there are; in each arena, if there are arenas.")] = None,
    scale: Annotated[float | None, Option(help="Millimetres per pixel.")] = None,
    frame_rate: Annotated[float | None, Option(help="Frames a second, in place of the file's.")] = None,
    overlay: Annotated[bool, Option(help="Write a video with the tracks drawn on.")] = True,
) -> None:
    """Link the animals in videos into tracks, and measure their movement."""
    view = {"region": region, "arenas": arenas, "animals": animals, "scale": scale, "frame_rate": frame_rate}
    mozzie.track(videos, out, detector=detector, method=method, overlay=overlay, **view)
