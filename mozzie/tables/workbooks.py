"""Reads a workbook's sheets as rows of text. A sheet is measured first, as reading takes memory for every blank too."""

import re
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from mozzie.errors import InputError, did_you_mean

MAX_UNPACKED_BYTES = 1_000_000_000
MAX_SHEET_CELLS = 50_000_000
_SMALL_SHEET = 2_000_000  # cells. A larger one must be filled to at least
_LEAST_FILLED = 0.02
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)([0-9]+)["'][^<>]*(?<!/)>(?!</)""")
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

type Rows = list[list[str]]


class _Extent(NamedTuple):
    sheet: str
    rows: int
    columns: int
    filled: int


def read_sheets(path: Path, name: str | None) -> dict[str, Rows]:
    """The sheet of that name, or else all that are not hidden."""
    for extent in _extents(path, name):
        _refuse_vast(path, extent)
    with CalamineWorkbook.from_path(path) as book:
        if name is not None and name not in book.sheet_names:
            raise InputError(f"{path} has no sheet '{name}'.{did_you_mean(name, book.sheet_names)}")
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        merged = path.suffix.lower() != ".ods"  # Calamine cannot tell which of its cells are merged.
        return {
            title: _rows(book.get_sheet_by_name(title, load_merged_cells=merged), merged)
            for title in ([name] if name else shown)
        }


def _rows(sheet: CalamineSheet, merged: bool) -> Rows:
    rows = [[_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    # Cells merged downwards, such as one id beside a specimen's three photos, hold their value only at the top.
    for (top, column), (bottom, _) in (sheet.merged_cell_ranges or ()) if merged else ():
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row):
                row[column] = rows[top][column]
    return rows


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell)


def _refuse_vast(path: Path, extent: _Extent) -> None:
    area = extent.rows * extent.columns
    reach = f"{path}: the sheet {extent.sheet} reaches row {extent.rows:,} and column {extent.columns:,}"
    if area > max(_SMALL_SHEET, extent.filled / _LEAST_FILLED):
        raise InputError(f"{reach}, but fills only {extent.filled:,} cells. Delete the stray cell; Ctrl+End finds it.")
    if area > MAX_SHEET_CELLS:
        raise InputError(f"{reach}, which is over the limit of {MAX_SHEET_CELLS:,} cells.")


def _extents(path: Path, name: str | None) -> Iterator[_Extent]:
    if not is_zipfile(path):  # The old XLS format, whose sheets are small.
        return
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6:,} MB.")
        members = {member.casefold(): member for member in archive.namelist()}
        if "content.xml" in members:  # All of an ODS file's sheets are read at once.
            yield from _ods_extents(archive.open(members["content.xml"]))
            return
        links = ElementTree.parse(archive.open(members["xl/_rels/workbook.xml.rels"])).getroot()
        targets = {link.get("Id"): PurePosixPath("/xl", link.attrib["Target"]) for link in links}
        for sheet in ElementTree.parse(archive.open(members["xl/workbook.xml"])).iterfind(".//{*}sheet"):
            title = sheet.attrib["name"]
            if title == name or (name is None and sheet.get("state", "visible") == "visible"):
                target = next(targets[value] for key, value in sheet.attrib.items() if key.endswith("}id"))
                yield _xlsx_extent(title, archive.open(members[str(target)[1:].casefold()]))


def _xlsx_extent(title: str, xml: IO[bytes]) -> _Extent:
    from openpyxl.utils import column_index_from_string

    rows = filled = 0
    letters, rest = {b"A"}, b""
    while chunk := xml.read(2**22):
        whole, _, rest = (rest + chunk).rpartition(b"row>")
        cells = _FILLED_CELL.findall(whole)
        rows, filled = max([rows, *(int(row) for _, row in cells)]), filled + len(cells)
        letters |= {column for column, _ in cells}
    return _Extent(title, rows, max(column_index_from_string(column.decode()) for column in letters), filled)


def _ods_extents(xml: IO[bytes]) -> Iterator[_Extent]:
    row = rows = columns = filled = 0
    for _, element in ElementTree.iterparse(xml):
        if element.tag == f"{_ODS_TABLE}table-row":
            height, column = int(element.get(f"{_ODS_TABLE}number-rows-repeated", 1)), 0
            row += height
            for cell in element:
                width = int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
                column += width
                if any(key.endswith("}value-type") for key in cell.attrib):
                    rows, columns, filled = row, max(columns, column), filled + width * height
            element.clear()
        elif element.tag == f"{_ODS_TABLE}table":
            yield _Extent(element.get(f"{_ODS_TABLE}name", ""), rows, columns, filled)
            row = rows = columns = filled = 0
