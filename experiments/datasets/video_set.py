"""Videos: each becomes masked frames, trails or movement statistics."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.config.settings import Settings
from mozzie.errors import InputError
from mozzie.experiments.datasets.labelled_set import LabelledSet
from mozzie.experiments.detectors.training import bootstrap_detector
from mozzie.preparation.inputs import NO_FRAME, Inputs, row_keys, stack_files
from mozzie.preparation.stack import Piece
from mozzie.tables.notes import counted
from mozzie.tracking.tracks import RECIPE
from mozzie.tracking.views import STATISTICS, background_picture, needs_detector, occupancy, video_inputs

_MOST_NAMED = 10


class VideoSet(LabelledSet):
    def behaviour(self, settings: Settings) -> dict[str, Any]:
        if not settings.view.shows_movement:
            return {}
        detector, view = self._load_detector(settings), settings.view.model_copy(update={"mask": "kinematics"})
        rows = self.rows.assign(label=self.strata)[(self.strata != "") & (self.inputs(settings).statuses == "ok")]
        paths = [Path(path) for path in rows["path"]]
        values = np.concatenate([video_inputs(path, view, 0, detector).inputs for path in paths])
        maps = np.stack([occupancy(path, view, detector) for path in paths])
        return {
            "kinematics": rows[["file", "group", "label"]].assign(**dict(zip(STATISTICS, values.T, strict=True))),
            "occupancy": {name: maps[rows["label"] == name].mean(axis=0) for name in rows["label"].unique()},
        }

    def notes(self, settings: Settings) -> list[str]:
        details = {
            file: note["detail"]
            for inputs in self._prepared.values()
            for file, note in zip(self.rows["file"], inputs.notes, strict=True)
            if note["status"] != "ok"
        }
        if not details:
            return []
        summary = f"Not trained on, and counted as errors where tested: {counted(len(details), 'video')}."
        return [summary, *(f"{file}: {detail}" for file, detail in list(details.items())[:_MOST_NAMED])]

    def card_fields(self, settings: Settings) -> dict[str, Any]:
        return {"view": settings.view}

    def backgrounds(self) -> tuple[NDArray[np.float32], str]:
        def describe(path: Path, _: int) -> Piece:
            thumbnail = cv2.resize(background_picture(path), (8, 6), interpolation=cv2.INTER_AREA)
            return thumbnail.reshape(1, -1).astype(np.float32), None

        stack = stack_files(self.rows, "Reading backgrounds", "videos", row_keys(self.rows, None), describe)
        return stack[range(len(self.rows))], "video"

    def _uses_detector(self, settings: Settings) -> bool:
        return needs_detector(settings.view)

    def _train_detector(self, settings: Settings) -> Path:
        # It sees no labels, so one detector serves every fold and seed.
        paths = [Path(path) for path in self.rows["path"]]
        return bootstrap_detector(paths, settings.detector, region=settings.view.region)

    def _prepare(self, settings: Settings) -> Inputs:
        size, view, detector = self._size(settings), settings.view, self._load_detector(settings)
        whole = view.mask == "kinematics"

        def piece(path: Path, _: int) -> Piece:
            inputs, frames, status, detail = video_inputs(path, view, size, detector)
            return inputs, {"status": status, "detail": detail, "frames": [NO_FRAME] * len(frames) if whole else frames}

        recipe = [RECIPE, size, view.model_dump(), detector and detector.digest]
        keys = row_keys(self.rows, recipe)
        stack = stack_files(self.rows, "Masking", recipe, keys, piece)
        if not any(stack.lengths):
            first = f"{self.rows['file'].iloc[0]}: {stack.notes[0]['detail']}"
            raise InputError(f"No video can be used. {first} `mozzie track` shows what was found.")
        return Inputs(self.rows, self.samples.classes, stack, stack.notes, keys, "video" if whole else "frame")
