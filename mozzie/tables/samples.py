"""The samples of a data set: files, labels, boxes and groups, in one form for every command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from mozzie.config.data import BOX_COLUMNS, DataSettings, Task
from mozzie.errors import InputError
from mozzie.tables.boxes import read_boxes
from mozzie.tables.columns import Columns, joined
from mozzie.tables.grouping import group_rows, unified
from mozzie.tables.labels import classes_in, read_labels
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.opening import open_data
from mozzie.tables.rules import not_applicable, rules_of

_OUR_COLUMNS = frozenset({"file", "path", "row", "unit", "group", "digest", *BOX_COLUMNS})


@dataclass(frozen=True)
class Samples:
    """`rows` has a row per sample, and these columns:

    file         as the table spells it
    path         absolute
    row          its number in the table
    unit         the specimen, or the file where there is no specimen id
    group        what a split keeps together
    <task>       the class, or "" for not labelled
    cx cy w h    for photos: fractions of the upright photo, NaN for no box
    <slice_by>   the columns that results are sliced by
    """

    media: Literal["photos", "videos"]
    rows: pd.DataFrame
    classes: dict[str, list[str]]
    marks: tuple[str, ...] = ()  # Short phrases that go with every result.
    notes: tuple[str, ...] = ()  # Sentences for the terminal.
    table: Path | None = None  # None for a folder of class folders.

    def place(self, position: int) -> str:
        """Where the table names a sample, as the start of a message."""
        return f"{self.table}, row {self.rows['row'].iloc[position]}: " if self.table else ""


def read_samples(data: Path, settings: DataSettings, *, labelled: bool = True) -> Samples:
    """Read a label table or a folder of class folders.

    With `labelled=False` no labels are needed, files may be missing, and a file may have several rows.
    """
    notes = Notes()
    columns, paths = open_data(data, settings, notes, labelled=labelled)
    return samples_from(columns, paths, settings, notes, labelled=labelled)


def samples_from(
    columns: Columns, paths: pd.Series[str], settings: DataSettings, notes: Notes, *, labelled: bool
) -> Samples:
    if taken := (_OUR_COLUMNS - {"file", "group"}) & set(settings.slice_by) | _OUR_COLUMNS & set(settings.task_names):
        raise InputError(f"mozzie uses the name '{min(taken)}' itself. Give that column another under `columns`.")
    files = columns.text(settings.file_column)
    labels = _read_tasks(columns, settings, notes, labelled)
    one_spelling = files.groupby(paths, sort=False).transform("first")
    unit, group, marks = group_rows(columns, one_spelling, labels, settings, notes)
    rows = pd.DataFrame({"file": files, "path": paths, "row": files.index, "unit": unit, "group": group, **labels})
    if settings.media == "photos":
        rows[BOX_COLUMNS] = read_boxes(columns, paths, stored=settings.boxes_on == "stored", strict=labelled)
    for name in settings.slice_by:
        if name not in rows:
            rows[name] = unified(joined(columns.parts(name)))
    if labelled:
        rows = _without_repeats(columns, rows, notes)
    _note_weak_labels(rows, list(labels), notes)
    if columns.has("source") and (columns.text("source").str.lower() == "simulated").any():
        marks.append("simulated")
    classes = {name: classes_in(rows[name], settings.tasks.get(name, Task())) for name in labels}
    table = None if columns.path.is_dir() else columns.path
    return Samples(settings.media, rows.reset_index(drop=True), classes, tuple(marks), tuple(notes.sentences), table)


def _read_tasks(columns: Columns, settings: DataSettings, notes: Notes, needed: bool) -> dict[str, pd.Series[str]]:
    names = settings.task_names
    if not any(map(columns.has, names)) and columns.has("class"):
        columns.adopt(names[0], like="class")
        notes.say(f"{names[0]} is taken from the column '{columns.headers('class')[0]}'.")
    labels = {}
    for name in filter(columns.has, names):
        cells = columns.text(name)
        labels[name] = read_labels(name, cells, columns.is_blank(cells), settings.tasks.get(name, Task()), notes)
    arrays = {name: column.to_numpy(dtype=object) for name, column in labels.items()}
    for name, ruled_out in not_applicable(arrays, rules_of(settings.tasks)).items():
        if len(rows := labels[name].index[ruled_out & (labels[name] != "")]):
            reasons = " or ".join(some(classes) for classes in settings.tasks[name].not_applicable.values())
            notes.doubt(
                f"{name} does not apply to {reasons}: ignoring {counted(len(rows), 'label')} (row {some(rows)})."
            )
            labels[name] = labels[name].mask(ruled_out, "")
    found = {name: column for name, column in labels.items() if (column != "").any()}
    if needed and not found:
        why = [note for note in notes.sentences if "VectorCam" in note][:1]
        if labels or why:
            raise InputError(" ".join([f"{columns.path} has no labels for {some(labels or names)}.", *why]))
        raise columns.lacking(names[0])
    for name in names:
        if found and name not in found:
            notes.say(
                f"The task {name} is left out: the data has no {'labels' if name in labels else 'column'} for it."
            )
    return found


def _without_repeats(columns: Columns, rows: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    repeated = rows[rows["path"].duplicated(keep=False)]
    same = repeated.duplicated([name for name in rows if name not in ("file", "row")])
    distinct = repeated[~same]
    if len(clashes := distinct[distinct["path"].duplicated()]):
        earlier = distinct.index[distinct["path"] == clashes["path"].iloc[0]][0]
        cause = f"'{clashes['file'].iloc[0]}' is in row {earlier} too, with other values. Keep one row per file."
        raise columns.fault(clashes.index, cause)
    if len(again := same.index[same]):
        notes.say(f"Left out {counted(len(again), 'repeated row')}: {some(again)}.")
    return rows.drop(again)


def _note_weak_labels(rows: pd.DataFrame, tasks: list[str], notes: Notes) -> None:
    for task in tasks:
        known = rows.loc[rows[task] != "", ["unit", "group", task]].drop_duplicates()
        units = known.drop_duplicates(["unit", task])["unit"]
        if len(torn := units[units.duplicated()].unique().tolist()):
            notes.doubt(f"{task} differs within {counted(len(torn), 'specimen')}: {some(torn)}.")
        spread = known.groupby(task)["group"].nunique()
        if len(spread) == 1:
            notes.doubt(f"{task} has one class only: {spread.index[0]}.")
        elif len(lonely := spread.index[spread == 1]):
            notes.doubt(f"{task}: no fold can both learn and test a class that lies in one group: {some(lonely)}.")
    if tasks and (bare := int((rows[tasks] == "").all(axis=1).sum())):
        notes.say(f"No label at all in {counted(bare, 'row')}.")
