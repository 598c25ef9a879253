"""Makes one data set of several tables, in which a later table may correct an earlier one."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mozzie.config.data import BOX_COLUMNS
from mozzie.files import file_digest
from mozzie.tables.columns import Columns
from mozzie.tables.grouping import join_groups, table_names
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.paths import ABSOLUTE

_SAME_BOX = 0.5  # intersection over union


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
    folded: list[int] = []
    changes = defaultdict(list)
    for _, same_file in shared.groupby(contents):
        kept = same_file.index[same_file["table"] == same_file["table"].iloc[0]].tolist()
        for table, later in same_file.drop(kept).groupby("table"):
            earlier = rows.loc[kept]
            for position, row in later.iterrows():
                targets = _same_subject(earlier, row)
                if targets is None:
                    cause = f"an earlier table has several boxes in '{row['file']}'. Give the box that is meant."
                    raise tables[int(str(table)) - 1].fault([row["row"]], cause)
                (folded if targets else kept).append(int(str(position)))
                for target in targets:
                    for task in (task for task in tasks if row[task] not in ("", rows.at[target, task])):
                        if old := rows.at[target, task]:
                            changes[task].append(f"{rows.at[target, 'file']!s} from {old!s} to {row[task]}")
                        rows.at[target, task] = row[task]
                    if pd.notna(row.get("cx")):
                        rows.loc[target, BOX_COLUMNS] = row[BOX_COLUMNS].astype(float)
    if folded:
        notes.say(f"An earlier table has the file of {counted(len(folded), 'row')} too. Each file counts once.")
    for task, changed in changes.items():
        notes.say(f"{task}: a later table changes {counted(len(changed), 'label')}: {some(changed)}.")
    return rows.drop(folded)


def _contents(rows: pd.DataFrame) -> pd.Series[str]:
    """A key that equal files share. Only files that another table matches in size are read."""
    sizes = rows["path"].map(lambda path: Path(path).stat().st_size if Path(path).is_file() else 0)
    rivals = rows.loc[(sizes > 0) & (rows["table"].groupby(sizes).transform("nunique") > 1), "path"]
    digests = {path: file_digest(Path(path)) for path in rivals.unique().tolist()}
    return rows["path"].map(lambda path: digests.get(path, path))


def _same_subject(earlier: pd.DataFrame, row: pd.Series) -> list[int] | None:
    """Which of a file's `earlier` rows the later `row` is about; None if there is no telling."""
    boxed = earlier.dropna(subset="cx") if "cx" in earlier else earlier[:0]
    one_each = earlier["path"].is_unique
    if pd.isna(row.get("cx")):
        return earlier.index.tolist() if one_each else None
    if boxed.empty:
        return earlier.index.tolist()
    from mozzie.detection.boxes import overlaps

    shares = overlaps(boxed[BOX_COLUMNS].to_numpy(float), row[BOX_COLUMNS].to_numpy(float)[None])[:, 0]
    if shares.max() >= _SAME_BOX:
        return boxed.index[shares == shares.max()].tolist()
    return []
