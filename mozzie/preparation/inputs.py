"""A data set's samples as network inputs: an item for each photo or box, or for each sampled frame."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.config.data import BOX_COLUMNS
from mozzie.files import digest
from mozzie.parallel import in_threads
from mozzie.preparation.cropping import Box
from mozzie.preparation.stack import Items, Piece, Stack, cached_stack
from mozzie.terminal import progress

NO_FRAME = -1


@dataclass(frozen=True)
class Inputs:
    """A file that gives the network nothing to look at has a row, with a status that says why, but no item."""

    rows: pd.DataFrame
    classes: dict[str, list[str]]
    items: Items
    notes: list[dict[str, Any]]  # per row: its `status`, and the `frames` that its items show
    keys: list[str]  # per row: a name for its items' content
    level: str  # what one item is: image, frame, video, or pipeline for a crop by the detector

    @cached_property
    def row_of_item(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(len(self.rows)), [len(note["frames"]) for note in self.notes])

    @cached_property
    def frames(self) -> NDArray[np.int64]:
        return np.array([frame for note in self.notes for frame in note["frames"]], np.int64)

    @cached_property
    def statuses(self) -> NDArray[np.str_]:
        return np.array([note["status"] for note in self.notes])

    def labels(self) -> NDArray[np.int64]:
        """[rows, tasks] of class numbers, with -1 for not labelled."""
        columns = [pd.Index(names).get_indexer(pd.Index(self.rows[task])) for task, names in self.classes.items()]
        return np.stack(columns, axis=1).astype(np.int64)

    def first_tasks(self, count: int | None) -> Inputs:
        return replace(self, classes=dict(list(self.classes.items())[:count]))

    def sequences(self, length: int) -> NDArray[np.intp]:
        """Item numbers [sequences, length]: each file's items in order, its last sequence padded with -1."""
        rows = self.row_of_item
        position = np.arange(len(rows)) - np.searchsorted(rows, rows)
        sequence = np.cumsum(position % length == 0) - 1
        sequences = np.full((sequence.max(initial=-1) + 1, length), -1)
        sequences[sequence, position % length] = np.arange(len(rows))
        return sequences


def table_boxes(rows: pd.DataFrame) -> list[Box | None]:
    return [None if math.isnan(cx) else (cx, cy, w, h) for cx, cy, w, h in rows[BOX_COLUMNS].to_numpy().tolist()]


def row_keys(rows: pd.DataFrame, recipe: object, details: Sequence[object] | None = None) -> list[str]:
    """Names what `recipe` makes of each file's content, with each row's own detail, such as its box."""
    return [digest(recipe, *each) for each in zip(rows["digest"], details or [None] * len(rows), strict=True)]


def stack_files(
    rows: pd.DataFrame, activity: str, recipe: object, keys: Sequence[str], piece: Callable[[Path, int], Piece]
) -> Stack:
    """A cached piece for each row, made from its path and position."""
    paths = rows["path"].tolist()

    def make(positions: list[int]) -> Iterator[Piece]:
        made = in_threads(lambda position: piece(Path(paths[position]), position), positions)
        return progress(made, activity, len(positions))

    return cached_stack("inputs", [activity, recipe], keys, make)
