"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Experiment = Annotated[str, Argument(metavar="EXPERIMENT", help="vectorbrain, dengue, or a YAML file.")]
Data = Annotated[Path, Argument(metavar="DATA", help="A label table, or a folder with a subfolder per class.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model folder.")]
Out = Annotated[Path, Option(help="The folder to write.")]
Profile = Annotated[str | None, Option(help="quick, short (for photos), best (the default) or paper.")]
Variant = Annotated[str | None, Option(help="A variant other than the profile's own.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]
Workers = Annotated[int | None, Option(help="How many fits run side by side.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run the fits on this Ray cluster.")]
Storage = Annotated[str | None, Option(metavar="URL", envvar="MOZZIE_STORAGE", help="A database for the Optuna study.")]


def overrides_of(assignments: list[str] | None) -> dict[str, Any]:
    if not assignments:
        return {}
    from mozzie.config.loading import parse_assignments

    return parse_assignments(assignments)


def names_in(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]
