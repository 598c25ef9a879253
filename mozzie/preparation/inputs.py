"""A data set's samples as network inputs: an item for each photo, or for each sampled frame."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.config.data import BOX_COLUMNS
from mozzie.config.view import ViewSettings
from mozzie.detection.detector import Detector
from mozzie.parallel import in_threads
from mozzie.preparation.cropping import Box, crop_photo
from mozzie.preparation.stack import Piece, Stack, cached_stack
from mozzie.tables.samples import Samples
from mozzie.terminal import progress
from mozzie.tracking.views import video_inputs

NO_FRAME = -1


@dataclass(frozen=True)
class Inputs:
    """A photo in which the detector found no single insect has a row, with that status, but no item."""

    rows: pd.DataFrame
    classes: dict[str, list[str]]
    stack: Stack
    level: str  # what one item is: image, frame, video, or pipeline for a crop by the detector

    @cached_property
    def row_of_item(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(len(self.rows)), self.stack.index["lengths"])

    @cached_property
    def frames(self) -> NDArray[np.int64]:
        return np.array([frame for note in self.stack.index["notes"] for frame in note["frames"]], np.int64)

    @cached_property
    def statuses(self) -> NDArray[np.str_]:
        return np.array([note["status"] for note in self.stack.index["notes"]])

    def labels(self) -> NDArray[np.int64]:
        """[rows, tasks] of class numbers, with -1 for not labelled."""
        columns = [pd.Index(names).get_indexer(pd.Index(self.rows[task])) for task, names in self.classes.items()]
        return np.stack(columns, axis=1).astype(np.int64)

    def first_tasks(self, count: int | None) -> Inputs:
        return replace(self, classes=dict(list(self.classes.items())[:count]))


def table_boxes(rows: pd.DataFrame) -> list[Box | None]:
    return [None if math.isnan(cx) else (cx, cy, w, h) for cx, cy, w, h in rows[BOX_COLUMNS].to_numpy().tolist()]


def prepare_photos(samples: Samples, size: int, detector: Detector | None, use_boxes: bool = True) -> Inputs:
    boxes = table_boxes(samples.rows) if use_boxes else [None] * len(samples.rows)

    def piece(path: Path, position: int) -> Piece:
        crop = crop_photo(path, size, boxes[position], detector)
        pictures = np.empty((0, size, size, 3), np.uint8) if crop.picture is None else crop.picture[None]
        return pictures, {"status": crop.status, "frames": [NO_FRAME] * len(pictures)}

    stack = stack_files(samples, "Cropping", [size, boxes, detector and detector.digest], piece)
    return Inputs(samples.rows, samples.classes, stack, "pipeline" if detector and not use_boxes else "image")


def prepare_videos(samples: Samples, size: int, view: ViewSettings, detector: Detector | None) -> Inputs:
    whole = view.mask == "kinematics"

    def piece(path: Path, _: int) -> Piece:
        inputs, frames = video_inputs(path, view, size, detector)
        return inputs, {"status": "ok", "frames": [NO_FRAME] if whole else [int(frame) for frame in frames]}

    stack = stack_files(samples, "Masking", [size, view.model_dump(), detector and detector.digest], piece)
    return Inputs(samples.rows, samples.classes, stack, "video" if whole else "frame")


def stack_files(samples: Samples, activity: str, key: list[Any], piece: Callable[[Path, int], Piece]) -> Stack:
    """A piece for each file, cached under the files' contents and `key`."""
    paths = samples.rows["path"].tolist()

    def pieces() -> Iterator[Piece]:
        made = in_threads(lambda position: piece(Path(paths[position]), position), range(len(paths)))
        return progress(made, activity, len(paths))

    return cached_stack("inputs", [activity, samples.rows["digest"].tolist(), key], pieces)
