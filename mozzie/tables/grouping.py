"""Decides which rows a split must keep together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mozzie.config.data import BOX_COLUMNS, DataSettings
from mozzie.tables.columns import SUBFOLDER, Columns, joined
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.spelling import header_key, tidy

NO_IDS = "no specimen ids"
_NO_COHORTS = "no cohorts"


class Grouping(NamedTuple):
    unit: pd.Series[str]
    group: pd.Series[str]
    marks: list[str]


def splits_by_file(tables: Sequence[Columns], settings: DataSettings) -> bool:
    headers = [header for each in tables for header in each.headers(settings.file_column)]
    names = {"file", settings.file_column, *map(header_key, headers)}
    return any(header_key(name) in names for name in settings.group_by)


def group_rows(
    tables: Sequence[Columns], rows: pd.DataFrame, tasks: list[str], settings: DataSettings, notes: Notes
) -> Grouping:
    """The unit and the group of each of the `rows`, which are those of the `tables` in turn."""
    files = rows["file"].groupby(rows["path"], sort=False).transform("first")
    by_file = splits_by_file(tables, settings)
    names, unit, animal = [] if by_file else list(settings.group_by), files, files
    if not settings.group_by and any(each.path.is_dir() and each.has(SUBFOLDER) for each in tables):
        names = [SUBFOLDER]
        notes.say("Files in one subfolder of a class stay in one group, in case they show the same animals.")
    if settings.media == "photos":
        ids = rows["specimen"]
        marks = [NO_IDS] if (ids == "").all() else ["split by image"] * by_file
        if NO_IDS not in marks and (blanks := int((ids == "").sum())):
            notes.say(f"No specimen id in {counted(blanks, 'row')}: each such photo counts as a specimen of its own.")
        unit, animal = _units(rows, files, notes), join_groups(ids.where(ids != "", files), files)
    elif any(each.has("cohort") for each in tables):
        names, marks = _by_cohort(tables, rows[tasks[0]] if tasks else None, names, by_file, notes)
    else:
        marks = [] if names else [_NO_COHORTS]
    if not names:
        return Grouping(unit, files if by_file else animal, marks)

    parts = [rows[name] if name in (*tasks, "site") and name in rows else identifiers(tables, name) for name in names]
    stated = joined(parts).where(np.all([part != "" for part in parts], axis=0))
    group = stated.fillna(stated.groupby(animal, sort=False).transform("first"))
    if blanks := int(group.isna().sum()):
        notes.say(f"No {some(names)} in {counted(blanks, 'row')}: a blank joins no rows into a group.")
    group = group.fillna(animal)
    whole = join_groups(group, animal)
    if merged := sorted(set(group[whole != group].tolist())):
        notes.doubt(f"Some specimen ids lie in more than one {some(names)}, so {some(merged)} joined another group.")
    return Grouping(unit, whole, marks)


def table_names(rows: pd.DataFrame) -> pd.Series[str]:
    return "table " + rows["table"].astype("str")


def _units(rows: pd.DataFrame, files: pd.Series[str], notes: Notes) -> pd.Series[str]:
    """A name for each insect. An id is qualified only where it would otherwise name two."""
    ids = rows["specimen"]
    units = ids.where(ids != "", files)
    origins = {"sites": rows["site"]} if "site" in rows else {}
    if rows["table"].max() > 1:
        origins["tables"] = table_names(rows)
    for kind, origin in origins.items():
        shared = (ids != "") & (origin.where(origin != "").groupby(units).transform("nunique") > 1)
        if shared.any():
            units = units.mask(shared, origin + "/" + units)
            notes.say(
                f"{counted(ids[shared].nunique(), 'specimen id')} at two {kind} or more: each counts as different "
                f"specimens, which a split keeps together ({some(ids[shared].unique().tolist())})."
            )
    boxes = rows.loc[files.duplicated(keep=False) & rows["cx"].notna(), BOX_COLUMNS]
    if boxes.empty:
        return units
    photo = [files[boxes.index], units[boxes.index]]
    numbers = boxes.groupby(BOX_COLUMNS, sort=False).ngroup().groupby(photo).rank(method="dense").astype(int)
    numbered = (photo[0] + "#" + numbers.astype("str"))[numbers.groupby(photo).transform("max") > 1]
    return numbered.reindex(units.index).fillna(units)


def _by_cohort(
    tables: Sequence[Columns], labels: pd.Series[str] | None, names: list[str], by_file: bool, notes: Notes
) -> tuple[list[str], list[str]]:
    """The columns that group videos (none: each on its own), and the marks that follow."""
    cohorts, headers = identifiers(tables, "cohort"), next(filter(None, (each.headers("cohort") for each in tables)))
    known = cohorts != ""
    if not known.any():
        return names, [] if names else [_NO_COHORTS]
    if list(map(header_key, headers)) != ["cohort"]:
        notes.say(f"The cohort is taken from {some(headers)}.")
    by_cohort = not by_file and list(map(header_key, names)) in ([], ["cohort"], list(map(header_key, headers)))
    if by_cohort and known.all() and cohorts.nunique() == 1:
        notes.say("All videos are of one cohort, so the split is by video and says nothing about other cohorts.")
        return [], ["split by video"]
    if labels is not None and _confounded(cohorts, labels):
        names = [] if by_cohort else names
        notes.doubt(
            f"A split by cohort needs two classes with two cohorts each. The split is by {some(names) or 'video'}, "
            "and cannot tell the class from the cage, the day or the light."
        )
        return names, ["confounded with cohort"]
    return ["cohort"] if by_cohort else names, ["split by video"] if by_file else []


def identifiers(tables: Sequence[Columns], name: str) -> pd.Series[str]:
    """A column that at least one table has, through all of them; "" for blank. Case and spaces make no new id."""
    none_has_it = not any(each.has(name) for each in tables)

    def cells(columns: Columns) -> pd.Series[str]:
        if not (columns.has(name) or none_has_it):
            return pd.Series("", index=columns.table.index, dtype="str")
        parts = columns.parts(name)
        return joined(parts).mask(np.any([columns.is_blank(part) for part in parts], axis=0), "")

    return _unified(pd.concat(map(cells, tables), ignore_index=True))


def _unified(cells: pd.Series[str]) -> pd.Series[str]:
    """The cells, with those that differ only in case or spaces spelled like the first of them."""
    codes, values = cells.factorize()
    first: dict[str, str] = {}
    spellings = [first.setdefault(text.casefold(), text) for text in map(tidy, map(str, values.tolist()))]
    return pd.Series(pd.array(spellings, dtype="str").take(codes), index=cells.index)


def join_groups(group: pd.Series[str], link: pd.Series[str] | pd.Series[int]) -> pd.Series[str]:
    """Merge the groups of rows that share a `link`. A merged group takes the first of its names in sort order."""
    (groups, names), (links, kinds) = group.factorize(sort=True), link.factorize()
    pairs = np.unique(links * len(names) + groups)
    if len(pairs) == len(kinds):
        return group
    # Union-find, as the small install reads tables without scipy.
    parents = list(range(len(names)))

    def leader(member: int) -> int:
        while parents[member] != member:
            parents[member] = parents[parents[member]]
            member = parents[member]
        return member

    firsts: dict[int, int] = {}
    for kind, member in (divmod(pair, len(names)) for pair in pairs.tolist()):
        low, high = sorted([leader(member), leader(firsts.setdefault(kind, member))])
        parents[high] = low
    leaders = np.array([leader(member) for member in range(len(names))])
    return pd.Series(names.take(leaders[groups]), index=group.index)


def _confounded(cohorts: pd.Series[str], labels: pd.Series[str]) -> bool:
    known = (cohorts != "") & (labels != "")
    spread = cohorts[known].groupby(labels[known]).nunique()
    return len(spread) > 1 and cohorts[known].nunique() > 1 and int((spread > 1).sum()) < 2
