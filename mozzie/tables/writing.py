"""Writes tables that hold no live formulas. Importing this does not import pandas."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from mozzie.errors import InputError
from mozzie.files import atomic

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[+-]|[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SHEET_ROWS = 1_048_575


def as_text(cell: str) -> str:
    """The cell for a CSV file: unchanged, or behind an apostrophe where a spreadsheet would run it."""
    return f"'{cell}" if _would_run(cell) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _would_run(cell) else cell


def _would_run(cell: str) -> bool:
    bare = cell.lstrip("'")  # So that a cell with an apostrophe of its own reads back with it.
    return bool(_FORMULA.match(bare)) and not _HARMLESS.fullmatch(bare)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write a workbook, a TSV or else a CSV file, by the suffix, whole or not at all."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx" and len(frame) > _SHEET_ROWS:
        raise InputError(f"{path}: a worksheet cannot hold {len(frame):,} rows. Write a .csv file.")
    with atomic(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(frame, draft)
        else:
            _escaped(frame).to_csv(draft, index=False, sep="\t" if suffix == ".tsv" else ",", lineterminator="\n")


def _escaped(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.rename(columns=lambda name: as_text(str(name)))
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        changes = {cell: as_text(cell) for cell in frame[name].unique().tolist() if isinstance(cell, str)}
        if changes := {cell: escaped for cell, escaped in changes.items() if cell != escaped}:
            frame[name] = frame[name].astype(object).map(lambda cell, changes=changes: changes.get(cell, cell))
    return frame


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def typed(value: object) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        cell.data_type = "s"  # openpyxl takes a leading = for a formula.
        return cell

    sheet.append([typed(str(name)) for name in frame.columns])
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
        sheet.append([typed(value) for value in row])
    book.save(path)
