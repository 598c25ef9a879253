"""Commands that make or audit data."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mozzie
from mozzie.cli.options import Set, overrides_of
from mozzie.errors import InputError


class Media(StrEnum):
    photos = "photos"
    videos = "videos"


def simulate(
    media: Media,
    out: Path,
    seed: Annotated[int, Option(min=0)] = 0,
    scenario: Annotated[str | None, Option(help="For videos: position (the default), motion or null.")] = None,
) -> None:
    """Write simulated photos or videos, and OUT/labels.csv."""
    if media == Media.photos and scenario:
        raise InputError("Only videos have scenarios.")
    options = {"scenario": scenario} if scenario else {}
    print(getattr(mozzie, f"simulate_{media}")(out, seed=seed, **options))


def check(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="Label tables, class folders or annotation exports.")],
    experiment: Annotated[str | None, Option(help="Read the data as this experiment does.")] = None,
    assignments: Set = None,
) -> None:
    """Audit a data set. Trains nothing."""
    audit = mozzie.check(data, experiment=experiment, overrides=overrides_of(assignments))
    print(audit.render())
    if audit.unreadable:
        raise InputError(f"{audit.unreadable:,} of the files cannot be read, which would stop a run.")
