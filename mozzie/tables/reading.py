"""Reads a CSV, TSV or workbook into a table of text, wherever its header is."""

import codecs
import csv
import io
from collections.abc import Collection, Iterable
from datetime import datetime, time
from itertools import islice
from pathlib import Path

import pandas as pd
from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from mozzie.errors import InputError, did_you_mean
from mozzie.media.finding import WORKBOOK_SUFFIXES
from mozzie.tables.notes import Notes, some
from mozzie.tables.spelling import header_key
from mozzie.tables.writing import from_text

MAX_ROWS = 5_000_000
MAX_BYTES = 1_000_000_000
_HEADER_SEARCH_ROWS = 100

type Rows = list[list[str]]


def read_table(
    path: Path, *, expected: Collection[str] = (), sheet: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """Every cell as stripped text, indexed by the row number that a spreadsheet shows. Blank rows are left out.

    The header is the row that holds most of the `expected` names, or failing that the first full row.
    `attrs["notes"]` has a sentence for each choice that the user should know of.
    """
    if not path.is_file():
        raise InputError(f"Cannot read the table {path}: no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"The table {path} is over the limit of {MAX_BYTES // 10**6:,} MB.")
    if path.stat().st_size <= len(codecs.BOM_UTF8):
        raise InputError(f"The table {path} is empty.")
    keys = {header_key(name) for name in expected}
    workbook, notes = path.suffix.lower() in WORKBOOK_SUFFIXES, Notes()
    try:
        if workbook:
            rows = _workbook_rows(path, keys, sheet, notes)
        else:
            rows = _text_rows(path, _decoded(path, encoding, notes), keys)
    except (OSError, CalamineError) as error:
        raise InputError(f"Cannot read the table {path}: {error}.") from error
    table = _framed(path, rows, keys, ragged=workbook)
    table.attrs["notes"] = notes.sentences
    return table


def _decoded(path: Path, encoding: str | None, notes: Notes) -> str:
    try:
        named = [codecs.lookup(encoding).name] if encoding else []
    except LookupError as error:
        raise InputError(f"'{encoding}' is not a known encoding. Examples: utf-8, cp1251, mac-roman.") from error
    decoded = UnicodeDammit(path.read_bytes(), named, user_encodings=["utf-8", "windows-1252", "latin-1"])
    text, used = decoded.unicode_markup or "", str(decoded.original_encoding)
    if "\0" in text:
        raise InputError(f"{path} holds NUL bytes, so it is no text table. Save it as CSV UTF-8, or set `encoding`.")
    if used not in named and (named or not used.startswith("utf")):
        notes.say(f"{path.name} is not {encoding or 'Unicode'}, and is read as {used}. If wrong, set `encoding`.")
    return text


def _text_rows(path: Path, text: str, keys: set[str]) -> Rows:
    def split(part: str, delimiter: str, strict: bool) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(part, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)

    def fit(delimiter: str) -> tuple[int, int]:
        return _find_header(list(islice(split(text[:100_000], delimiter, False), _HEADER_SEARCH_ROWS)), keys)[0]

    rows: Rows = []
    try:
        rows.extend(islice(split(text, max(",;\t|", key=fit), True), MAX_ROWS + _HEADER_SEARCH_ROWS + 1))
    except csv.Error as error:
        raise InputError(f"{path}, row {len(rows) + 1}: a quotation mark is unclosed or misplaced.") from error
    return rows


def _workbook_rows(path: Path, keys: set[str], name: str | None, notes: Notes) -> Rows:
    with CalamineWorkbook.from_path(path) as book:
        if name is not None and name not in book.sheet_names:
            raise InputError(f"{path} has no sheet '{name}'.{did_you_mean(name, book.sheet_names)}")
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        merged = path.suffix.lower() != ".ods"  # Calamine cannot tell which of its cells are merged.
        sheets = {
            title: _sheet_rows(book.get_sheet_by_name(title, load_merged_cells=merged))
            for title in ([name] if name else shown)
        }
    fits = {title: _find_header(rows, keys)[0][0] for title, rows in sheets.items() if rows}
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise InputError(f"{path} has several sheets that could be the table: {some(best)}. Set `sheet`.")
    if others := [title for title in fits if title not in best]:
        notes.say(f"{path.name}: reading the sheet {best[0]}, and not {some(others)}. To choose, set `sheet`.")
    return sheets[best[0]] if best else []


def _sheet_rows(sheet: CalamineSheet) -> Rows:
    rows = [[_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    # Cells merged downwards, such as one id beside a specimen's three photos, hold their value only at the top.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row):
                row[column] = rows[top][column]
    return rows


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell)


def _find_header(rows: Rows, keys: set[str]) -> tuple[tuple[int, int], int]:
    """How well the likeliest header fits (expected names, then filled cells), and its position."""
    top = rows[:_HEADER_SEARCH_ROWS]
    known = [len(keys & {header_key(cell) for cell in row}) if keys else 0 for row in top]
    filled = [sum(bool(cell.strip()) for cell in row) for row in top]
    if not any(filled):
        return (0, 0), 0
    if any(known):
        position = known.index(max(known))
    else:
        position = next(number for number, count in enumerate(filled) if count > max(filled) / 2)
    return (known[position], filled[position]), position


def _framed(path: Path, rows: Rows, keys: set[str], *, ragged: bool) -> pd.DataFrame:
    (_, filled), top = _find_header(rows, keys)
    if not filled:
        raise InputError(f"The table {path} is empty.")
    header, body = [from_text(cell).strip() for cell in rows[top]], rows[top + 1 :]
    if len(body) > MAX_ROWS:
        raise InputError(f"The table {path} is over the limit of {MAX_ROWS:,} rows.")
    width = len(header)
    for number, row in enumerate(body, top + 2):
        if len(row) != width:
            if not ragged and any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{path}, row {number}: {len(row)} cells under {width} headers. "
                    "Put quotation marks around a cell that holds the separator."
                )
            row[:] = row[:width] + [""] * (width - len(row))
    cells = {column: pd.array([from_text(row[column]).strip() for row in body], dtype="str") for column in range(width)}
    table = pd.DataFrame(cells, index=pd.RangeIndex(top + 2, top + 2 + len(body)))
    # Files that were pasted together repeat their header.
    table = table[(table != "").any(axis=1) & (table != header).any(axis=1)]
    table = table[[column for column, name in enumerate(header) if name or (table[column] != "").any()]]
    return table.set_axis([header[column] or f"column {column + 1}" for column in map(int, table.columns)], axis=1)
