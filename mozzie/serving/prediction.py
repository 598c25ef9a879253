"""`predict`: answers streamed to a table, with counts and annotated pictures on request."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.files import atomic
from mozzie.serving.answers import Answers, Row, answer_columns, specimen_of
from mozzie.serving.counts import count_rows
from mozzie.serving.items import Item, gather_items
from mozzie.serving.model import Model
from mozzie.tables.writing import as_text, write_table
from mozzie.terminal import progress, say


def predict(
    model: str | Path,
    inputs: Sequence[str | Path],
    out: str | Path,
    *,
    per: str = "file",
    detect: bool = False,
    counts: str | Path | None = None,
    count_by: Sequence[str] = (),
    annotate: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, int]:
    """Write a row per input to `out`, and return how many rows have each status.

    `counts` gets the number of rows by the columns `count_by` and by each task. `overrides` say how tables are read.
    """
    loaded, out = Model(model), Path(out)
    if count_by and not counts:
        counts = out.with_stem(f"{out.stem}_counts")
    _check_paths([Path(each) for each in inputs], [out, *([Path(counts)] if counts else [])])
    columns = answer_columns(loaded.card, per)
    if clash := set(count_by) & set(columns):
        raise InputError(f"Counts are always by {clash.pop()}; --count-by names columns of the input table.")
    reading = _reading(loaded, count_by, overrides)

    def items() -> Iterator[Item]:
        return gather_items(inputs, loaded.card, use_boxes=not detect, reading=reading)

    # A first pass finds faults in the call before any work, and gives the bar its length.
    total = 0
    for total, item in enumerate(items(), 1):  # noqa: B007
        if count_by and not item.columns:
            raise InputError("--count-by needs a table with those columns as its input.")
        if per == "specimen":
            specimen_of(item)

    if annotate and loaded.card.media != "photos":
        raise InputError("--annotate draws on photos. For videos, `mozzie track` writes an overlay.")
    answers = Answers(progress(loaded.observe_all(items()), "Predicting", total), loaded.card, per)
    _write_rows(answers, [*columns, *count_by], out)
    if counts:
        lines = count_rows(answers, loaded.card, count_by)
        _write_rows(lines, list(lines[0]), Path(counts))
    if annotate:
        from mozzie.serving.annotation import save_annotated

        for number, seen in enumerate(answers._observations(), 1):
            save_annotated(seen, answers.row_of(seen), loaded.card, Path(annotate), number)
    statuses = Counter(row["status"] for row in answers)
    marks = f" The model is marked: {'; '.join(loaded.card.marks)}." if loaded.card.marks else ""
    say(f"{out}: {', '.join(f'{count:,} {status}' for status, count in statuses.most_common())}.{marks}")
    return dict(statuses)


def _reading(model: Model, count_by: Sequence[str], overrides: Mapping[str, Any] | None) -> DataSettings:
    values = {"media": model.card.media, "tasks": model.card.settings["tasks"], "slice_by": tuple(count_by)}
    if not overrides:
        return DataSettings.model_validate(values)
    from mozzie.config.documents import validate
    from mozzie.config.experiment import merge, nest

    return validate(DataSettings, merge(values, nest(overrides)), "--set")


def _check_paths(inputs: Sequence[Path], outputs: Sequence[Path]) -> None:
    if not any(path.exists() for path in inputs):
        raise InputError(f"There is no file or folder {inputs[0]}." if inputs else "No inputs were given.")
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if path.is_dir() or path.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
            raise InputError(f"{path} must be a .csv, .tsv or .xlsx file.")
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, and would be overwritten. Choose another name.")
        taken.add(path.resolve())


def _write_rows(rows: Iterable[Row], columns: Sequence[str], path: Path) -> None:
    if path.suffix.lower() == ".xlsx":
        import pandas as pd

        write_table(pd.DataFrame(list(rows), columns=list(columns)), path)
        return
    with atomic(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
        writer.writerow(map(as_text, columns))
        for row in rows:
            cells = (row.get(name, "") for name in columns)
            writer.writerow(round(cell, 5) if isinstance(cell, float) else as_text(str(cell)) for cell in cells)
