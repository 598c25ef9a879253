"""Gives each row of a table its file, and leaves out the rows that name none."""

from pathlib import Path

import pandas as pd

from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.media.finding import SUFFIXES
from mozzie.tables import whereabouts
from mozzie.tables.columns import Columns
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.paths import FileFinder


def locate_files(columns: Columns, settings: DataSettings, notes: Notes, *, must_exist: bool) -> pd.Series[str]:
    """Each row's absolute path. Totals and footnotes are dropped from the table."""
    files, suffixes = columns.text(settings.file_column), SUFFIXES[settings.media]
    folder = (columns.path if columns.path.is_dir() else columns.path.absolute().parent).resolve()
    reviewed = _reviewed(columns, files, folder)
    others = files.drop(reviewed.index)
    paths, lost = _find(columns, others, FileFinder(folder, suffixes), notes)
    # `predict` names files as its command line did, wherever it writes its table.
    if columns.guessed and len(lost) == len(others) and folder != Path.cwd():
        paths, lost = _find(columns, others, FileFinder(Path.cwd(), suffixes), notes)
    paths = pd.concat([paths, reviewed]).sort_index()

    # Under a table stand totals, and footnotes: a lone cell that names no file.
    named = files.loc[lost]
    lone = ((columns.table.loc[lost] != "").sum(axis=1) == 1) & (columns.table.shape[1] > 1)
    remarks = lone & ~named.str.contains(r"\.\w{2,5}$") | named.str.fullmatch("(grand )?totals?:?", case=False)
    remarks |= columns.is_blank(named)
    if len(fileless := remarks.index[remarks]):
        notes.say(f"Left out {counted(len(fileless), 'row')} with no file: {some(fileless)}.")
        columns.table, paths = columns.table.drop(fileless), paths.drop(fileless)
    if must_exist and len(absent := remarks.index[~remarks]):
        raise columns.fault(absent, f"the file '{files[absent[0]]}' is not at {paths[absent[0]]}.")
    if paths.empty:
        raise InputError(f"{columns.path} has no row that names a file.")
    return paths


def _find(
    columns: Columns, files: pd.Series[str], finder: FileFinder, notes: Notes
) -> tuple[pd.Series[str], list[int]]:
    """The paths, and the rows whose file is not there."""
    looked = [finder.literal(file) for file in files.tolist()]
    paths = pd.Series([path for path, _ in looked], index=files.index, dtype="str")
    lost = files.loc[[not exists for _, exists in looked]]
    moved = {}
    named = lost[~columns.is_blank(lost)]
    for row, file in zip(named.index, named.tolist(), strict=True):
        found = finder.search(file)
        if len(found) > 1:
            raise columns.fault([row], f"'{file}' could be {some(found)}. Write its folder and suffix too.")
        if found:
            moved[row] = found[0]
    if moved:
        paths.update(pd.Series(moved, dtype="str"))
        row, path = next(iter(moved.items()))
        notes.say(f"Found {counted(len(moved), 'file')} under another spelling, such as '{files[row]}' at {path}.")
    return paths, [row for row in lost.index if row not in moved]


def _reviewed(columns: Columns, files: pd.Series[str], folder: Path) -> pd.Series[str]:
    """The paths of the rows that a review page saved, whose photos are known by their content."""
    checksums = columns.text("checksum").str.lower() if columns.has("checksum") else files[:0]
    checksums = checksums[checksums.str.startswith(whereabouts.PREFIX)]
    if checksums.empty:
        return checksums
    found = whereabouts.find_photos(files[checksums.index].tolist(), checksums.tolist(), folder)
    paths = pd.Series(found, index=checksums.index, dtype="str")
    if len(lost := paths.index[paths.isna()]):
        raise columns.fault(lost, f"the reviewed photo '{files[lost[0]]}' is not found. {whereabouts.ADVICE}")
    return paths
