"""The files that every scored run leaves: predictions, results and the report."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mozzie.preparation.inputs import NO_FRAME, Inputs
from mozzie.report.content import Gallery, Report
from mozzie.tables.writing import write_table

_SAMPLES = 12


def with_slices(predictions: pd.DataFrame, rows: pd.DataFrame, slice_by: Sequence[str]) -> pd.DataFrame:
    if not (names := [name for name in slice_by if name not in predictions]):
        return predictions
    # Only its unit tells an insect from the others in its photo.
    keys = ["file", "unit"] if rows["file"].duplicated().any() else ["file"]
    return predictions.join(rows.drop_duplicates(keys).set_index(keys, drop=False)[names], on=keys)


def write_results(report: Report, out: Path) -> None:
    from mozzie.report.page import write_report

    marks = "; ".join(report.marks)
    write_table(report.predictions.assign(marks=marks), out / "predictions.csv")
    write_table(report.results.assign(marks=marks), out / "results.csv")
    write_report(report, out)


def name_of(data: Path) -> str:
    """Most tables are called `labels`, so their folder is named too, unless it is named after its owner."""
    data = data.resolve()
    parts = data.parts[-1:] if data.is_dir() else data.parts[1:][-2:]
    return "/".join(part for part in parts if part != Path.home().name) or "the home folder"


def row_of(rows: pd.DataFrame, file: str, unit: str) -> int:
    """The position of a file's row: that of `unit`, where the photo has several."""
    positions = np.flatnonzero(rows["file"] == file)
    return int(positions[np.argmax(rows["unit"].iloc[positions] == unit)])


def picture_finder(inputs: Inputs) -> Callable[[str, str, int | None], np.ndarray]:
    """Looks up what the network saw of a file's insect or frame."""

    def picture_of(file: str, unit: str, frame: int | None) -> np.ndarray:
        own = inputs.row_of_item == row_of(inputs.rows, file, unit)
        (items,) = np.nonzero(own & ((inputs.frames == frame) | (frame in (None, NO_FRAME))))
        return np.asarray(inputs.items[items[len(items) // 2]]) if len(items) else np.zeros_like(inputs.items[0])

    return picture_of


def sample_gallery(inputs: Inputs) -> Gallery:
    """Some inputs of each class in turn."""
    items = inputs.rows.iloc[inputs.row_of_item].reset_index(drop=True).sample(frac=1, random_state=0)
    labels = items[next(iter(inputs.classes))]
    shown = labels.groupby(labels).cumcount().sort_values(kind="stable").index[:_SAMPLES]
    pictures = sorted(
        ((labels[item] or "not labelled", inputs.items[item]) for item in shown), key=lambda each: each[0]
    )
    return Gallery("What the network sees", "Inputs after cropping or masking, drawn at random.", pictures, 6)
