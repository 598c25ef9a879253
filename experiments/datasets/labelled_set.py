"""What a set of photos and a set of videos share: samples, folds, a detector and inputs."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.config.settings import Settings
from mozzie.datamodules.splits import Roles, folds_from_table, make_folds, make_holdout, make_site_folds
from mozzie.detection.detector import Detector
from mozzie.errors import InputError
from mozzie.experiments.detectors.training import given_detector
from mozzie.experiments.stopwatch import Stopwatch
from mozzie.files import digest
from mozzie.preparation.inputs import Inputs
from mozzie.tables.samples import Samples
from mozzie.tables.splits_file import read_splits

SEARCHED_LENGTH = 12  # of a file's digest, as `searched` lists it


class LabelledSet(ABC):
    def __init__(self, samples: Samples, settings: Settings, stopwatch: Stopwatch) -> None:
        self.samples, self.rows, self.stopwatch = samples, samples.rows, stopwatch
        self._settings = settings
        self._prepared: dict[str, Inputs] = {}
        self._detectors: dict[str, Path | None] = {}
        self._site_folds: dict[int, list[Roles]] = {}

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a fold can depend on: the files' contents, their labels, boxes and groups."""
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
        folds = folds_from_table(
            self.rows, read_splits(Path(settings.splits_from), self.rows["file"]), settings.splits_from
        )
        if any((self.searched & (roles == "test")).any() for roles in folds):
            raise InputError(f"{settings.splits_from} tests on files that the search for these settings saw.")
        return folds

    def site_folds(self, most: int) -> list[Roles]:
        """Each tests on sites that it has not seen. There are none without two sites."""
        if "site" not in self.rows:
            return []
        if most not in self._site_folds:
            split = most, self._settings.validation_share, self._settings.seed, self.searched
            self._site_folds[most] = make_site_folds(self.rows["group"], self.strata, self.rows["site"], *split)
        return self._site_folds[most]

    def holdout(self) -> Roles:
        return make_holdout(self.rows["group"], self.strata, self._settings.validation_share, self._settings.seed)

    def detector(self, settings: Settings) -> Path | None:
        """The folder of the detector that goes with a model of these settings."""
        if not self._uses_detector(settings):
            return None
        # Even to find it in the cache takes a pass over all boxes, or all videos.
        key = digest(settings.model_dump(mode="json", include={"detector", "seed", "view"}))
        if key not in self._detectors:
            with self.stopwatch.stage("detector"):
                given = settings.detector.weights and given_detector(settings.detector, settings.media)
                self._detectors[key] = given or self._train_detector(settings)
        return self._detectors[key]

    def inputs(self, settings: Settings) -> Inputs:
        if (key := digest(settings.model_dump(mode="json"))) not in self._prepared:
            with self.stopwatch.stage("inputs"):
                self._prepared[key] = self._prepare(settings).first_tasks(settings.max_tasks)
        return self._prepared[key]

    def training_inputs(self, settings: Settings, student: Settings, roles: Roles) -> tuple[Inputs, Roles]:
        """The inputs of a fit or of its teacher, with any that the `student` learns from besides, and all roles."""
        return self.inputs(settings), roles

    def pipeline_inputs(self, settings: Settings) -> Inputs | None:
        """The first fold's test samples as the shipped pipeline sees them, where that differs from `inputs`."""
        return None

    def notes(self, settings: Settings) -> list[str]:
        return []

    def behaviour(self, settings: Settings) -> dict[str, Any]:
        """Fields of the report on how the animals move."""
        return {}

    def card_fields(self, settings: Settings) -> dict[str, Any]:
        """What a model's card must say for prediction to prepare inputs as training did."""
        return {}

    @abstractmethod
    def backgrounds(self) -> tuple[NDArray[np.float32], str]:
        """A description of each file's background, and the level of a prediction made from it."""

    @abstractmethod
    def _uses_detector(self, settings: Settings) -> bool: ...

    @abstractmethod
    def _train_detector(self, settings: Settings) -> Path | None: ...

    @abstractmethod
    def _prepare(self, settings: Settings) -> Inputs: ...

    def _load_detector(self, settings: Settings) -> Detector | None:
        folder = self.detector(settings)
        return Detector(folder, threads=1) if folder else None

    @staticmethod
    def _size(settings: Settings) -> int:
        from mozzie.lightning_modules.weights import input_size

        return input_size(settings)
