"""The command that trains a detector."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mozzie
from mozzie.cli.options import Out, Profile, Set, names_in, overrides_of


def detector(
    data: Annotated[Path, Argument(metavar="DATA", help="Photos or videos, with boxes or without.")],
    out: Out,
    profile: Profile = None,
    compare: Annotated[str, Option(metavar="M1,M2", help="Also train these models, for a table.")] = "",
    assignments: Set = None,
) -> None:
    """Train a YOLO detector."""
    mozzie.detector(data, out, profile=profile, compare=names_in(compare), overrides=overrides_of(assignments))
