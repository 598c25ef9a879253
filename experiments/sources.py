"""A data set as a study sees it: samples, folds, detector and inputs. Photos and videos differ only here."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.audit.copies import inspect_files
from mozzie.config.settings import Settings
from mozzie.datamodules.splits import Roles, folds_from_table, make_folds, make_holdout
from mozzie.detection.detector import Detector
from mozzie.errors import InputError
from mozzie.experiments.detectors.training import bootstrap_detector, fit_detector, given_detector
from mozzie.files import digest
from mozzie.preparation.backgrounds import photo_backgrounds, video_backgrounds
from mozzie.preparation.inputs import Inputs, prepare_photos, prepare_videos
from mozzie.tables.reading import read_table
from mozzie.tables.samples import Samples, read_samples
from mozzie.tracking.views import STATISTICS, needs_detector, occupancy, video_inputs

SEARCHED_LENGTH = 12  # of a file's digest, as `searched` lists it


class Stopwatch:
    """Seconds by stage."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """A stage inside another is counted once, for itself."""
        started, inner = time.perf_counter(), self.seconds.total()
        try:
            yield
        finally:
            self.seconds[name] += time.perf_counter() - started - (self.seconds.total() - inner)  # type: ignore[assignment]


class Source(ABC):
    def __init__(self, samples: Samples, settings: Settings, stopwatch: Stopwatch) -> None:
        self.samples, self.rows, self.stopwatch = samples, samples.rows, stopwatch
        self._settings = settings

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a fit can depend on: the files' contents, their labels, boxes and groups."""
        columns = ["file", "digest", "unit", "group", *self.samples.classes, "cx", "cy", "w", "h"]
        return digest(self.rows.filter(columns).to_csv(index=False))

    @cached_property
    def strata(self) -> pd.Series:
        """The first task's labels, with "not labelled" as a class of its own."""
        return self.rows[next(iter(self.samples.classes))]

    @cached_property
    def searched(self) -> NDArray[np.bool_]:
        return self.rows["digest"].str[:SEARCHED_LENGTH].isin(self._settings.searched).to_numpy()

    @cached_property
    def folds(self) -> list[Roles]:
        settings = self._settings
        if not settings.splits_from:
            groups = self.rows["group"]
            return make_folds(
                groups, self.strata, settings.folds, settings.validation_share, settings.seed, self.searched
            )
        folds = folds_from_table(self.rows, read_table(Path(settings.splits_from)), settings.splits_from)
        if any((self.searched & (roles == "test")).any() for roles in folds):
            raise InputError(f"{settings.splits_from} tests on files that the search for these settings saw.")
        return folds

    def holdout(self) -> Roles:
        return make_holdout(self.rows["group"], self.strata, self._settings.validation_share, self._settings.seed)

    def detector(self, settings: Settings) -> Path | None:
        """The folder of the detector that goes with a model of these settings."""
        if not self._uses_detector(settings):
            return None
        with self.stopwatch.stage("detector"):
            if settings.detector.weights:
                return given_detector(settings.detector, settings.media)
            return self._train_detector(settings)

    def inputs(self, settings: Settings) -> Inputs:
        with self.stopwatch.stage("inputs"):
            return self._prepare(settings).first_tasks(settings.max_tasks)

    def pipeline_inputs(self, settings: Settings) -> Inputs | None:
        """The first fold's test samples as the shipped pipeline sees them, where that differs from `inputs`."""
        return None

    def notes(self, settings: Settings) -> list[str]:
        return []

    def behaviour(self, settings: Settings) -> dict[str, Any]:
        """Fields of the report on how the animals move."""
        return {}

    @abstractmethod
    def backgrounds(self) -> tuple[NDArray[np.float32], str]:
        """A description of each file's background, and the level of a prediction made from it."""

    @abstractmethod
    def _uses_detector(self, settings: Settings) -> bool: ...

    @abstractmethod
    def _train_detector(self, settings: Settings) -> Path: ...

    @abstractmethod
    def _prepare(self, settings: Settings) -> Inputs: ...

    def _load_detector(self, settings: Settings) -> Detector | None:
        folder = self.detector(settings)
        return Detector(folder, threads=1) if folder else None


class PhotoSource(Source):
    def pipeline_inputs(self, settings: Settings) -> Inputs | None:
        if not (settings.score_pipeline and settings.crop and self.rows["cx"].notna().any()):
            return None
        tested = replace(self.samples, rows=self.rows[self.folds[0] == "test"].reset_index(drop=True))
        with self.stopwatch.stage("inputs"):
            inputs = prepare_photos(tested, _size(settings), self._load_detector(settings), use_boxes=False)
        return inputs.first_tasks(settings.max_tasks)

    def notes(self, settings: Settings) -> list[str]:
        bare = int(self.rows["cx"].isna().sum())
        if not settings.crop or not bare:
            return []
        if not self._uses_detector(settings):
            return ["The data has no boxes and no detector was given (detector.weights), so whole photos are used."]
        return [f"{bare:,} photos have no box, so the detector crops them. Where it finds none, that is an error."]

    def backgrounds(self) -> tuple[NDArray[np.float32], str]:
        return photo_backgrounds(self.samples), "image"

    def _uses_detector(self, settings: Settings) -> bool:
        return settings.crop and bool(settings.detector.weights or self.rows["cx"].notna().any())

    def _train_detector(self, settings: Settings) -> Path:
        # On the first fold, whose test groups then score the whole pipeline.
        train, val = (self.rows[self.folds[0] == role] for role in ("train", "val"))
        return fit_detector(train, val, settings.detector, settings.seed)

    def _prepare(self, settings: Settings) -> Inputs:
        crop = settings.crop and settings.network != "yolo"
        detector = self._load_detector(settings) if crop and self.rows["cx"].isna().any() else None
        return prepare_photos(self.samples, _size(settings), detector, use_boxes=crop)


class VideoSource(Source):
    def behaviour(self, settings: Settings) -> dict[str, Any]:
        if settings.view.mask not in ("trails", "kinematics"):
            return {}
        detector, view = self._load_detector(settings), settings.view.model_copy(update={"mask": "kinematics"})
        rows = self.rows.assign(label=self.strata)[self.strata != ""]
        paths = [Path(path) for path in rows["path"]]
        values = np.concatenate([video_inputs(path, view, 0, detector).inputs for path in paths])
        maps = np.stack([occupancy(path, view, detector) for path in paths])
        return {
            "kinematics": rows[["file", "group", "label"]].assign(**dict(zip(STATISTICS, values.T, strict=True))),
            "occupancy": {name: maps[rows["label"] == name].mean(axis=0) for name in rows["label"].unique()},
        }

    def backgrounds(self) -> tuple[NDArray[np.float32], str]:
        return video_backgrounds(self.samples), "video"

    def _uses_detector(self, settings: Settings) -> bool:
        return needs_detector(settings.view)

    def _train_detector(self, settings: Settings) -> Path:
        # It sees no labels, so one detector serves every fold and seed.
        return bootstrap_detector([Path(path) for path in self.rows["path"]], settings.detector)

    def _prepare(self, settings: Settings) -> Inputs:
        return prepare_videos(self.samples, _size(settings), settings.view, self._load_detector(settings))


def open_source(data: Path, settings: Settings, stopwatch: Stopwatch) -> Source:
    with stopwatch.stage("reading"):
        samples = inspect_files(read_samples(data, settings))
    usable = {task: names for task, names in samples.classes.items() if len(names) > 1}
    if not usable:
        raise InputError(f"{data} has one class only, so there is nothing to tell apart.")
    left_out = [f"The task {task} is left out: it has one class only." for task in samples.classes.keys() - usable]
    samples = replace(samples, classes=usable, notes=(*samples.notes, *left_out))
    return (PhotoSource if settings.media == "photos" else VideoSource)(samples, settings, stopwatch)


def _size(settings: Settings) -> int:
    from mozzie.lightning_modules.weights import input_size

    return input_size(settings)
