"""Reads what `mozzie detector` learns from: a table with boxes, a YOLO folder, or videos."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mozzie.audit.copies import inspect_files
from mozzie.config.data import BOX_COLUMNS, DataSettings
from mozzie.errors import InputError
from mozzie.media.finding import PHOTO_SUFFIXES, VIDEO_SUFFIXES, find_media
from mozzie.tables.boxes import read_boxes
from mozzie.tables.columns import Columns
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.opening import media_of, open_data
from mozzie.tables.samples import Samples, samples_from


def annotated_media(data: Path) -> str:
    if data.is_file() and data.suffix.lower() in VIDEO_SUFFIXES:
        return "videos"
    return "photos" if data.is_dir() and _yolo_photos(data) else media_of(data)


def read_annotations(data: Path, settings: DataSettings) -> Samples:
    """A row per box, with `digest` and `group`. Videos with boxes have a column `frame`; those without, no box columns.

    A box of no size marks a picture that is known to hold no animal.
    """
    if data.is_file() and data.suffix.lower() in VIDEO_SUFFIXES:
        return _with_digests(Samples("videos", _own_groups([data], data.parent), {}))
    if data.is_dir() and not any(data.glob("labels.*")) and (photos := _yolo_photos(data)):
        return _with_digests(_read_yolo(data, photos))
    notes = Notes()
    listings = open_data(data, settings, notes, labelled=False)
    samples, (columns, paths) = samples_from(listings, settings, notes, labelled=False), listings[0]
    rows = samples.rows
    if samples.media == "videos":
        if not any(columns.has(name) for name in ("cx", "left", "frame")):
            return _with_digests(samples)
        rows = rows.assign(**_frame_boxes(columns, paths))
    boxed = rows.dropna(subset=BOX_COLUMNS)
    if boxed.empty:
        raise InputError(f"{data} has no boxes. Add the columns cx, cy, w and h, or give a YOLO folder.")
    left_out = [f"Left out {counted(len(rows) - len(boxed), 'row')} with no box."] * (len(rows) > len(boxed))
    return _with_digests(replace(samples, rows=boxed, notes=(*samples.notes, *left_out)))


def _with_digests(samples: Samples) -> Samples:
    files = inspect_files(replace(samples, rows=samples.rows.drop_duplicates("path").reset_index(drop=True)))
    rows = samples.rows.drop(columns="group").merge(files.rows[["path", "group", "digest"]], on="path")
    return replace(files, rows=rows)


def _own_groups(paths: list[Path], folder: Path) -> pd.DataFrame:
    names = [path.relative_to(folder).as_posix() for path in paths]
    return pd.DataFrame({"file": names, "path": [str(path.absolute()) for path in paths], "group": names})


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


def _yolo_photos(folder: Path) -> list[Path]:
    """The photos in `images/` or `<split>/images/`, where that has a `labels/` beside it."""
    roots = [root for root in sorted([folder / "images", *folder.glob("*/images")]) if root.is_dir()]
    return [path for root in roots if root.with_name("labels").is_dir() for path in find_media(root, PHOTO_SUFFIXES)]


def _read_yolo(folder: Path, photos: list[Path]) -> Samples:
    files, boxes, kinds, empty = _own_groups(photos, folder), [], set(), []
    for file in files["file"]:
        parts = list(Path(file).with_suffix(".txt").parts)
        parts[parts.index("images")] = "labels"
        lines = _read_label_file(folder.joinpath(*parts))
        kinds |= {line[0] for line in lines}
        empty += [file] * (not lines)
        boxes += [(file, *line[1:]) for line in lines] or [(file, 0.0, 0.0, 0.0, 0.0)]
    if not kinds:
        raise InputError(f"{folder} has no boxes: no photo has a label file of its name with a line in it.")
    notes = [f"No box in {counted(len(empty), 'photo')}, taken to show no animal: {some(empty)}."] * bool(empty)
    notes += [f"The labels' {len(kinds)} classes are detected as one."] * (len(kinds) > 1)
    rows = files.merge(pd.DataFrame(boxes, columns=["file", *BOX_COLUMNS]), on="file")
    return Samples("photos", rows, {}, ("no specimen ids",), tuple(notes))


def _read_label_file(path: Path) -> list[list[float]]:
    lines = []
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            kind, cx, cy, w, h = map(float, line.split())
        except ValueError as error:
            raise InputError(f"{path}, line {number}: expected five numbers: class, cx, cy, w, h.") from error
        if not (0 <= cx <= 1 and 0 <= cy <= 1 and 0 < w <= 1.01 and 0 < h <= 1.01):
            raise InputError(f"{path}, line {number}: the box must have a size, and be in fractions of the photo.")
        lines.append([kind, cx, cy, w, h])
    return lines
