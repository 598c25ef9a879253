"""One set of settings on its way through its folds: a variant, a trial of a search, or a final fit."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Literal

import pandas as pd
from optuna.trial import Trial, TrialState

from mozzie.config.experiment import flatten
from mozzie.config.settings import Settings
from mozzie.datamodules.splits import Roles
from mozzie.experiments.job import FINAL, FoldResult, Job, Shipment
from mozzie.experiments.sources import Source
from mozzie.experiments.study.study import Study
from mozzie.files import digest
from mozzie.scoring.results import score
from mozzie.tables.writing import write_table
from mozzie.terminal import without_passwords

type Ending = Literal["complete", "pruned", "failed"]

# How the table is read can name people and places, and the long lists say nothing in a comparison.
_NOT_LOGGED = {"columns", "missing", "sheet", "searched", "tasks"}


@dataclass
class Candidate:
    study: Study
    name: str
    settings: Settings
    source: Source
    folds: dict[int, Roles]
    trial: Trial | None = None
    parent: str | None = None  # the key of the MLflow run that holds this one
    featured: bool = False  # its first fold also scores the pipeline and draws the report's figures
    warm_start: Path | None = None
    shipment: Shipment | None = None
    waiting: list[int] = field(init=False)
    running: set[int] = field(init=False, default_factory=set)
    done: list[int] = field(init=False, default_factory=list)
    ending: Ending = field(init=False, default="complete")

    def __post_init__(self) -> None:
        self.waiting = list(self.folds)
        self.key = run_key(self.name, self.settings) + ("/ship" if self.shipment else "")
        self._results = {fold: self.study.folder.result(self.name, fold) for fold in self.folds}

    def result(self, fold: int) -> FoldResult:
        return self._results[fold]

    def can_start_fold(self) -> bool:
        return bool(self.waiting)

    def should_stop(self) -> bool:
        """Asked after each fold."""
        return False

    def objectives(self) -> list[float]:
        return [fmean(self.result(fold).summary["validation_accuracy"] for fold in self.done)]

    def bare_job(self, fold: int) -> Job:
        """The fit alone, which a time estimate can have before a photo study's detector is trained."""
        inputs, out = self.source.inputs(self.settings), self.result(fold).folder
        return Job(self.name, fold, self.settings, inputs, self.folds[fold], out, self.warm_start)

    def job(self, fold: int, run_id: str) -> Job:
        featured = self.featured and fold == 0
        return replace(
            self.bare_job(fold),
            pipeline=self.source.pipeline_inputs(self.settings) if featured else None,
            explain=featured and self.settings.explain,
            shipment=self.shipment,
            tracking=(self.study.runs.client.tracking_uri, run_id),
        )

    def title(self, fold: int) -> str:
        return f"{self.name} final fit" if fold == FINAL else f"{self.name} fold {fold}"

    def open(self) -> None:
        if not self.shipment:
            self.study.runs.start(self.key, self.name, self._params(), self.parent)

    def open_fold(self, fold: int) -> str:
        params = self._params() | {"fold": "final" if fold == FINAL else fold}
        return self.study.runs.start(
            f"{self.key}/{fold}", self.title(fold), params, None if self.shipment else self.key
        )

    def close_fold(self, fold: int, error: BaseException | None) -> None:
        key = f"{self.key}/{fold}"
        if error:
            self.study.runs.tag(key, "error", without_passwords(str(error)))
            self.study.runs.finish(key, status="FAILED")
        else:
            self.study.runs.finish(key, self._metrics([fold], self.scores([fold])))

    def close(self) -> None:
        """Optuna is told last: a trial that it holds finished has nothing left to log."""
        failed = self.ending == "failed"
        if not self.shipment:
            metrics = {}
            if not failed:
                scores, table = self.scores(self.done), self.result(self.done[0]).folder.with_name("scores.csv")
                write_table(scores.assign(marks="; ".join(self.study.marks)), table)
                self.study.runs.attach(self.key, [table])
                metrics = self._metrics(self.done, scores)
            self.study.runs.tag(self.key, "state", self.ending)
            self.study.runs.finish(self.key, metrics, "FAILED" if failed else "FINISHED")
        if self.trial and self.ending == "complete":
            self.trial.study.tell(self.trial, self.objectives())
        elif self.trial:
            self.trial.study.tell(self.trial, state=TrialState.FAIL if failed else TrialState.PRUNED)

    def scores(self, folds: list[int]) -> pd.DataFrame:
        predictions = pd.concat([self.result(fold).predictions for fold in sorted(folds)], ignore_index=True)
        return score(predictions, self.source.samples.classes, vote=self.settings.vote)

    def stage(self) -> str:
        """What the rows that it predicts are to the study."""
        return "holdout" if self.shipment else "test"

    def _params(self) -> dict[str, object]:
        params = flatten({key: value for key, value in self.settings.decisive().items() if key not in _NOT_LOGGED})
        params |= {f"tasks.{name}.weight": task.weight for name, task in self.settings.tasks.items()}
        return {"variant": self.name, "data_fingerprint": self.source.fingerprint, **params}

    def _metrics(self, folds: list[int], scores: pd.DataFrame) -> dict[str, float]:
        """Named alike in every variant, so that they line up in MLflow's compare view."""
        overall = scores[scores["metric"].isin(["accuracy", "macro_f1", "roc_auc", "calibration_error"])]
        metrics = {
            f"{self.stage()}_{task}_{level}_{metric}": value
            for task, level, metric, value in overall[["task", "level", "metric", "value"]].itertuples(index=False)
        }
        summaries = [self.result(fold).summary for fold in folds]
        return metrics | {
            "validation_accuracy": fmean(summary["validation_accuracy"] for summary in summaries),
            "fit_seconds": sum(summary["seconds"] for summary in summaries),
            "parameters": summaries[0]["parameters"],
        }


def run_key(name: str, settings: Settings) -> str:
    """MLflow's params cannot change, so a failed variant that was mended gets a new run."""
    return f"{name}/{digest(settings.model_dump(mode='json', include=set(settings.decisive()), exclude_defaults=True))}"
