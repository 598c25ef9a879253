"""The samples of a data set: files, labels, boxes and groups, in one form for every command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.config.data import BOX_COLUMNS, DataSettings, Task
from mozzie.errors import InputError
from mozzie.tables.boxes import read_boxes
from mozzie.tables.columns import Columns, Listing
from mozzie.tables.grouping import group_rows, identifiers, splits_by_file, table_names
from mozzie.tables.labels import classes_in, read_labels
from mozzie.tables.merging import merge_repeats, unique_names
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.opening import open_data
from mozzie.tables.rules import not_applicable

_SLICES = frozenset({"file", "group", "site", "specimen"})  # Our columns by which results may be sliced.
_OUR_COLUMNS = _SLICES | {"path", "table", "row", "unit", "digest", *BOX_COLUMNS}
_ANSWER_COLUMNS = frozenset(
    {"image", "video", "frame", "insect", "photos", "photos_used", "status", "reason", "detail", "marks"}
    | {"count", "estimate", "low", "high", "checksum", "selection"}
)
PICKED = "picked for review"


@dataclass(frozen=True)
class Samples:
    """`rows` has a row per file, or per box where a photo has several, and these columns:

    file         as the table spells it; with several tables, unique to the file and never absolute
    path         absolute
    table, row   which table names it first, from 1, and its number there
    unit         the specimen, or the file where there is no specimen id; each box of a photo has its own
    group        what a split keeps together
    specimen     for photos: the id as given, or ""
    site         where a table has such a column; "" for blank
    <task>       the class, or "" for not labelled
    cx cy w h    for photos: fractions of the upright photo, NaN for no box
    <slice_by>   the columns that results are sliced by
    """

    media: Literal["photos", "videos"]
    rows: pd.DataFrame
    classes: dict[str, list[str]]
    marks: tuple[str, ...] = ()  # Short phrases that go with every result.
    notes: tuple[str, ...] = ()  # Sentences for the terminal.
    tables: tuple[Path | None, ...] = ()  # None for a folder.
    by_file: bool = False  # Whether `group_by` asks for a split by file.

    def count_files(self, chosen: NDArray[np.bool_]) -> int:
        """Among the `chosen` rows. A photo with several boxes counts once."""
        return self.rows["path"][chosen].nunique()

    def place(self, position: int) -> str:
        """Where a table names a sample, as the start of a message."""
        row = self.rows.iloc[position]
        table = self.tables[row["table"] - 1] if self.tables else None
        return f"{table}, row {row['row']}: " if table else ""


def read_samples(data: Path | Sequence[Path], settings: DataSettings, *, labelled: bool = True) -> Samples:
    """Read a label table, a folder of class folders or an annotation tool's export, or several of them as one.

    With `labelled=False` no labels are needed, files may be missing, and one table's rows are all kept.
    """
    notes = Notes()
    return samples_from(open_data(data, settings, notes, labelled=labelled), settings, notes, labelled=labelled)


def samples_from(
    listings: Sequence[Listing], settings: DataSettings, notes: Notes, *, labelled: bool, for_tasks: bool = True
) -> Samples:
    """A reader that is not `for_tasks`, as a detector is not, gets no notes on labels."""
    _refuse_our_names(settings)
    tables, on_labels = [listing.columns for listing in listings], notes if for_tasks else Notes()
    parts = [
        _rows_of(listing, settings, on_labels, labelled).assign(table=number)
        for number, listing in enumerate(listings, 1)
    ]
    rows = pd.concat(parts, ignore_index=True)
    tasks = [name for name in settings.task_names if name in rows]
    if len(parts) > 1:
        rows["file"] = unique_names(rows)
        for name in tasks:  # Once more, so that the tables share their spellings.
            cells = rows[name].fillna("")
            rows[name] = read_labels(name, cells, cells == "", settings.tasks.get(name, Task()), on_labels)
    rows = rows.assign(**_descriptions(tables, rows, settings))
    rows["unit"], rows["group"], marks = group_rows(tables, rows, tasks, settings, notes)
    if labelled:
        rows = _without_repeats(tables, rows, notes)
    if len(parts) > 1:
        rows = merge_repeats(tables, rows, tasks, notes)
    rows = _with_rules(rows, tasks, settings, on_labels)
    found = _labelled_tasks(tables, rows, settings, on_labels, labelled)
    rows = rows.drop(columns=[name for name in tasks if name not in found]).reset_index(drop=True)
    _note_weak_labels(rows, found, on_labels)
    if any(_holds(each, "source", ["simulated"]) for each in tables):
        marks.append("simulated")
    if all(_holds(each, "selection", ["picked", "suspect"]) for each in tables):
        marks.append(PICKED)
    classes = {name: classes_in(rows[name], settings.tasks.get(name, Task())) for name in found}
    places = tuple(None if each.path.is_dir() else each.path for each in tables)
    by_file = splits_by_file(tables, settings)
    return Samples(settings.media, rows, classes, tuple(marks), tuple(notes.sentences), places, by_file)


def _holds(columns: Columns, name: str, words: list[str]) -> bool:
    return columns.has(name) and bool(columns.text(name).str.lower().isin(words).any())


def _refuse_our_names(settings: DataSettings) -> None:
    tasks = settings.task_names
    beside_tasks = {f"{task}_{column}" for task in tasks for column in ("guess", "confidence")}
    if taken := (_OUR_COLUMNS | _ANSWER_COLUMNS | beside_tasks) & set(tasks):
        name = min(taken)
        raise InputError(
            f"A task cannot be called '{name}', as mozzie's own tables have a column of that name. "
            f"Call it my_{name}, say, and set columns.my_{name}={name}."
        )
    if taken := (_OUR_COLUMNS - _SLICES) & set(settings.slice_by):
        raise InputError(f"mozzie uses the name '{min(taken)}' itself. Give that column another under `columns`.")


def _rows_of(listing: Listing, settings: DataSettings, notes: Notes, labelled: bool) -> pd.DataFrame:
    """One table's files, labels and boxes."""
    columns, names = listing.columns, settings.task_names
    files = columns.text(settings.file_column)
    rows = pd.DataFrame({"file": files, "path": listing.paths, "row": files.index})
    if columns.guessed and labelled:
        if not any(map(columns.has, names)):
            raise columns.refusal_of_guesses("labels", columns.guessed)
        notes.say(f"{columns.path} holds a model's guesses. They are labels only where `columns` names them.")
    elif not any(map(columns.has, names)) and columns.has("class"):
        columns.adopt(names[0], like="class")
        notes.say(f"{names[0]} is taken from the column '{columns.headers('class')[0]}'.")
    for name in filter(columns.has, names):
        cells = columns.text(name)
        rows[name] = read_labels(name, cells, columns.is_blank(cells), settings.tasks.get(name, Task()), notes)
    if settings.media == "photos":
        rows[BOX_COLUMNS] = read_boxes(columns, listing.paths, stored=settings.boxes_on == "stored", strict=labelled)
    return rows


def _descriptions(tables: Sequence[Columns], rows: pd.DataFrame, settings: DataSettings) -> dict[str, pd.Series[str]]:
    """The columns `specimen` and `site`, and those of `slice_by`."""
    found = {}
    if settings.media == "photos":
        given = any(each.has("specimen") for each in tables)
        found["specimen"] = identifiers(tables, "specimen") if given else pd.Series("", index=rows.index, dtype="str")
    if any(each.has("site") for each in tables):
        stated = rows["table"].isin([number for number, each in enumerate(tables, 1) if each.has("site")])
        found["site"] = identifiers(tables, "site").where(stated, table_names(rows))
    for name in settings.slice_by:
        if name not in rows and name not in found and name != "group":
            found[name] = identifiers(tables, name)
    return found


def _with_rules(rows: pd.DataFrame, tasks: list[str], settings: DataSettings, notes: Notes) -> pd.DataFrame:
    labels = {name: rows[name].to_numpy(dtype=object) for name in tasks}
    rules = {name: task.not_applicable for name, task in settings.tasks.items()}
    for name, ruled_out in not_applicable(labels, rules).items():
        if len(ignored := rows[ruled_out & (rows[name] != "")]):
            reasons = " or ".join(some(classes) for classes in rules[name].values())
            notes.doubt(
                f"{name} does not apply to {reasons}: ignoring {counted(len(ignored), 'label')} "
                f"(row {row_numbers(ignored)})."
            )
            rows = rows.assign(**{name: rows[name].mask(ruled_out, "")})
    return rows


def _labelled_tasks(
    tables: Sequence[Columns], rows: pd.DataFrame, settings: DataSettings, notes: Notes, needed: bool
) -> list[str]:
    names = settings.task_names
    present = [name for name in names if name in rows]
    found = [name for name in present if (rows[name] != "").any()]
    if needed and not found:
        why = [note for note in notes.sentences if "VectorCam" in note][:1]
        if present or why:
            raise InputError(" ".join([f"{tables[0].path} has no labels for {some(present or names)}.", *why]))
        raise tables[0].lacking(names[0])
    for name in names:
        if found and name not in found:
            notes.say(
                f"The task {name} is left out: the data has no {'labels' if name in present else 'column'} for it."
            )
    return found


def repeats(rows: pd.DataFrame) -> pd.Series[bool]:
    """The rows whose file their table has named before, unless each row for it has another box."""
    boxes = rows.reindex(columns=BOX_COLUMNS)
    all_boxed = boxes["cx"].notna().groupby([rows["table"], rows["path"]]).transform("all")
    return boxes.where(all_boxed, axis=0).assign(table=rows["table"], path=rows["path"]).duplicated()


def _without_repeats(tables: Sequence[Columns], rows: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    repeated = rows[rows.duplicated(["table", "path"], keep=False)]
    same = repeated.duplicated([name for name in rows if name not in ("file", "row")])
    distinct = repeated[~same]
    if len(clashes := distinct[repeats(distinct)]):
        first = clashes.iloc[0]
        earlier = distinct.loc[(distinct["path"] == first["path"]) & (distinct["table"] == first["table"]), "row"]
        cause = f"'{first['file']}' is in row {earlier.iloc[0]} too, with other values. Keep one row per file or box."
        raise tables[first["table"] - 1].fault(clashes.loc[clashes["table"] == first["table"], "row"].tolist(), cause)
    if len(again := repeated[same]):
        notes.say(f"Left out {counted(len(again), 'repeated row')}: {row_numbers(again)}.")
    return rows.drop(again.index)


def row_numbers(rows: pd.DataFrame) -> str:
    pairs = zip(rows["row"], rows["table"], strict=True)
    return some([f"{row} of table {table}" if table > 1 else row for row, table in pairs])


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
