"""Photos: each is cropped to its box, or to what the detector finds."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.audit.copies import inspect_files
from mozzie.config.data import DataSettings
from mozzie.config.detection import DetectorSettings
from mozzie.config.settings import Settings
from mozzie.datamodules.splits import Roles
from mozzie.experiments.datasets.labelled_set import LabelledSet
from mozzie.experiments.detectors.training import fit_detector
from mozzie.experiments.detectors.unboxed import Finding, learn_finder
from mozzie.preparation.inputs import Inputs
from mozzie.preparation.photo_inputs import photo_backgrounds, prepare_photos
from mozzie.serving.seen import overlap
from mozzie.tables.samples import Samples, read_samples
from mozzie.terminal import say


class PhotoSet(LabelledSet):
    def training_inputs(self, settings: Settings, student: Settings, roles: Roles) -> tuple[Inputs, Roles]:
        if not (student.teacher and student.unlabelled):
            return self.inputs(settings).first_tasks(student.max_tasks), roles
        samples = _with_unlabelled(self, student.unlabelled)
        with self.stopwatch.stage("inputs"):
            inputs = self._crops(samples, settings).first_tasks(student.max_tasks)
        return inputs, np.append(roles, ["train"] * (len(samples.rows) - len(roles))).astype(roles.dtype)

    def pipeline_inputs(self, settings: Settings) -> Inputs | None:
        # With several insects in a photo, no single crop could be its answer.
        if not (settings.score_pipeline and settings.crop and self.rows["cx"].notna().any()):
            return None
        rows = self.rows[self.folds[0] == "test"].drop_duplicates("path", keep=False)
        if rows.empty:
            return None
        tested = replace(self.samples, rows=rows.reset_index(drop=True))
        with self.stopwatch.stage("inputs"):
            inputs = prepare_photos(tested, self._size(settings), self._load_detector(settings), use_boxes=False)
        return inputs.first_tasks(settings.max_tasks)

    def notes(self, settings: Settings) -> list[str]:
        bare = int(self.rows["cx"].isna().sum())
        if not settings.crop or not bare:
            return []
        if bare == len(self.rows) and not settings.detector.weights:
            folder, reason = _finder(self, settings.detector)
            if folder:
                return [f"The data has no boxes, so {reason}. samples.png shows what it finds."]
            return [f"The data has no boxes, and {reason}, so whole photos are used."]
        return [f"{bare:,} photos have no box, so the detector crops them. Where it finds none, that is an error."]

    def backgrounds(self) -> tuple[NDArray[np.float32], str]:
        return photo_backgrounds(self.rows), "image"

    def _crops(self, samples: Samples, settings: Settings) -> Inputs:
        """Any photos, cropped as this set's are."""
        crop = settings.crop and settings.network != "yolo"
        detector = self._load_detector(settings) if crop and samples.rows["cx"].isna().any() else None
        return prepare_photos(samples, self._size(settings), detector, use_boxes=crop)

    def _uses_detector(self, settings: Settings) -> bool:
        return settings.crop

    def _train_detector(self, settings: Settings) -> Path | None:
        if self.rows["cx"].isna().all():
            return _finder(self, settings.detector).folder
        # On the first fold, whose test groups then score the whole pipeline.
        train, val = (self.rows[self.folds[0] == role] for role in ("train", "val"))
        return fit_detector(train, val, settings.detector, settings.seed, pretrained=self._settings.pretrained)

    def _prepare(self, settings: Settings) -> Inputs:
        return self._crops(self.samples, settings)


@cache
def _finder(dataset: PhotoSet, settings: DetectorSettings) -> Finding:
    """It sees no labels, so one serves every fold and variant."""
    with dataset.stopwatch.stage("detector"):
        return learn_finder(dataset.rows, settings, dataset._settings.pretrained)


@cache
def _with_unlabelled(dataset: PhotoSet, path: str) -> Samples:
    """Photos of the data set's own specimens are left out, since any of those may be tested on."""
    extra = inspect_files(read_samples(Path(path), DataSettings(), labelled=False))
    known = np.logical_or(*overlap(dataset.samples, extra))
    say(f"{(~known).sum():,} unlabelled photos join the training. {known.sum():,} more show what the data has already.")
    rows = extra.rows[~known].assign(**dict.fromkeys(dataset.samples.classes, ""))
    rows["group"] = rows["unit"] = "unlabelled " + rows["digest"]
    return replace(
        dataset.samples, rows=pd.concat([dataset.rows, rows.filter(dataset.rows.columns)], ignore_index=True)
    )
