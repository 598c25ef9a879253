"""Reads a folder that has a subfolder per class, perhaps under `train`, `valid` and `test`."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path, PurePath

import pandas as pd

from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.tables.columns import SUBFOLDER, Columns, Listing
from mozzie.tables.notes import Notes, some

_FEWEST_SUBFOLDERS = 5
_SPLIT = re.compile(
    r"(?:\w+[ _-])?(train|val|test|eval|dev|holdout)(?:ing|id|idate|idation|uation)?(?:[ _-]?(?:set|data|images|\d+))?",
    re.IGNORECASE,
)
MEDIA_FOLDER = re.compile(r"(jpeg)?images?|imgs?|photos|pictures|videos|data(set)?|obj(_\w+_data)?", re.IGNORECASE)


def split_of(name: str) -> str | None:
    """`train` for a folder called `Training` or `train2017`, and so on."""
    return match[1].lower() if (match := _SPLIT.fullmatch(name)) else None


def note_given_split(folders: Collection[str], notes: Notes) -> None:
    if len(folders) > 1:
        notes.say(
            f"The given split ({some(sorted(folders))}) is not used: all files are pooled and split again by group, "
            "as given splits often share specimens or copies. To choose the split yourself, set splits_from."
        )


def class_paths(files: Sequence[PurePath]) -> tuple[list[tuple[str, ...]], set[str]]:
    """Each file's folders from its class on, and the names of the split folders that lie above the classes."""
    paths, splits = [file.parts[:-1] for file in files], set()
    while tops := {path[0] for path in paths if path}:
        kinds = {split_of(name) for name in tops}
        inner = {split_of(path[1]) for path in paths if len(path) > 1}
        # Beside `control`, a folder called `test` is a class.
        if "train" in kinds or None not in kinds:
            splits |= tops
        elif not all(map(MEDIA_FOLDER.fullmatch, tops)) and not (len(tops) == 1 and "train" in inner):
            break
        paths = [path[1:] for path in paths]
    below = {path[1] for path in paths if len(path) > 1}
    if "train" in (kinds := {split_of(name) for name in below}) and None not in kinds:
        paths, splits = [path[:1] + path[2:] for path in paths], splits | below
    return paths, splits


def list_classes(
    folder: Path, files: Sequence[PurePath], settings: DataSettings, notes: Notes, labelled: bool
) -> Listing:
    """`files` are relative to the folder."""
    paths, splits = class_paths(files)
    if labelled and not any(paths):
        raise InputError(f"{folder} has no subfolder per class. Give such a folder, or a label table.")
    note_given_split(splits, notes)
    classes = [path[0] if path else "" for path in paths]
    table = pd.DataFrame({settings.file_column: [file.as_posix() for file in files], settings.task_names[0]: classes})
    table.index = pd.RangeIndex(1, len(table) + 1)
    if _has_group_folders(paths):
        table[SUBFOLDER] = [path[1] if len(path) > 1 else "" for path in paths]
    root = folder.resolve()
    located = pd.Series([str(root / file) for file in files], index=table.index, dtype="str")
    return Listing(Columns(folder, table, settings.model_copy(update={"columns": {}}), notes), located)


def _has_group_folders(paths: list[tuple[str, ...]]) -> bool:
    """Whether the folders within the classes could each be a specimen or a cage, and not `male` and `female`."""
    pairs = {path[:2] for path in paths if len(path) > 1}
    spread = Counter(name for name, _ in pairs)
    return len({inner for _, inner in pairs}) >= _FEWEST_SUBFOLDERS and min(spread.values()) > 1
