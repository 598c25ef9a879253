"""`predict`: answers written to a table, with counts and annotated pictures on request."""

import csv
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mozzie.errors import InputError, escaped
from mozzie.files import atomic, require_folder
from mozzie.outputs import replacing
from mozzie.parallel import in_threads
from mozzie.serving.annotation import annotated_name, save_annotated
from mozzie.serving.answers import Answers, Row, answer_columns, specimen_of
from mozzie.serving.items import Item, column_name, gather_items, reading_for
from mozzie.serving.model import Model
from mozzie.tables.writing import as_text, write_table
from mozzie.terminal import progress, say, warn


def predict(
    model: str | Path,
    inputs: Sequence[str | Path],
    out: str | Path,
    *,
    per: str = "file",
    detect: bool = False,
    detector: str | Path | None = None,
    counts: str | Path | None = None,
    count_by: Sequence[str] = (),
    verified: str | Path | None = None,
    annotate: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, int]:
    """Write a row per input to `out`, and return how many rows have each status.

    `counts` gets the number of rows by the columns `count_by` and by each task, and estimates of the true numbers,
    which the table `verified` of experts' labels for a random sample makes valid. `overrides` say how tables are read.
    `detector` is the folder of one to use in place of the model's own.
    """
    loaded, out = Model(model, detector), Path(out)
    card, per = loaded.card, loaded.card.row_unit(per)
    by = [column_name(name) for name in count_by]
    if (by or verified) and not counts:
        counts = out.with_stem(f"{out.stem}_counts")
    tables = [out, *([Path(counts)] if counts else [])]
    _check_paths([Path(each) for each in inputs], tables)
    columns = answer_columns(card, per)
    uses = Counter([*columns, *by, "count", "estimate", "low", "high"])
    if clash := [name for name in uses if uses[name] > 1]:
        raise InputError(f"The output has a column '{clash[0]}' already. --count-by names others of the input table.")
    if annotate and card.media != "photos":
        raise InputError("--annotate draws on photos. For videos, `mozzie track` writes an overlay.")
    reading = reading_for([card], {"slice_by": tuple(count_by), **(overrides or {})})

    def items(notes: list[str] | None = None) -> Iterator[Item]:
        return gather_items(inputs, card, use_boxes=not detect, reading=reading, notes=notes)

    # A first pass finds faults in the call before any work, and gives the bar its length.
    notes: list[str] = []
    drawings: dict[str, Path] = {}
    total = 0
    for total, item in enumerate(items(notes), 1):
        if by and not item.columns:
            raise InputError("--count-by needs a table with those columns as its input.")
        if per == "specimen":
            specimen_of(item)
        if annotate:
            drawings.setdefault(item.source, Path(annotate, annotated_name(total, Path(item.source))))
    if counts and per == "file" and card.media == "photos" and not card.has_detector:
        notes.append("With no detector, each photo counts as one insect. For sheets, pass --per insect and --detector.")
    sample = None
    if verified:
        from mozzie.serving.verified import Verified

        sample = Verified(Path(verified), card, reading, per)
        sample.match(items())
        notes += sample.notes
    for note in notes:
        say(note)

    if annotate:
        require_folder(Path(annotate))
    with replacing([*tables, *drawings.values()], map(Path, [*inputs, *filter(None, [verified]), *drawings])):
        answers = loaded.answer(progress(items(), "Predicting", total), per)
        statuses: Counter[str] = Counter()
        where = [] if per == "specimen" else [reading.file_column]
        rows = _located(answers, reading.file_column, out.absolute().parent.resolve(), statuses)
        _write_rows(rows, list(dict.fromkeys([*columns, *by, *where])), out)
        if counts:
            from mozzie.serving.counts import count_rows

            lines = count_rows(answers, card, by, per, sample.take if sample else None)
            _write_rows(lines, list(lines[0]), Path(counts))
            if card.tasks and per != "frame" and lines[0]["estimate"] == "":
                say("This model knows no confusions, so the counts have no estimates. Train again, or pass --verified.")
        if annotate:
            _annotate(answers, drawings)
    for note in answers.notes:
        warn(note)
    marks = f" The model is marked: {'; '.join(card.marks)}." if card.marks else ""
    say(f"{out}: {', '.join(f'{count:,} {status}' for status, count in statuses.most_common())}.{marks}")
    return dict(statuses)


def _check_paths(inputs: Sequence[Path], tables: Sequence[Path]) -> None:
    if not any(path.exists() for path in inputs):
        raise InputError(f"There is no file or folder {inputs[0]}." if inputs else "No inputs were given.")
    for path in tables:
        if path.is_dir() or path.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
            raise InputError(f"{path} must be a .csv, .tsv or .xlsx file.")


def _located(rows: Iterable[Row], column: str, folder: Path, statuses: Counter[str]) -> Iterator[Row]:
    """`file` is as it was given, to join on. `column` gains its path from the table's `folder`, to read it back."""
    for row in rows:
        statuses[row["status"]] += 1
        path = Path(row["sources"][0]).absolute()
        reachable = path.anchor == folder.anchor  # No relative path leads to another drive.
        yield row | {column: escaped(Path(os.path.relpath(path, folder) if reachable else path).as_posix())}


def _annotate(answers: Answers, drawings: Mapping[str, Path]) -> None:
    photos: dict[str, list[Row]] = {}  # The boxes of one photo may be anywhere in a table.
    for row in (answers.row_of(seen) for seen in answers.observations() if seen.status != "unreadable"):
        photos.setdefault(row["sources"][0], []).append(row)

    def draw(source: str) -> None:
        save_annotated(Path(source), photos[source], answers.card, drawings[source])

    for _ in progress(in_threads(draw, photos), "Drawing", len(photos)):
        pass


def _write_rows(rows: Iterable[Row], columns: Sequence[str], path: Path) -> None:
    if path.suffix.lower() == ".xlsx":
        import pandas as pd

        write_table(pd.DataFrame(list(rows), columns=list(columns)), path)
        return
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
        writer.writerow(map(as_text, columns))
        for row in rows:
            cells = (row.get(name, "") for name in columns)
            writer.writerow(round(cell, 5) if isinstance(cell, float) else as_text(str(cell)) for cell in cells)
