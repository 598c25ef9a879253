"""Decides which rows a split must keep together."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mozzie.config.data import DataSettings
from mozzie.tables.columns import SUBFOLDER, Columns, joined
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.spelling import header_key, tidy

type Labels = dict[str, pd.Series[str]]

_NO_COHORTS = "no cohorts"


class Grouping(NamedTuple):
    unit: pd.Series[str]
    group: pd.Series[str]
    marks: list[str]


def group_rows(
    columns: Columns, files: pd.Series[str], labels: Labels, settings: DataSettings, notes: Notes
) -> Grouping:
    """Each row's unit and group. `files` names each file in one way."""
    file_names = {"file", settings.file_column, *map(header_key, columns.headers(settings.file_column))}
    per_file = any(header_key(name) in file_names for name in settings.group_by)
    names, unit = [] if per_file else list(settings.group_by), files
    if not settings.group_by and columns.path.is_dir() and columns.has(SUBFOLDER):
        names = [SUBFOLDER]
        notes.say("Files in one subfolder of a class stay in one group, in case they show the same animals.")
    if settings.media == "photos":
        unit, marks = _specimens(columns, files, per_file, notes)
    elif columns.has("cohort"):
        names, marks = _by_cohort(columns, labels, names, per_file, notes)
    else:
        marks = [] if names else [_NO_COHORTS]
    if not names:
        return Grouping(unit, files if per_file else unit, marks)

    given = _identifiers(columns, names, labels)
    stated = given.where(given != "")
    group = stated.fillna(stated.groupby(unit, sort=False).transform("first"))
    if blanks := int(group.isna().sum()):
        notes.say(f"No {some(names)} in {counted(blanks, 'row')}: a blank joins no rows into a group.")
    group = group.fillna(unit)
    whole = join_groups(group, unit)
    if merged := sorted(set(group[whole != group].tolist())):
        notes.doubt(f"Some specimens lie in more than one {some(names)}, so {some(merged)} joined another group.")
    return Grouping(unit, whole, marks)


def _specimens(
    columns: Columns, files: pd.Series[str], per_file: bool, notes: Notes
) -> tuple[pd.Series[str], list[str]]:
    """Each photo's specimen, and the marks that follow."""
    if not columns.has("specimen") or ((ids := _identifiers(columns, ["specimen"], {})) == "").all():
        return files, ["no specimen ids"]
    if blanks := int((ids == "").sum()):
        notes.say(f"No specimen id in {counted(blanks, 'row')}: each such photo counts as a specimen of its own.")
    return ids.where(ids != "", files), ["split by image"] if per_file else []


def _by_cohort(
    columns: Columns, labels: Labels, names: list[str], per_file: bool, notes: Notes
) -> tuple[list[str], list[str]]:
    """The columns that group videos (none: each on its own), and the marks that follow."""
    cohorts, headers = _identifiers(columns, ["cohort"], {}), columns.headers("cohort")
    known = cohorts != ""
    if not known.any():
        return names, [] if names else [_NO_COHORTS]
    if list(map(header_key, headers)) != ["cohort"]:
        notes.say(f"The cohort is taken from {some(headers)}.")
    by_cohort = not per_file and list(map(header_key, names)) in ([], ["cohort"], list(map(header_key, headers)))
    if by_cohort and known.all() and cohorts.nunique() == 1:
        notes.say("All videos are of one cohort, so the split is by video and says nothing about other cohorts.")
        return [], ["split by video"]
    if labels and _confounded(cohorts, next(iter(labels.values()))):
        names = [] if by_cohort else names
        notes.doubt(
            f"A split by cohort needs two classes with two cohorts each. The split is by {some(names) or 'video'}, "
            "and cannot tell the class from the cage, the day or the light."
        )
        return names, ["confounded with cohort"]
    return ["cohort"] if by_cohort else names, ["split by video"] if per_file else []


def _identifiers(columns: Columns, names: list[str], labels: Labels) -> pd.Series[str]:
    """The cells of the columns, joined; "" where any is blank. Case and stray spaces make no new id."""
    parts = [part for name in names for part in ([labels[name]] if name in labels else columns.parts(name))]
    return unified(joined(parts).mask(np.any([columns.is_blank(part) for part in parts], axis=0), ""))


def unified(cells: pd.Series[str]) -> pd.Series[str]:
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
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = len(names) + len(kinds)
    graph = coo_array((np.ones(len(pairs)), (pairs % len(names), pairs // len(names) + len(names))), (nodes, nodes))
    component = connected_components(graph, directed=False)[1]
    leaders = np.unique(component, return_index=True)[1]
    return pd.Series(names.take(leaders[component[groups]]), index=group.index)


def _confounded(cohorts: pd.Series[str], labels: pd.Series[str]) -> bool:
    known = (cohorts != "") & (labels != "")
    spread = cohorts[known].groupby(labels[known]).nunique()
    return len(spread) > 1 and cohorts[known].nunique() > 1 and int((spread > 1).sum()) < 2
