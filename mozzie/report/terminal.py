"""The results, as the terminal shows them."""

import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from mozzie.report.ablation import LEGEND, ablation_table, level_sets, variant_tables
from mozzie.report.answering import answers_table
from mozzie.report.content import Report
from mozzie.report.table import Table, printable

_ROOMY, _UNLIMITED = 90, 10_000  # columns


def print_summary(report: Report, said: Sequence[str] = ()) -> None:
    """Print the tables, the notes not yet `said`, and last the warnings, so that they do not scroll away."""
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _UNLIMITED)
    tables = []
    for task in report.tasks:
        for levels in level_sets(report, task):
            wide = ablation_table(report, task, levels)
            fits = (
                console.measure(_grid(console, wide), options=console.options.update_width(_UNLIMITED)).maximum
                <= console.width
            )
            tables += [wide] if fits else [ablation_table(report, task, [level]) for level in levels]
    for table in (*tables, *answers_table(report), *variant_tables(report, described=False)):
        _show(console, report.title, table, report.marks)
    console.print()
    for note in (LEGEND, *(note for note in report.notes if note not in said)):
        console.print(printable(note), style="dim")
    for finding in report.findings:
        if finding.warning:
            console.print(printable(f"Warning: {finding.text}"), style="yellow")


def _show(console: Console, title: str, table: Table, marks: Sequence[str]) -> None:
    console.print()
    console.print(printable(f"{title}: {table.heading(marks)}"), style="bold")
    console.print(_grid(console, table))
    if table.caption:
        console.print(printable(table.caption), style="dim")


def _grid(console: Console, table: Table) -> RichTable:
    gap = int(console.width >= _ROOMY)
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, gap, 0, 0))
    for column, numeric in zip(table.columns, table.numeric, strict=True):
        grid.add_column(printable(column), justify="right" if numeric else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(printable, row))
    return grid
