"""What a report is made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mozzie.scoring.comparisons import compare_outcomes
from mozzie.scoring.findings import Finding, findings_of, main_variant
from mozzie.scoring.outcomes import Classes, Outcomes, Vote, outcomes_of
from mozzie.scoring.results import COLUMNS, tabulate
from mozzie.scoring.rule import Rule


@dataclass(frozen=True)
class Gallery:
    title: str
    caption: str
    pictures: Sequence[tuple[str, np.ndarray]]  # a caption and an RGB array of bytes
    columns: int = 4


@dataclass(frozen=True)
class Report:
    title: str
    predictions: pd.DataFrame
    classes: Classes
    outcomes: Sequence[Outcomes]
    results: pd.DataFrame
    subject: str = ""  # which study and data it is about
    is_evaluation: bool = False  # of a finished model, on data that may be unlike its own
    marks: Sequence[str] = ()  # such as "simulated"; shown on every table
    notes: Sequence[str] = ()
    # variant, description, origin, parameters, megabytes, seconds
    variants: pd.DataFrame = field(default_factory=pd.DataFrame)
    reference: str = "full"
    # variant, fold, epoch, train_loss, val_loss, val_accuracy
    history: pd.DataFrame = field(default_factory=pd.DataFrame)
    slice_by: Sequence[str] = ()
    rules: Mapping[str, Rule] = field(default_factory=dict)  # by task, of the model that is shipped or evaluated
    embeddings: Mapping[str, tuple[np.ndarray, Sequence[str]]] = field(default_factory=dict)  # with labels, by task
    galleries: Sequence[Gallery] = ()
    picture_of: Callable[[str, str, int | None], np.ndarray] | None = None  # from a file, a unit and a frame
    # By title. One with "published" in its title holds other people's figures, and is not given this run's marks.
    extra_tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    kinematics: pd.DataFrame | None = None  # a row per video: file, group, label, then the statistics
    trials: pd.DataFrame | None = None  # of a search
    trial_plots: Gallery | None = None
    learning_curve: pd.DataFrame | None = None  # labels, accuracy
    occupancy: Mapping[str, np.ndarray] = field(default_factory=dict)  # by class

    @classmethod
    def of(cls, title: str, predictions: pd.DataFrame, classes: Classes, vote: Vote = False, **fields: Any) -> Self:
        found = outcomes_of(predictions, classes, vote=vote)
        # With one photo to a specimen, the level `specimen` would only repeat the level `image`.
        repeated = any(each.rows["unit"].duplicated().any() for each in found if each.level == "image")
        shown = [each for each in found if repeated or each.level != "specimen"]
        return cls(title, predictions, classes, shown, tabulate(found), **fields)

    @cached_property
    def main(self) -> str:
        """The variant shown in detail: the reference if it was run, else the first that is no control."""
        return main_variant(self.outcomes, self.reference)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return compare_outcomes(self.outcomes, self.main)

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_of(self.outcomes, self.comparisons, self.main)

    @property
    def tasks(self) -> list[str]:
        """Those that have any labelled prediction."""
        return [task for task in self.classes if any(each.task == task for each in self.outcomes)]

    def scores(self, variant: str, task: str, level: str) -> Mapping[str, tuple[float, float, float]]:
        """Value, low and high by metric; empty if the variant has no results there."""
        return self._scores.get((variant, task, level), {})

    @cached_property
    def _scores(self) -> dict[tuple[str, str, str], dict[str, tuple[float, float, float]]]:
        scores: dict[tuple[str, str, str], dict[str, tuple[float, float, float]]] = {}
        for variant, task, level, metric, value, low, high in self.results[COLUMNS].to_numpy():
            scores.setdefault((variant, task, level), {})[metric] = value, low, high
        return scores
