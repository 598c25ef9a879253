"""A study: one experiment on one data set, in one run folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mozzie.config.data import DataSettings
from mozzie.config.experiment import Experiment
from mozzie.config.settings import Settings
from mozzie.datamodules.splits import Roles
from mozzie.errors import InputError, StudyError
from mozzie.experiments.quiet import quiet
from mozzie.experiments.sources import Source, Stopwatch, open_source
from mozzie.experiments.study.run_folder import RunFolder, open_run_folder
from mozzie.experiments.study.trial_store import TrialStore
from mozzie.experiments.study.workers import Workers, make_workers
from mozzie.files import digest
from mozzie.terminal import duration, say

if TYPE_CHECKING:
    from mozzie.experiments.mlflow_runs import Runs

SPLIT_KEYS = {"seed", "folds", "validation_share", "splits_from", "searched"}


@dataclass(frozen=True)
class Engines:
    """Where the work runs and is recorded. Results do not depend on it, and it is never stored."""

    workers: int | None = None
    ray: str | None = None
    storage: str | None = field(default=None, repr=False)


class Study:
    def __init__(self, experiment: Experiment, data: Path, engines: Engines, exits: ExitStack) -> None:
        self.experiment, self.data, self.stopwatch = experiment, data, Stopwatch()
        self.failures: dict[str, BaseException] = {}
        self.compared_detectors: tuple[str, ...] = ()
        self._engines, self._exits = engines, exits
        self._sources: dict[str, Source] = {}
        self.source = self.source_of(experiment.base)
        self.folder: RunFolder

    def source_of(self, settings: Settings) -> Source:
        """A variant that changes how the data is read or split has a source of its own."""
        used = settings.model_dump(include={*DataSettings.model_fields, *SPLIT_KEYS})
        key = digest(used | {"tasks": {name: task | {"weight": 1} for name, task in used["tasks"].items()}})
        if key not in self._sources:
            self._sources[key] = open_source(self.data, settings, self.stopwatch)
        return self._sources[key]

    def folds_of(self, settings: Settings) -> dict[int, Roles]:
        return dict(enumerate(self.source_of(settings).folds[: settings.max_folds]))

    @cached_property
    def marks(self) -> tuple[str, ...]:
        return self.source.samples.marks + (() if self.experiment.base.pretrained else ("random weights",))

    @cached_property
    def notes(self) -> list[str]:
        notes = [*self.source.samples.notes, *self.source.notes(self.experiment.base)]
        if searched := int(self.source.searched.sum()):
            notes.append(f"A search chose these settings on {searched:,} of the files, so those are never tested on.")
        return notes

    @cached_property
    def runs(self) -> Runs:
        tags = {"profile": self.experiment.profile, "run_folder": self.folder.path.name, "marks": ", ".join(self.marks)}
        with self.stopwatch.stage("logging"):
            # MLflow takes seconds to import, and a finished study has nothing to tell it.
            from mozzie.experiments.mlflow_runs import Runs

            return Runs(self.experiment.name, self.folder.record["id"], tags)

    @cached_property
    def workers(self) -> Workers:
        workers = make_workers(self._engines.workers, self._engines.ray)
        self._exits.callback(workers.close)
        return workers

    def trial_store(self, directions: list[str]) -> TrialStore:
        storage = self._engines.storage or f"sqlite:///{(self.folder.path / 'optuna.db').as_posix()}"
        with self.stopwatch.stage("logging"):
            return TrialStore(storage, f"{self.experiment.name}-{self.folder.record['id'][:12]}", directions)

    def raise_failures(self) -> None:
        if self.failures:
            lines = [f"{name} failed: {error}" for name, error in self.failures.items()]
            kind = InputError if all(isinstance(error, InputError) for error in self.failures.values()) else StudyError
            raise kind("\n".join(lines))


@contextmanager
def open_study(
    experiment: Experiment, data: Path, out: Path, engines: Engines, purpose: dict[str, Any] | None = None
) -> Iterator[Study]:
    with quiet(), ExitStack() as exits:
        study = Study(experiment, data, engines, exits)
        source = study.source
        data_key = digest(source.fingerprint, [roles.tolist() for roles in source.folds])
        study.folder = exits.enter_context(open_run_folder(out))
        study.folder.claim(purpose or {}, data_key, experiment.base)
        marks = f" ({', '.join(study.marks)})" if study.marks else ""
        size = f"{len(source.rows):,} {source.samples.media} in {source.rows['group'].nunique():,} groups"
        say(f"{experiment.name}, profile {experiment.profile}: {size}{marks}.")
        for note in study.notes:
            say(note)
        yield study
        stages = ", ".join(f"{name} {duration(seconds)}" for name, seconds in study.stopwatch.seconds.items())
        say(f"Time: {stages}.\nFiles: {out}")
        study.raise_failures()
