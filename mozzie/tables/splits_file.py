"""Reads a `splits.csv`, also after a spreadsheet has saved it again."""

from pathlib import Path

import pandas as pd

from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.tables.columns import Columns
from mozzie.tables.notes import Notes
from mozzie.tables.paths import path_parts
from mozzie.tables.reading import read_table

_HEADERS = ("file", "fold", "role")
_ROLES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)


def read_splits(path: Path, files: pd.Series[str]) -> pd.DataFrame:
    """The columns file, fold and role, with each file spelled as in `files`, and the folds in their order."""
    columns = Columns(path, read_table(path, expected=_HEADERS), DataSettings(), Notes())
    # A line with one cell is a footnote, and one with no file a total.
    rows = pd.DataFrame({name: columns.parts(name)[0] for name in _HEADERS})
    rows = rows[(rows["fold"] + rows["role"] != "") & ~rows["file"].str.fullmatch("(totals?:?)?", case=False)]
    roles = rows["role"].str.lower().map(_ROLES)
    if len(wrong := rows.index[roles.isna()]):
        raise columns.fault(wrong, f"the role '{rows['role'][wrong[0]]}' is not train, val or test.")
    if rows.empty:
        raise InputError(f"{path} has no row that names a file.")
    folds = rows["fold"]
    numbers = pd.to_numeric(folds.str.normalize("NFKC").str.replace(",", "."), errors="coerce")
    if len(wrong := folds.index[numbers % 1 != 0 if numbers.notna().any() else folds == ""]):
        raise columns.fault(wrong, f"the fold '{folds[wrong[0]]}' is not a whole number.")
    if numbers.notna().any():
        folds = numbers.astype(int).astype("str")
    known = set(files.tolist())
    spellings = {path_parts(file): file for file in known}
    respelled = rows["file"].map(lambda file: file if file in known else spellings.get(path_parts(file), file))
    table = pd.DataFrame({"file": respelled, "fold": folds, "role": roles}).drop_duplicates()
    if len(wrong := table.index[table.duplicated(["file", "fold"])]):
        raise columns.fault(wrong, f"'{table['file'][wrong[0]]}' has two roles in fold {table['fold'][wrong[0]]}.")
    return table.sort_values("fold", kind="stable", key=lambda names: names.str.zfill(9))
