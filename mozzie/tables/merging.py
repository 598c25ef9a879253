"""Makes one data set of several tables, in which a later table may correct an earlier one."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mozzie.config.data import BOX_COLUMNS
from mozzie.detection.boxes import overlaps
from mozzie.files import file_digest
from mozzie.tables.columns import Columns
from mozzie.tables.grouping import join_groups, table_names
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.paths import ABSOLUTE

_SAME_BOX = 0.5  # intersection over union
type Row = dict[Any, Any]


def unique_names(rows: pd.DataFrame) -> pd.Series[str]:
    """A name for each file that no other file has: its first spelling, without the folders above the data."""
    files = rows.drop_duplicates("path")
    names = files["file"].copy()
    for _, paths in files.loc[names.str.replace("\\", "/").str.match(ABSOLUTE), "path"].groupby(files["table"]):
        top = os.path.commonpath([Path(path).parent for path in paths])
        names[paths.index] = [Path(path).relative_to(top).as_posix() for path in paths]
    # Groups ignore case, and these names stand in for groups.
    while (taken := names.str.casefold().duplicated()).any():
        names = names.mask(taken, table_names(files) + "/" + names)
    return rows["path"].map(dict(zip(files["path"], names, strict=True)))


def merge_repeats(tables: Sequence[Columns], rows: pd.DataFrame, tasks: list[str], notes: Notes) -> pd.DataFrame:
    """Fold each row into the earlier tables' row for the same file or box. Its labels win, and its blanks do not."""
    contents = _contents(rows)
    rows = rows.assign(group=join_groups(rows["group"], contents))
    shared = rows[rows["table"].groupby(contents).transform("nunique") > 1]
    kept: dict[str, list[Row]] = defaultdict(list)
    changes = defaultdict(list)
    for content, row in zip(contents[shared.index], shared.reset_index(names="").to_dict("records"), strict=True):
        targets = _same_subject([each for each in kept[content] if each["table"] < row["table"]], row)
        if targets is None:
            cause = f"an earlier table has several boxes in '{row['file']}'. Give the box that is meant."
            raise tables[row["table"] - 1].fault([row["row"]], cause)
        if not targets:
            kept[content].append(row)
        for target in targets:
            for task in filter(row.get, tasks):
                if target[task] not in ("", row[task]):
                    changes[task].append(f"{target['file']} from {target[task]} to {row[task]}")
                target[task] = row[task]
            if _has_box(row):
                target |= {name: row[name] for name in BOX_COLUMNS}
    if not kept:
        return rows
    merged = pd.DataFrame(list(chain(*kept.values()))).set_index("")
    if folded := len(shared) - len(merged):
        notes.say(f"An earlier table has the file of {counted(folded, 'row')} too. Each file counts once.")
    for task, changed in changes.items():
        notes.say(f"{task}: a later table changes {counted(len(changed), 'label')}: {some(changed)}.")
    return pd.concat([rows.drop(shared.index), merged]).sort_index()


def _contents(rows: pd.DataFrame) -> pd.Series[str]:
    """A key that equal files share. Only files that another table matches in size are read."""
    sizes = rows["path"].map(lambda path: Path(path).stat().st_size if Path(path).is_file() else 0)
    rivals = rows.loc[(sizes > 0) & (rows["table"].groupby(sizes).transform("nunique") > 1), "path"]
    digests = {path: file_digest(Path(path)) for path in rivals.unique().tolist()}
    return rows["path"].map(lambda path: digests.get(path, path))


def _has_box(row: Row) -> bool:
    return not math.isnan(row.get("cx", math.nan))


def _same_subject(earlier: list[Row], row: Row) -> list[Row] | None:
    """Which of a file's `earlier` rows the later `row` is about; None if there is no telling."""
    if not _has_box(row):
        return earlier if len({each["path"] for each in earlier}) == len(earlier) else None
    if not (boxed := list(filter(_has_box, earlier))):
        return earlier
    boxes = np.array([[each[name] for name in BOX_COLUMNS] for each in (row, *boxed)])
    shares = overlaps(boxes[1:], boxes[:1])[:, 0]
    return [each for each, share in zip(boxed, shares, strict=True) if share == shares.max() >= _SAME_BOX]
