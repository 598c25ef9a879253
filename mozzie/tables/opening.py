"""Opens DATA, a label table or a folder of class folders, as one table with a file in each row."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

import pandas as pd

from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.media.finding import PHOTO_SUFFIXES, SUFFIXES, TABLE_SUFFIXES, VIDEO_SUFFIXES, find_media
from mozzie.tables.columns import SUBFOLDER, Columns, expected_headers
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.paths import FileFinder
from mozzie.tables.reading import read_table

_FEWEST_SUBFOLDERS = 5
_NOT_CLASSES = frozenset({"train", "val", "valid", "validation", "test", "images", "videos", "photos"})


class Listing(NamedTuple):
    columns: Columns
    paths: pd.Series[str]  # Each row's absolute path.


def media_of(data: Path, settings: DataSettings | None = None) -> Literal["photos", "videos"]:
    """Whether most of the files in DATA are photos or videos."""
    data, settings = _table_in(data), settings or DataSettings()
    if data.is_dir():
        return _most_of([path.name for path in find_media(data, None)]) or "photos"
    table = _read(data, settings)
    by_header: Literal["photos", "videos"] = "videos" if "video" in table.columns.str.lower() else "photos"
    return _most_of(table.head(100).to_numpy().ravel().tolist()) or by_header


def _most_of(names: list[str]) -> Literal["photos", "videos"] | None:
    suffixes = [PurePath(name).suffix.lower() for name in names]
    photos, videos = (sum(suffix in known for suffix in suffixes) for known in (PHOTO_SUFFIXES, VIDEO_SUFFIXES))
    return "videos" if videos > photos else "photos" if photos else None


def _read(table: Path, settings: DataSettings) -> pd.DataFrame:
    if table.suffix.lower() in PHOTO_SUFFIXES | VIDEO_SUFFIXES:
        raise InputError(f"{table} is a single file. Give a label table, or a folder with one subfolder per class.")
    return read_table(table, expected=expected_headers(settings), sheet=settings.sheet, encoding=settings.encoding)


def open_data(data: Path | Sequence[Path], settings: DataSettings, notes: Notes, *, labelled: bool) -> list[Listing]:
    """Each table, with its files. Only if `labelled` must they exist."""
    given = [_table_in(each) for each in ([data] if isinstance(data, Path) else data)]
    tables = {each: _open_table(each, settings, notes) for each in given if not each.is_dir()}
    for header in (header for headers in settings.columns.values() for header in headers):
        if tables and not any(columns.called(header) for columns in tables.values()):
            next(iter(tables.values())).require(header)
    return [
        _with_files(tables[each], settings, notes, labelled)
        if each in tables
        else _open_folder(each, settings, notes, labelled)
        for each in dict.fromkeys(given)
    ]


def _open_table(data: Path, settings: DataSettings, notes: Notes) -> Columns:
    table = _read(data, settings)
    notes.sentences += table.attrs.pop("notes")
    return Columns(data, table, settings, notes)


def _with_files(columns: Columns, settings: DataSettings, notes: Notes, labelled: bool) -> Listing:
    data = columns.path
    if not columns.has(settings.file_column):
        other = "video" if settings.media == "photos" else "image"
        if columns.has(other):
            raise InputError(f"{data} lists {other}s, but this experiment or model is for {settings.media}.")
        raise columns.lacking(settings.file_column)
    return Listing(columns, _locate(columns, settings, notes, labelled))


def _table_in(data: Path) -> Path:
    """A folder that holds a table named `labels` stands for that table."""
    if not data.exists():
        raise InputError(f"{data} does not exist.")
    tables = [path for path in sorted(data.glob("labels.*")) if path.suffix.lower() in TABLE_SUFFIXES - {".txt"}]
    if len(tables) > 1:
        raise InputError(f"{data} holds {some([table.name for table in tables])}. Name the one to read.")
    return tables[0] if tables else data


def _locate(columns: Columns, settings: DataSettings, notes: Notes, must_exist: bool) -> pd.Series[str]:
    files = columns.text(settings.file_column)
    finder = FileFinder(columns.path.absolute().parent.resolve(), SUFFIXES[settings.media])
    looked = [finder.literal(file) for file in files.tolist()]
    paths = pd.Series([path for path, _ in looked], index=files.index, dtype="str")
    lost = files[[not exists for _, exists in looked]] if looked else files
    blank = columns.is_blank(lost)
    moved, missing = {}, []
    for row, file in zip(lost.index[~blank], lost[~blank].tolist(), strict=True):
        found = finder.search(file)
        if len(found) > 1:
            raise columns.fault([row], f"'{file}' could be {some(found)}. Write its folder and suffix too.")
        if found:
            moved[row] = found[0]
        else:
            missing.append(row)
    if moved:
        paths.update(pd.Series(moved, dtype="str"))
        row, path = next(iter(moved.items()))
        notes.say(f"Found {counted(len(moved), 'file')} under another spelling, such as '{files[row]}' at {path}.")

    # Under a table stand totals, and footnotes: a lone cell that names no file.
    lone = ((columns.table.loc[missing] != "").sum(axis=1) == 1) & (columns.table.shape[1] > 1)
    named = files.loc[missing]
    remarks = lone & ~named.str.contains(r"\.\w{2,5}$") | named.str.fullmatch("(grand )?totals?:?", case=False)
    if fileless := sorted([*lost.index[blank], *remarks.index[remarks]]):
        notes.say(f"Left out {counted(len(fileless), 'row')} with no file: {some(fileless)}.")
        columns.table, paths = columns.table.drop(fileless), paths.drop(fileless)
    if must_exist and len(absent := remarks.index[~remarks]):
        raise columns.fault(absent, f"the file '{files[absent[0]]}' is not at {paths[absent[0]]}.")
    if paths.empty:
        raise InputError(f"{columns.path} has no row that names a file.")
    if _most_of(paths.head(100).tolist()) not in (settings.media, None):
        raise InputError(f"{columns.path} lists no {settings.media}, which this experiment or model is for.")
    return paths


def _open_folder(folder: Path, settings: DataSettings, notes: Notes, labelled: bool) -> Listing:
    root, suffixes = folder.resolve(), SUFFIXES[settings.media]
    everything = [path.relative_to(root) for path in find_media(root, None)]
    files = [file for file in everything if file.suffix.lower() in suffixes]
    if others := Counter(
        file.suffix.lower() or "no suffix" for file in everything if file.suffix.lower() not in suffixes
    ):
        notes.say(f"Left out {counted(others.total(), 'file')} of other kinds than {settings.media}: {some(others)}.")
    if not files:
        raise InputError(f"{folder} holds no {settings.media}.")
    classes = [_class_folder(file) for file in files]
    if labelled and (not any(classes) or {name.lower() for name in classes} <= _NOT_CLASSES | {""}):
        raise InputError(f"{folder} has no subfolder per class. Give such a folder, or a label table.")
    table = pd.DataFrame({settings.file_column: [file.as_posix() for file in files], settings.task_names[0]: classes})
    table.index = pd.RangeIndex(1, len(table) + 1)
    if _has_group_folders(files):
        table[SUBFOLDER] = [file.parts[1] if len(file.parts) > 2 else "" for file in files]
    paths = pd.Series([str(root / file) for file in files], index=table.index, dtype="str")
    return Listing(Columns(folder, table, settings.model_copy(update={"columns": {}}), notes), paths)


def _has_group_folders(files: list[Path]) -> bool:
    """Whether the folders within the classes could each be a specimen or a cage, and not `male` and `female`."""
    pairs = {file.parts[:2] for file in files if len(file.parts) > 2}
    spread = Counter(name for name, _ in pairs)
    return len({inner for _, inner in pairs}) >= _FEWEST_SUBFOLDERS and min(spread.values()) > 1


def _class_folder(file: PurePath) -> str:
    return file.parts[0] if len(file.parts) > 1 else ""
