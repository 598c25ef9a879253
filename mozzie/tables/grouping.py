"""Decides which rows a split must keep together."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mozzie.config.data import DataSettings
from mozzie.tables.columns import Columns
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.spelling import header_key, tidy


class Grouping(NamedTuple):
    unit: "pd.Series[str]"
    group: "pd.Series[str]"
    marks: list[str]


def group_rows(
    columns: Columns, files: "pd.Series[str]", labels: "pd.Series[str] | None", settings: DataSettings, notes: Notes
) -> Grouping:
    """Each row's unit and group. `files` names each file in one way; `labels` are the first task's."""
    by_file = {"file", settings.file_column, *map(header_key, columns.headers(settings.file_column))}
    names = list(settings.group_by)
    per_file = any(header_key(name) in by_file for name in names)
    unit, marks = files, []
    if settings.media == "photos":
        ids = identifiers(columns, ["specimen"]) if columns.has("specimen") else files.str.slice(0, 0)
        unit = ids.where(ids != "", files)
        if (ids == "").all():
            marks.append("no specimen ids")
        elif per_file:
            marks.append("split by image")
        elif blanks := int((ids == "").sum()):
            notes.say(f"No specimen id in {counted(blanks, 'row')}: each such photo counts as a specimen of its own.")
    elif columns.has("cohort"):
        cohorts = identifiers(columns, ["cohort"])
        by_cohort = not names or [columns.headers(name) for name in names] == [columns.headers("cohort")]
        if not names and (cohorts != "").any():
            names = ["cohort"]
            if columns.headers("cohort")[0].lower() != "cohort":
                notes.say(f"The cohort is taken from {some(columns.headers('cohort'))}.")
        if cohorts[cohorts != ""].nunique() == 1 and by_cohort and (cohorts != "").all():
            notes.say("All videos are of one cohort, so the split is by video and says nothing about other cohorts.")
            per_file = True
        elif labels is not None and _confounded(cohorts, labels):
            marks.append("confounded with cohort")
            per_file = per_file or by_cohort
            notes.doubt(
                "A split by cohort needs two classes with two cohorts each, and there are none. The split is by "
                f"{'video' if per_file else some(names)}, and cannot tell the class from the cage, the day or the light."
            )
        elif per_file and (cohorts != "").any():
            marks.append("split by video")
    if per_file or not names:
        return Grouping(unit, files if per_file else unit, marks)

    group = identifiers(columns, names)
    if blanks := int((group == "").sum()):
        notes.say(f"No {some(names)} in {counted(blanks, 'row')}: a blank joins no rows into a group.")
    filled = group.where(group != "", unit)
    joined = join_groups(filled, unit)
    if merged := sorted(set(group[(joined != filled) & (group != "")].tolist())):
        notes.doubt(f"Some specimens lie in more than one {some(names)}, so {some(merged)} joined another group.")
    return Grouping(unit, joined, marks)


def identifiers(columns: Columns, names: list[str]) -> "pd.Series[str]":
    """The cells of the columns, joined; "" where any is blank. Case and stray spaces make no new id."""
    first, *others = parts = [part for name in names for part in columns.parts(name)]
    blank = np.any([columns.is_blank(part) for part in parts], axis=0)
    return unified((first.str.cat(others, sep="/") if others else first).mask(blank, ""))


def unified(cells: "pd.Series[str]") -> "pd.Series[str]":
    """The cells, with those that differ only in case or spaces spelled like the first of them."""
    codes, values = cells.factorize()
    first: dict[str, str] = {}
    spellings = [first.setdefault(text.casefold(), text) for text in map(tidy, values.tolist())]
    return pd.Series(pd.array(spellings, dtype="str").take(codes), index=cells.index)


def join_groups(group: "pd.Series[str]", link: "pd.Series[str] | pd.Series[int]") -> "pd.Series[str]":
    """Merge the groups of rows that share a `link`. A merged group takes the first of its names in sort order."""
    (groups, names), (links, kinds) = group.factorize(sort=True), link.factorize()
    pairs = np.unique(links * len(names) + groups)
    if len(pairs) == len(kinds):
        return group
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = len(names) + len(kinds)
    graph = coo_array((np.ones(len(pairs)), (pairs % len(names), pairs // len(names) + len(names))), (nodes, nodes))
    component = connected_components(graph, directed=False)[1]
    leaders = np.unique(component, return_index=True)[1]
    return pd.Series(names.take(leaders[component[groups]]), index=group.index)


def _confounded(cohorts: "pd.Series[str]", labels: "pd.Series[str]") -> bool:
    known = (cohorts != "") & (labels != "")
    spread = cohorts[known].groupby(labels[known]).nunique()
    return len(spread) > 1 and cohorts[known].nunique() > 1 and int((spread > 1).sum()) < 2
