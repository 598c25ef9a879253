"""From a variant's out-of-fold predictions to the rules that its model ships, and to an honest score of them."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.config.answers import AnswerSettings
from mozzie.scoring.calibration import pool_temperatures
from mozzie.scoring.cutoffs import Cutoffs, Ladder, Trial
from mozzie.scoring.guard import Guard, Likeness
from mozzie.scoring.outcomes import HEADLINE_LEVELS, UNSEEN_SITE, Classes, Outcomes, outcomes_of
from mozzie.scoring.rule import NEW_SITE, Rule, fit_rule, ladder_of

UNBOUNDED = "too few groups to bound the error"
_PARTS = 5
_LEVELS = dict.fromkeys(HEADLINE_LEVELS, "file") | {"specimen": "specimen", UNSEEN_SITE: NEW_SITE, "pipeline": ""}

type Mask = NDArray[np.bool_]


class Ruling(NamedTuple):
    rules: dict[str, Rule]  # by task
    guard: Guard
    temperatures: dict[str, float]  # by task

    @property
    def marks(self) -> list[str]:
        return [UNBOUNDED] * any(rule.max_error is not None and not rule.bounded for rule in self.rules.values())


class Evidence:
    """The `predictions` of one variant."""

    def __init__(self, predictions: pd.DataFrame, classes: Classes, settings: AnswerSettings) -> None:
        self._settings = settings
        self._predictions, self._temperatures = pool_temperatures(predictions, classes)
        self._ladders = {task: ladder_of(task, names, settings) for task, names in classes.items()}
        self._outcomes: dict[str, dict[str, Outcomes]] = {}
        for each in outcomes_of(self._predictions, classes, vote=settings.vote):
            if each.level in _LEVELS:
                self._outcomes.setdefault(each.task, {})[_LEVELS[each.level]] = each
        self._guard, self._scale = Guard(), 1.0
        for task, own in list(self._outcomes.items())[:1]:
            if len(scores := (scores := self._novelty(own["file"]))[np.isfinite(scores)]):
                self._scale = max(float(np.median(scores)), 1e-6)  # Fits of format 1 have scores of another scale.
                self._guard = Guard().limited(scores / self._scale, task, classes[task])

    @cached_property
    def ruling(self) -> Ruling:
        return Ruling({task: self._fit(task) for task in self._outcomes}, self._guard, self._temperatures)

    def with_answers(self) -> pd.DataFrame:
        """The predictions, with each labelled row's `answer` and the `cutoff` for its class.

        They come from rules that were fitted without the row's own group, or for an unseen site, without that site.
        """
        table = self._predictions.assign(answer="", cutoff=self._settings.cutoff or 0.0)
        for task, own in self._outcomes.items():
            ladder = self._ladders[task]
            for outcomes, held, cutoffs, likeness in self._held_out(task):
                trial = trial_of(outcomes, ladder).rows(held)
                withheld = ~self._answerable(outcomes, likeness)[held]
                answers = np.array([*ladder.names, ""])[np.where(withheld, -1, trial.answers(cutoffs))]
                least = np.array([cutoffs.get(name, np.inf) for name in ladder.classes])[trial.guesses]
                found = {"answer": answers, "cutoff": np.where(withheld, np.inf, least)}
                _spread(table, outcomes, pd.DataFrame(found, outcomes.rows.index[held]), own["file"].level == "video")
        return table

    def _held_out(self, task: str) -> Iterator[tuple[Outcomes, Mask, Cutoffs, Likeness]]:
        own, given = self._outcomes[task], dict.fromkeys(self._ladders[task].classes, self._settings.cutoff or 0.0)
        groups = np.random.default_rng(0).permutation(own["file"].rows["group"].unique())
        for part in (groups[start::_PARTS] for start in range(min(_PARTS, len(groups)))):
            cutoffs = self._fit(task, "group", part).cutoffs.get("alike", given)
            for each in (own[level] for level in ("file", "") if level in own):
                yield each, each.rows["group"].isin(part).to_numpy(), cutoffs, "alike"
        if away := own.get(NEW_SITE):
            for site in away.rows["site"].unique():
                cutoffs = self._fit(task, "site", np.array([site])).cutoffs.get("unlike", given)
                yield away, (away.rows["site"] == site).to_numpy(), cutoffs, "unlike"

    def _fit(self, task: str, column: str = "group", without: NDArray[np.object_] | None = None) -> Rule:
        own, ladder, trials = self._outcomes[task], self._ladders[task], {}
        for level, each in own.items():
            trials[level] = (
                trial_of(each, ladder),
                ~each.rows[column].isin([] if without is None else without).to_numpy(),
            )
        home, kept = trials["file"]
        answerable = self._answerable(own["file"], "alike")
        bounded = home.rows(answerable).can_bound(self._settings.max_error)
        guessed = {
            level: trial.rows(used & (own[level].reported >= 0)) for level, (trial, used) in trials.items() if level
        }
        return fit_rule(task, home.rows(kept & answerable), guessed, self._settings, bounded=bounded)

    def _answerable(self, outcomes: Outcomes, likeness: Likeness) -> Mask:
        return np.asarray((outcomes.reported >= 0) & ~(self._novelty(outcomes) > self._guard.limit_for(likeness)))

    def _novelty(self, outcomes: Outcomes) -> NDArray[np.float64]:
        """NaN where a model has no such score. A video's is the median of its frames'."""
        rows = self._predictions if outcomes.rows["frame"].notna().any() or outcomes.level == "video" else outcomes.rows
        scores = rows.reindex(columns=["unfamiliar"])["unfamiliar"].astype(float)
        medians = scores.groupby([rows["level"], rows["file"], rows["unit"]]).transform("median")
        return np.asarray(medians[outcomes.rows.index].to_numpy(float) / self._scale)


def trial_of(outcomes: Outcomes, ladder: Ladder) -> Trial:
    size = len(ladder.classes)
    labels, groups = np.where(outcomes.label < size, outcomes.label, -1), pd.factorize(outcomes.rows["group"])[0]
    return Trial(ladder, outcomes.probabilities[:, :size], outcomes.predicted, labels, groups)


def _spread(table: pd.DataFrame, outcomes: Outcomes, found: pd.DataFrame, to_frames: bool) -> None:
    """A video's answer goes to each of its frames."""
    if to_frames:
        first = table.loc[found.index]
        frames = table[(table["task"] == outcomes.task) & table["level"].isin(first["level"])]
        units = frames["unit"][frames["unit"].isin(first["unit"])]
        found = found.set_index(first["unit"]).groupby(level=0).first().loc[units].set_index(units.index)
    table.loc[found.index, list(found)] = found
