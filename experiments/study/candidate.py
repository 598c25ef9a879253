"""One set of settings on its way through its fits: a variant, a trial of a search, or a final fit."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Literal

import pandas as pd
from optuna.trial import Trial, TrialState

from mozzie.config.experiment import flatten
from mozzie.config.settings import Settings
from mozzie.datamodules.splits import Roles
from mozzie.experiments.datasets.labelled_set import LabelledSet
from mozzie.experiments.job import FINAL, FoldResult, Job, ModelTarget, fold_name
from mozzie.experiments.library_log import LOG
from mozzie.experiments.study.study import Study
from mozzie.files import digest
from mozzie.scoring.outcomes import HEADLINE_LEVELS, UNSEEN_SITE
from mozzie.scoring.results import score
from mozzie.tables.writing import write_table
from mozzie.terminal import without_passwords

type Ending = Literal["complete", "pruned", "failed"]

# How the table is read can name people and places, and the long lists say nothing in a comparison.
_NOT_LOGGED = {"columns", "missing", "sheet", "encoding", "searched", "tasks", "teacher", "complexes"}


@dataclass
class Candidate:
    study: Study
    name: str
    settings: Settings
    dataset: LabelledSet
    folds: dict[int, Roles]
    trial: Trial | None = None
    featured: bool = False  # its first fold also scores the pipeline and draws the report's figures
    warm_start: Path | None = None
    model_target: ModelTarget | None = None
    waiting: list[int] = field(init=False)
    running: set[int] = field(init=False, default_factory=set)
    done: list[int] = field(init=False, default_factory=list)
    ending: Ending = field(init=False, default="complete")

    def __post_init__(self) -> None:
        self.waiting = list(self.folds)
        # MLflow's params cannot change, so a failed variant that was mended gets a new run.
        self.key = f"{self.name}/{digest(self._params())}" + ("/ship" if self.model_target else "")
        self._results = {fold: self.study.folder.result(self.name, fold) for fold in self.folds}

    def result(self, fold: int) -> FoldResult:
        return self._results[fold]

    def can_start_fold(self) -> bool:
        return bool(self.waiting)

    def should_stop(self) -> bool:
        """Asked after each fold."""
        return False

    def objectives(self) -> list[float]:
        return [fmean(self.result(fold).summary["validation_accuracy"] for fold in self.done if fold >= FINAL)]

    def bare_job(self, fold: int) -> Job:
        """The fit alone, which a time estimate can have before a photo study's detector is trained."""
        settings, out = self.settings, self.result(fold).folder
        inputs, roles = self.dataset.training_inputs(settings, settings, self.folds[fold])
        teacher = None
        if settings.teacher:
            taught = self.dataset.training_inputs(settings.teacher, settings, self.folds[fold])
            teacher = Job(self.name, fold, settings.teacher, *taught, out.with_name(f"{out.name}-teacher"))
        return Job(self.name, fold, settings, inputs, roles, out, self.warm_start, teacher)

    def job(self, fold: int, run_id: str) -> Job:
        featured, decisive = self.featured and fold == 0, self.settings.decisive()
        others = self.study.experiment.settings.values()
        return replace(
            self.bare_job(fold),
            may_teach=any(each.teacher and each.teacher.decisive() == decisive for each in others),
            pipeline=self.dataset.pipeline_inputs(self.settings) if featured else None,
            explain=featured and self.settings.explain,
            model_target=self.model_target,
            log=self.study.folder.path / LOG,
            mlflow_run=(self.study.runs.client.tracking_uri, run_id),
        )

    def title(self, fold: int) -> str:
        kind = "final fit" if fold == FINAL else f"fold {fold_name(fold)}"
        return f"{self.name} {kind}"

    def open(self) -> None:
        if not self.model_target:
            self.study.runs.start(self.key, self.name, self._params())

    def open_fold(self, fold: int) -> str:
        params, parent = self._params() | {"fold": fold_name(fold)}, [] if self.model_target else [self.key]
        return self.study.runs.start(f"{self.key}/{fold}", self.title(fold), params, *parent)

    def close_fold(self, fold: int, error: BaseException | None) -> None:
        key = f"{self.key}/{fold}"
        if error:
            self.study.runs.tag(key, "error", without_passwords(str(error)))
            self.study.runs.finish(key, status="FAILED")
        else:
            self.study.runs.finish(key, self._metrics([fold], self.scores([fold])))

    def close(self) -> None:
        """Optuna is told last: a trial that it holds finished has nothing left to log."""
        failed, runs = self.ending == "failed", self.study.runs
        if not self.model_target:
            metrics = {}
            if not failed:
                scores, table = self.scores(self.done), self.result(self.done[0]).folder.with_name("scores.csv")
                write_table(scores.assign(marks="; ".join(self.study.marks)), table)
                runs.attach(self.key, [table])
                metrics = self._metrics(self.done, scores) | {"objective": self.objectives()[0]}
            runs.tag(self.key, "state", self.ending)
            if self.ending == "pruned":
                runs.tag(self.key, "mlflow.runName", f"{self.name} (pruned)")
            runs.finish(self.key, metrics, "FAILED" if failed else "FINISHED")
        if self.trial and self.ending == "complete":
            self.trial.study.tell(self.trial, self.objectives())
        elif self.trial:
            self.trial.study.tell(self.trial, state=TrialState.FAIL if failed else TrialState.PRUNED)

    def scores(self, folds: list[int]) -> pd.DataFrame:
        predictions = pd.concat([self.result(fold).predictions for fold in sorted(folds)], ignore_index=True)
        return score(predictions, self.dataset.samples.classes, vote=self.settings.vote)

    def stage(self) -> str:
        """What the rows that it predicts are to the study."""
        return "holdout" if self.model_target else "test"

    def _params(self) -> dict[str, object]:
        params = flatten({key: value for key, value in self.settings.decisive().items() if key not in _NOT_LOGGED})
        params |= {
            f"tasks.{name}.weight": self.settings.tasks[name].weight
            for name in self.settings.tasks.keys() & self.dataset.samples.classes
        }
        given = {key: value for key, value in params.items() if value not in (None, [])}
        return {"variant": self.name, "data_fingerprint": self.dataset.fingerprint, **given}

    def _metrics(self, folds: list[int], scores: pd.DataFrame) -> dict[str, float]:
        summaries = [self.result(fold).summary for fold in folds]
        costs = {"fit_seconds": sum(each["seconds"] for each in summaries), "parameters": summaries[0]["parameters"]}
        return logged_scores(scores, self.stage()) | costs


def logged_scores(scores: pd.DataFrame, stage: str = "test") -> dict[str, float]:
    """Named alike in every run, so that they line up in MLflow. `accuracy` is the first task's, and the headline."""
    overall = scores[scores["metric"].isin(["accuracy", "macro_f1"])]
    rows = list(overall[["task", "level", "metric", "value"]].itertuples(index=False))
    first = {level: value for task, level, metric, value in rows if (task, metric) == (rows[0][0], "accuracy")}
    headline = next((first[level] for level in (*HEADLINE_LEVELS, UNSEEN_SITE) if level in first), math.nan)
    return {"accuracy": headline} | {f"{stage}_{task}_{level}_{metric}": value for task, level, metric, value in rows}
