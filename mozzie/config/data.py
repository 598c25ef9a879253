"""Settings that say how a label table is read."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from mozzie.config.base import Frozen

BOX_COLUMNS = ["cx", "cy", "w", "h"]


def _listed(value: object) -> object:
    return () if value is None else (value,) if isinstance(value, str | int | float) else value


def _split(value: object) -> object:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else _listed(value)


# A list, or a single entry on its own.
type Texts = Annotated[tuple[str, ...], BeforeValidator(_listed)]
# A list, or one string with commas.
type Names = Annotated[tuple[str, ...], BeforeValidator(_split)]


class Task(Frozen):
    """One label column."""

    # Class -> its other spellings. Classes found in the data keep this order; unlisted ones follow, sorted.
    classes: dict[str, Texts] = {}
    # Other task -> its classes for which this task has no answer.
    not_applicable: dict[str, Texts] = {}
    weight: float = Field(1.0, ge=0)


class DataSettings(Frozen):
    media: Literal["photos", "videos"] = "photos"
    tasks: dict[str, Task] = {}
    # Our column name -> the table's header, or several headers whose cells are joined. None of them: ignore it.
    columns: dict[str, Texts] = {}
    group_by: Names = ()
    slice_by: Names = ()
    # Cells that mean "not labelled", unless a task lists them as a class.
    missing: Texts = (
        *("N/A", "#N/A", "NA", "NaN", "null", "none", "nil", "ND", "unknown", "unk", "undetermined", "unidentified"),
        *("unlabelled", "unlabeled", "unsure", "missing", "blank", "not applicable", "not available"),
        *("not determined", "not identified", "not recorded", "not labelled", "not labeled", "not known"),
    )
    # The worksheet to read, where a workbook has several.
    sheet: str | None = None
    # The text encoding of a CSV file, where it is not Unicode and the guess is wrong.
    encoding: str | None = None
    # Whether boxes were drawn on the photo as viewers show it, or on its pixels before EXIF turns them.
    boxes_on: Literal["upright", "stored"] = "upright"

    @property
    def file_column(self) -> str:
        return "image" if self.media == "photos" else "video"

    @property
    def task_names(self) -> list[str]:
        return list(self.tasks) or (["species", "sex", "abdomen"] if self.media == "photos" else ["label"])
