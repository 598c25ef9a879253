"""Reads what `mozzie detector` learns from: a table with boxes, an annotation tool's export, or videos."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mozzie.audit.copies import inspect_files
from mozzie.config.data import BOX_COLUMNS, DataSettings
from mozzie.errors import InputError
from mozzie.media.finding import VIDEO_SUFFIXES
from mozzie.tables.boxes import read_boxes
from mozzie.tables.columns import Columns
from mozzie.tables.notes import Notes, counted
from mozzie.tables.opening import media_of, open_data
from mozzie.tables.samples import Samples, samples_from


def annotated_media(data: Path, overrides: Mapping[str, Any] | None) -> str:
    return "videos" if _is_video(data) else media_of(data, overrides)


def read_annotations(data: Path, settings: DataSettings) -> Samples:
    """A row per box, with `digest` and `group`, and for videos `frame`. Data with no boxes has no box columns.

    A box of no size marks a picture that is known to hold no animal.
    """
    if _is_video(data):
        rows = pd.DataFrame({"file": [data.name], "path": [str(data.absolute())], "group": [data.name]})
        return inspect_files(Samples("videos", rows, {}))
    notes = Notes()
    listings = open_data(data, settings, notes, labelled=False)
    samples = samples_from(listings, settings, notes, labelled=False, for_tasks=False)
    columns, paths, all_boxed = listings[0]
    rows = samples.rows
    if samples.media == "videos":
        if not any(columns.has(name) for name in ("cx", "left", "frame")):
            return inspect_files(samples)
        rows = rows.assign(**_frame_boxes(columns, paths))
    elif rows["cx"].isna().all():
        return inspect_files(replace(samples, rows=rows.drop(columns=BOX_COLUMNS)))
    if columns.guessed and "cx" not in settings.columns:
        raise columns.refusal_of_guesses("boxes", ["cx"])
    boxed = rows.fillna(dict.fromkeys(BOX_COLUMNS, 0.0)) if all_boxed else rows.dropna(subset=BOX_COLUMNS)
    if boxed.empty:
        raise InputError(f"{data} has no boxes. Add the columns cx, cy, w and h, or give an annotation tool's export.")
    left_out = [f"Left out {counted(len(rows) - len(boxed), 'row')} with no box."] * (len(rows) > len(boxed))
    return inspect_files(replace(samples, rows=boxed.reset_index(drop=True), notes=(*samples.notes, *left_out)))


def _is_video(data: Path) -> bool:
    return data.is_file() and data.suffix.lower() in VIDEO_SUFFIXES


def _frame_boxes(columns: Columns, paths: pd.Series[str]) -> dict[str, np.ndarray]:
    if not columns.has("frame"):
        raise columns.lacking("frame")
    # Only a photo's header can turn pixels into fractions, so boxes in pixels come back empty.
    boxes = read_boxes(columns, paths, stored=False, strict=False)
    frames = columns.text("frame")
    stated = ~columns.is_blank(columns.text("w" if columns.has("w") else "right" if columns.has("right") else "frame"))
    if len(wrong := frames.index[stated & np.isnan(boxes[:, 0])]):
        raise columns.fault(wrong, "a video's box needs cx, cy, w and h as fractions of the frame.")
    if len(wrong := frames.index[stated & ~frames.str.fullmatch("[0-9]{1,9}")]):
        raise columns.fault(wrong, f"'{frames[wrong[0]]}' is not a frame number. Frames count from 0.")
    return {"frame": frames.where(stated, "0").astype(int).to_numpy(), **dict(zip(BOX_COLUMNS, boxes.T, strict=True))}
