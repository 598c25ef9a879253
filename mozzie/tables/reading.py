"""Reads a CSV, TSV or workbook into a table of text, wherever its header is."""

import codecs
import csv
import io
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd
from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError

from mozzie.errors import InputError
from mozzie.media.finding import PHOTO_SUFFIXES, VIDEO_SUFFIXES, WORKBOOK_SUFFIXES
from mozzie.tables.notes import Notes, some
from mozzie.tables.spelling import header_key
from mozzie.tables.workbooks import Rows, read_sheets
from mozzie.tables.writing import from_text

MAX_ROWS = 5_000_000
MAX_BYTES = 1_000_000_000
MAX_CELLS = 200_000_000
_HEADER_SEARCH_ROWS = 100
_MEDIA = "|".join(suffix[1:] for suffix in sorted(PHOTO_SUFFIXES | VIDEO_SUFFIXES))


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
    except (BadZipFile, zlib.error, ParseError, KeyError, ValueError) as error:
        raise InputError(f"Cannot read the table {path}: it is damaged, or is no workbook.") from error
    table = _framed(path, rows, keys, ragged=workbook)
    table.attrs["notes"] = list(notes.sentences)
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
    def fit(delimiter: str) -> tuple[int, int]:
        lines = io.StringIO(text[:100_000], newline="")
        return _find_header(list(islice(_cells(lines, delimiter, strict=False), _HEADER_SEARCH_ROWS)), keys)[0]

    csv.field_size_limit(MAX_BYTES)  # Label Studio puts all of a photo's boxes into one cell.
    delimiter, most = max(",;\t|", key=fit), MAX_ROWS + _HEADER_SEARCH_ROWS + 1
    rows: Rows = []
    unclosed = False
    try:
        rows.extend(islice(_cells(io.StringIO(text, newline=""), delimiter), most))
    except csv.Error:
        unclosed = True
    if '"' not in text:
        return rows
    lines = list(islice(io.StringIO(text, newline=""), most))
    if len(rows) == len(lines) and len({len(row) for row in rows if row}) == 1:
        return rows
    # GBIF and others write tabs with no quoting, so a quotation mark is only text, such as a ditto mark.
    if (delimiter == "\t" or not unclosed) and (unquoted := _row_per_line(lines, delimiter, keys)):
        return unquoted
    swallowed = re.compile(rf"\.({_MEDIA})(?={re.escape(delimiter)}|[\r\n])", re.IGNORECASE)
    for number, row in enumerate(rows, 1):
        if any("\n" in cell and delimiter in cell and swallowed.search(cell) for cell in row):
            raise InputError(f"{path}, row {number}: a quotation mark swallows the rows that follow it.")
    if unclosed:
        raise InputError(f"{path}, row {len(rows) + 1}: a quotation mark is unclosed or misplaced.")
    return rows


def _cells(lines: Iterable[str], delimiter: str, *, strict: bool = True) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _row_per_line(lines: list[str], delimiter: str, keys: set[str]) -> Rows | None:
    """The rows, if every line under the header is a whole one. Quotation marks quote only where that keeps it whole."""

    def split(line: str, width: int | None) -> list[str]:
        with suppress(csv.Error):
            if len(cells := next(_cells([line], delimiter), [])) == width or width is None:
                return cells
        return line.rstrip("\r\n").split(delimiter)

    rows = [split(line, None) for line in lines[:_HEADER_SEARCH_ROWS]]
    top = _find_header(rows, keys)[1]
    width = len(rows[top])
    body = [split(line, width) for line in lines[top + 1 :]]
    whole = all(len(row) == width or not "".join(row).strip() for row in body)
    return rows[: top + 1] + body if whole and width > 1 else None


def _workbook_rows(path: Path, keys: set[str], name: str | None, notes: Notes) -> Rows:
    sheets = read_sheets(path, name)
    fits = {title: _find_header(rows, keys)[0][0] for title, rows in sheets.items() if rows}
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise InputError(f"{path} has several sheets that could be the table: {some(best)}. Set `sheet`.")
    if others := [title for title in fits if title not in best]:
        notes.say(f"{path.name}: reading the sheet {best[0]}, and not {some(others)}. To choose, set `sheet`.")
    return sheets[best[0]] if best else []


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
    width = len(header)
    if len(body) > MAX_ROWS or len(body) * width > MAX_CELLS:
        raise InputError(f"The table {path} is over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells.")
    for number, row in enumerate(body, top + 2):
        if len(row) != width:
            if not ragged and any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{path}, row {number}: {len(row)} cells under {width} headers. "
                    "Put quotation marks around a cell that holds the separator."
                )
            row[:] = row[:width] + [""] * (width - len(row))
    used = [column for column, name in enumerate(header) if name or any(row[column].strip() for row in body)]
    cells = {column: pd.array([from_text(row[column]).strip() for row in body], dtype="str") for column in used}
    table = pd.DataFrame(cells, index=pd.RangeIndex(top + 2, top + 2 + len(body)))
    # Files that were pasted together repeat their header.
    table = table[(table != "").any(axis=1) & (table != [header[column] for column in used]).any(axis=1)]
    return table.set_axis([header[column] or f"column {column + 1}" for column in used], axis=1)
