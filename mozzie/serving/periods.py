"""Weeks and months from a column of dates, for counting."""

import re
from collections.abc import Collection
from datetime import date, timedelta

from mozzie.errors import InputError
from mozzie.tables.notes import some

PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}

_YEAR_FIRST = re.compile(r"(\d{4})[-/.:]?(\d\d?)[-/.:]?(\d\d?)([T _].*)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)([T ,].*)?")


def split_period(name: str) -> tuple[str, str | None]:
    """`date:week` as its column and its period."""
    column, _, period = name.rpartition(":")
    return (column, period.lower()) if column and period.lower() in PERIODS else (name, None)


def periods_of(cells: Collection[str], column: str, period: str) -> dict[str, str]:
    """Each cell's period; weeks are ISO 8601's. The column as a whole tells whether the day or the month is first."""
    dated = sorted(set(cells) - {""})
    readings = [{cell: _date(cell, day_first) for cell in dated} for day_first in (True, False)]
    whole = [reading for reading in readings if all(reading.values())]
    if not whole:
        unread = min(([cell for cell, day in reading.items() if not day] for reading in readings), key=len)
        raise InputError(f"The column '{column}' holds what is no date: {some(unread)}. Write dates as 2026-03-31.")
    if torn := [cell for cell in dated if whole[0][cell] != whole[-1][cell]]:
        raise InputError(
            f"In the column '{column}', {torn[0]} could have the day or the month first. Write dates as 2026-03-31."
        )
    return {"": ""} | {cell: day.strftime(PERIODS[period]) for cell, day in whole[0].items() if day}


def _date(cell: str, day_first: bool) -> date | None:
    if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", cell):  # A spreadsheet's date that has lost its format.
        return date(1899, 12, 30) + timedelta(int(cell[:5]))
    try:
        if match := _YEAR_LAST.fullmatch(cell):
            first, separator, second, year, _ = match.groups()
            day, month = (first, second) if day_first or separator == "." else (second, first)
            return date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
        if (match := _YEAR_FIRST.fullmatch(cell)) and len(cell) >= len("2026-1-1"):
            return date(*map(int, match.groups()[:3]))
        return next(filter(None, (_spelled(cell, layout) for layout in ("%d %b %Y", "%d %b %y", "%b %d %Y"))), None)
    except ValueError:
        return None


def _spelled(cell: str, layout: str) -> date | None:
    words = [word[:3] if word.isalpha() else word for word in re.split(r"[-/ ,.]+", cell)]
    try:
        return date.strptime(" ".join(words[:3]), layout)
    except ValueError:
        return None
