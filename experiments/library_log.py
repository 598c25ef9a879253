"""The libraries' warnings go to a log, and with --verbose to the terminal too. Known noise goes nowhere."""

import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mozzie.terminal import say, without_passwords

LOG = "mozzie.log"
VERBOSE = "MOZZIE_VERBOSE"  # In the environment, so that workers have it too.

_NOISE = re.compile(
    "|".join(
        [
            "does not have many workers",  # They would only take cores from the network.
            "smaller than the logging interval",  # Logging is by epoch.
            "exists and is not empty",  # A study's folds share a folder.
            "in eval mode at the start of training",  # Frozen layers are.
            "sync_dist=True",  # Every device validates on all rows.
            "is experimental",
            "LeafSpec",
            "Unexpected keys .* found while loading pretrained weights",  # timm, of the head that it left out
            "An input example was not provided|installed pip version",  # MLflow, of a model with no code of its own
            "Union type hint",  # MLflow, about its own classes
            "unauthenticated requests to the HF Hub",
        ]
    )
)


class LibraryLog:
    def __init__(self) -> None:
        self.path: Path | None = None
        self.count = 0
        self._waiting: list[str] = []
        self._seen: set[str] = set()

    def write_to(self, path: Path) -> None:
        self.path = path
        self._flush()

    def add(self, text: str, is_warning: bool = True) -> None:
        if os.environ.get(VERBOSE) and text not in self._seen:
            say(text)
        if is_warning and text not in self._seen and not _NOISE.search(text):
            self.count += 1
            self._waiting.append(without_passwords(text))
            self._flush()
        self._seen.add(text)

    def _flush(self) -> None:
        if self.path and self._waiting:
            with self.path.open("a", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in self._waiting)
            self._waiting = []


_open: list[LibraryLog] = []


@contextmanager
def library_log(path: Path | None = None) -> Iterator[LibraryLog]:
    """Blocks may nest, and share one log. What a block without a path collected is printed at its end."""
    if _open:
        yield _open[0]
        return
    log, make_record = LibraryLog(), logging.getLogRecordFactory()

    def diverted(*arguments: Any, **options: Any) -> logging.LogRecord:
        # Each library adds a handler of its own when it is imported, so only here do all records pass.
        record = make_record(*arguments, **options)
        log.add(f"{record.name}: {logging.Formatter().format(record)}", record.levelno >= logging.WARNING)
        record.levelno = -1  # below every handler's level
        return record

    def show(message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any) -> None:
        log.add(f"{Path(filename).name}:{lineno}: {category.__name__}: {message}")

    if path:
        log.write_to(path)
    _open.append(log)
    logging.setLogRecordFactory(diverted)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show  # type: ignore[assignment]
            yield log
    finally:
        logging.setLogRecordFactory(make_record)
        _open.clear()
        for line in [] if os.environ.get(VERBOSE) else log._waiting:
            say(line)
