"""Positions in a file, a row for each animal in each frame, so that memory stays flat."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Rows = NDArray[Any]

# x and y count from the middle of the top left pixel. At a leap, the step from the track's last row is not known.
ROW = np.dtype(
    [
        *((name, "<i4") for name in ("frame", "track", "arena")),
        ("time", "<f8"),
        *((name, "<f4") for name in ("x", "y", "darkness")),
        ("leap", "?"),
    ]
)
# One for each frame. A `scene` is an unbroken run of frames that are used, and -1 for those that are not.
MOMENT = np.dtype([("time", "<f8"), ("scene", "<i4"), ("pose", "<f4", (2, 3))])
CHUNK = 500_000  # rows


def points(rows: Rows) -> NDArray[np.float64]:
    return np.column_stack([rows["x"], rows["y"]]).astype(np.float64)


def read_rows(file: Path) -> Rows:
    return np.memmap(file, ROW, "r").view(np.ndarray) if file.stat().st_size else np.zeros(0, ROW)


def chunks(file: Path) -> Iterator[Rows]:
    """All rows in order, whole frames at a time."""
    held = np.zeros(0, ROW)
    with file.open("rb") as source:
        while len(fresh := np.fromfile(source, ROW, CHUNK)):
            rows = np.concatenate([held, fresh])
            whole, held = np.split(rows, [np.searchsorted(rows["frame"], rows["frame"][-1])])
            if len(whole):
                yield whole
    if len(held):
        yield held


def by_frame(file: Path, frames: int) -> Iterator[Rows]:
    """The rows of each frame in turn, for the frames without animals too."""
    number = 0
    for rows in chunks(file):
        ends = np.searchsorted(rows["frame"], np.arange(number, rows["frame"][-1] + 2)).tolist()
        yield from (rows[start:end] for start, end in pairwise(ends))
        number += len(ends) - 1
    yield from (np.zeros(0, ROW) for _ in range(number, frames))


def frame_pairs(file: Path, gap: int, count: int) -> Iterator[tuple[Rows, Rows]]:
    """The rows of up to `count` frames from all over the video, each with those of `gap` frames later."""
    rows = read_rows(file)
    frames = rows["frame"]
    # At no regular interval: one could fall in step with a flicker or a repeated jolt.
    for first in np.unique((np.arange(count) * 0.618034 % 1 * frames[-1:].sum()).astype(int)).tolist():
        before, after = (rows[bisect_left(frames, at) : bisect_left(frames, at + 1)] for at in (first, first + gap))
        if len(before) and len(after):
            yield before, after
