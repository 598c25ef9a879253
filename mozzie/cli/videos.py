"""The command that follows animals."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mozzie
from mozzie.cli.options import Out


def track(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...", help="Files or folders.")],
    out: Out,
    detector: Annotated[Path | None, Option(help="A detector to use, in place of learning one.")] = None,
    method: Annotated[str, Option(help="detector, or motion, which is faster but loses resting animals.")] = "detector",
    scale: Annotated[float | None, Option(help="Millimetres per pixel.")] = None,
    frame_rate: Annotated[float | None, Option(help="Frames a second, in place of the file's.")] = None,
    overlay: Annotated[bool, Option(help="Write a video with the tracks drawn on.")] = True,
) -> None:
    """Link the animals in videos into tracks, and measure their movement."""
    mozzie.track(videos, out, detector=detector, method=method, scale=scale, frame_rate=frame_rate, overlay=overlay)
