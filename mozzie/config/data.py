"""Settings that say how a label table is read."""

from typing import Literal

from pydantic import Field

from mozzie.config.base import Frozen


class Task(Frozen):
    """One label column."""

    # Class -> its other spellings. Classes found in the data keep this order; unlisted ones follow, sorted.
    classes: dict[str, tuple[str, ...]] = {}
    # Other task -> its classes for which this task has no answer.
    not_applicable: dict[str, tuple[str, ...]] = {}
    weight: float = Field(1.0, ge=0)


class DataSettings(Frozen):
    media: Literal["photos", "videos"] = "photos"
    tasks: dict[str, Task] = {}
    # Our column name -> the table's header.
    columns: dict[str, str | tuple[str, ...]] = {}
    group_by: tuple[str, ...] = ()
    slice_by: tuple[str, ...] = ()
