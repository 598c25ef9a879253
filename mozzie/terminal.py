"""What the terminal shows: notes and progress, on standard error."""

import re
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, TextColumn, TimeRemainingColumn

# Markup is off because messages quote users' text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(without_passwords(message))


def warn(message: str) -> None:
    console.print(f"Warning: {without_passwords(message)}", style="yellow")


def without_passwords(text: str) -> str:
    return re.sub(r"(?i)(password=)[^&\s]+", r"\1***", re.sub(r"(://[^/:\s]*:)\S*@", r"\1***@", text))


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def progress_bar(*clocks: ProgressColumn) -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    clocks = clocks or (TimeRemainingColumn(),)
    return Progress(*columns, *clocks, console=console, transient=True, disable=not console.is_terminal)


def progress[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)
