"""A study: one experiment on one data set, in one run folder."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mozzie import cache
from mozzie.config.data import DataSettings
from mozzie.config.experiment import Experiment
from mozzie.config.settings import Settings
from mozzie.config.training import SplitSettings
from mozzie.datamodules.splits import Roles
from mozzie.errors import InputError, StudyError
from mozzie.experiments.databases import sqlite_url
from mozzie.experiments.datasets import Data, data_paths, open_dataset
from mozzie.experiments.datasets.labelled_set import LabelledSet
from mozzie.experiments.job import number_site_folds, stored
from mozzie.experiments.library_log import LOG, library_log
from mozzie.experiments.stopwatch import Stopwatch
from mozzie.experiments.study.run_folder import OUTPUTS, RunFolder, open_run_folder
from mozzie.experiments.study.workers import Workers, make_workers
from mozzie.files import digest
from mozzie.outputs import replacing
from mozzie.tables.notes import counted
from mozzie.tables.reading import read_table
from mozzie.terminal import duration, say

if TYPE_CHECKING:
    from mozzie.experiments.mlflow_runs import Runs

SPLIT_KEYS = SplitSettings.model_fields.keys() - {"site_folds"}


@dataclass(frozen=True)
class Engines:
    """Where the work runs and is recorded. Results do not depend on it, and it is never stored."""

    workers: int | None = None
    ray: str | None = None
    storage: str | None = field(default=None, repr=False)


class Study:
    def __init__(self, experiment: Experiment, data: Data, engines: Engines, exits: ExitStack) -> None:
        self.experiment, self.data, self.stopwatch = experiment, data, Stopwatch()
        self.failures: dict[str, BaseException] = {}
        self.compared_detectors: tuple[str, ...] = ()
        self._engines, self._exits = engines, exits
        self._datasets: dict[str, LabelledSet] = {}
        self.dataset = self.dataset_of(experiment.base)
        self.folder: RunFolder
        self.outputs: set[str] = set()  # The files that it may write. One that is also its input stays as it is.

    def dataset_of(self, settings: Settings) -> LabelledSet:
        """A variant that changes how the data is read or split has a data set of its own."""
        used = settings.model_dump(include={*DataSettings.model_fields, *SPLIT_KEYS})
        key = digest(used | {"tasks": {name: task | {"weight": 1} for name, task in used["tasks"].items()}})
        if key not in self._datasets:
            self._datasets[key] = open_dataset(self.data, settings, self.stopwatch)
        return self._datasets[key]

    def keep_stored_groups(self) -> None:
        """A study from an earlier release stays on its own split, though more copies and series are found today."""
        with stored(self.folder.path / "splits.csv") as path:
            groups = read_table(path).drop_duplicates("file").set_index("file")["group"]
        rows, key = self.dataset.rows, next(iter(self._datasets))
        then = rows["file"].map(groups)
        if then.notna().all() and not then.equals(rows["group"]):
            lost = then.nunique() - rows["group"].nunique()
            note = (
                f"This study keeps its earlier split, which misses {lost:,} links between copies or shots of a series."
            )
            samples = replace(self.dataset.samples, rows=rows.assign(group=then), notes=(note,) * (lost > 0))
            self.dataset = self._datasets[key] = type(self.dataset)(samples, self.experiment.base, self.stopwatch)

    def folds_of(self, settings: Settings) -> dict[int, Roles]:
        return dict(enumerate(self.dataset_of(settings).folds[: settings.max_folds]))

    def fits_of(self, name: str) -> dict[int, Roles]:
        """A variant's folds, and then its fits without some sites."""
        settings = self.experiment.settings[name]
        most = 0 if name in self.folder.record["outdated"] else settings.site_folds
        by_site = self.dataset_of(settings).site_folds(most)
        return self.folds_of(settings) | number_site_folds(by_site)

    @property
    def size(self) -> str:
        rows = self.dataset.rows
        return f"{rows['path'].nunique():,} {self.dataset.samples.media} in {rows['group'].nunique():,} groups"

    @cached_property
    def marks(self) -> tuple[str, ...]:
        return self.dataset.samples.marks + (() if self.experiment.base.pretrained else ("random weights",))

    @cached_property
    def notes(self) -> list[str]:
        notes = [*self.dataset.samples.notes, *self.dataset.notes(self.experiment.base)]
        if searched := self.dataset.samples.count_files(self.dataset.searched):
            notes.append(f"A search chose these settings on {searched:,} of the files, so those are never tested on.")
        return notes

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)
            say(sentence)

    @cached_property
    def runs(self) -> Runs:
        tags = {"profile": self.experiment.profile, "run_folder": self.folder.path.name, "marks": ", ".join(self.marks)}
        with self.stopwatch.stage("logging"):
            # MLflow takes seconds to import, and a finished study has nothing to tell it.
            from mozzie.experiments.mlflow_runs import Runs

            runs = Runs(self.experiment.name, self.folder.record["id"], self.folder.path.name, tags)
        self._exits.push(lambda error, *_: runs.close(failed=bool(error)))
        return runs

    @cached_property
    def workers(self) -> Workers:
        workers = make_workers(self._engines.workers, self._engines.ray)
        self._exits.callback(workers.close)
        return workers

    @property
    def optuna_address(self) -> tuple[str, str]:
        """The storage's URL, and the name of the study there."""
        storage = self._engines.storage or sqlite_url(self.folder.path / "optuna.db")
        return storage, f"{self.experiment.name}-{self.folder.record['id'][:12]}"

    def raise_failures(self) -> None:
        if self.failures:
            lines = [f"{name} failed: {error}" for name, error in self.failures.items()]
            kind = InputError if all(isinstance(error, InputError) for error in self.failures.values()) else StudyError
            raise kind("\n".join(lines))


@contextmanager
def open_study(
    experiment: Experiment, data: Data, out: Path, engines: Engines, purpose: dict[str, Any] | None = None
) -> Iterator[Study]:
    with library_log() as log, cache.in_use(), ExitStack() as exits:
        study = Study(experiment, data, engines, exits)
        paths = data_paths(data)
        study.dataset.folds  # noqa: B018  Data that cannot be split leaves no folder behind.
        study.folder = folder = exits.enter_context(open_run_folder(out))
        if folder.record.get("outdated") and (folder.path / "splits.csv").exists():
            study.keep_stored_groups()
        data_key = digest(study.dataset.fingerprint, [roles.tolist() for roles in study.dataset.folds])
        folder.claim(purpose or {}, data_key, experiment.base)
        folder.update(sources=[os.path.relpath(path.resolve(), folder.path) for path in paths])
        read = _resolved([experiment.file, experiment.base.splits_from, *paths])
        study.outputs = {name for name in OUTPUTS if folder.path / name not in read}
        exits.enter_context(replacing((folder.path / name for name in sorted(study.outputs)), paths))
        log.write_to(folder.path / LOG)

        marks = f" ({', '.join(study.marks)})" if study.marks else ""
        say(f"{experiment.name}, profile {experiment.profile}: {study.size}{marks}.")
        for note in study.notes:
            say(note)
        yield study
        stages = ", ".join(f"{name} {duration(seconds)}" for name, seconds in study.stopwatch.seconds.items())
        logged = f" ({counted(log.count, 'warning')} of libraries in {LOG})" if log.count else ""
        say(f"Time: {stages}.\nFiles: {out}{logged}")
        study.raise_failures()


def _resolved(paths: Sequence[str | Path | None]) -> set[Path]:
    return {Path(path).resolve() for path in paths if path}
