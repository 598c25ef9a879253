"""A task's rule for answering, fitted to the predictions that cross-validation made on rows it had not learnt."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.config.answers import AnswerSettings
from mozzie.config.base import Frozen
from mozzie.scoring.cutoffs import Cutoffs, Ladder, Trial, fit_cutoffs
from mozzie.scoring.guard import Likeness
from mozzie.scoring.outcomes import Outcomes
from mozzie.scoring.taxa import Taxa, complexes_of, genera_of

NEW_SITE = "new site"

_SHIFTED_KEEPS = 1 / 3  # of the classes that would be named: unknown species are seldom among the surest
_UNLIKE_KEEPS = 0.95  # of the rows at home, by the probability of their genus
_LEAST_FOR_TAXA = 0.85  # in a batch that is not alike
_PARTS = 5


class Rule(Frozen):
    max_error: float | None = None  # None where a cut-off was given
    bounded: bool = False  # If not, too few groups were tested, and `max_error` is only the best estimate.
    taxa: Taxa = {}
    cutoffs: dict[Likeness, Cutoffs] = {}
    typical_confidence: float = 0.0
    # [true class, guess], in groups: per file, per specimen, and at a new site.
    confusions: dict[str, tuple[tuple[float, ...], ...]] = {}


def ladder_of(task: str, classes: Sequence[str], settings: AnswerSettings) -> Ladder:
    """A given cut-off is the paper's protocol, which knows classes only."""
    if settings.cutoff is not None:
        return Ladder(classes, {})
    taxa = complexes_of(classes, settings.complexes) | genera_of(task, classes)
    # What all classes share says nothing, and a class that is a whole genus is already as coarse as an answer gets.
    telling = {name: own for name, own in taxa.items() if len(own) < len(classes) and own != (name,)}
    named = {f"{name} sp." if name in classes else name: own for name, own in telling.items()}
    return Ladder(classes, dict(sorted(named.items(), key=lambda each: len(each[1]))))


def trial_of(outcomes: Outcomes, ladder: Ladder) -> Trial:
    """Of the rows that have a guess."""
    size = len(ladder.classes)
    labels, groups = np.where(outcomes.label < size, outcomes.label, -1), pd.factorize(outcomes.rows["group"])[0]
    trial = Trial(ladder, outcomes.probabilities[:, :size], outcomes.predicted, labels, groups)
    return trial.rows(outcomes.reported >= 0)


def novelty_scores(outcomes: Outcomes, predictions: pd.DataFrame) -> NDArray[np.float64]:
    """For each of the outcomes' rows, and NaN where a model has none. A video's is the median of its frames'."""
    if outcomes.level != "video":
        return outcomes.rows.reindex(columns=["unfamiliar"]).to_numpy(float, na_value=np.nan).ravel()
    frames = predictions.reindex(columns=["unit", "unfamiliar"]).astype({"unfamiliar": float})
    return outcomes.rows["unit"].map(frames.groupby("unit")["unfamiliar"].median()).to_numpy(float)


def fit_rule(task: str, trials: Mapping[str, Trial], familiar: NDArray[np.bool_], settings: AnswerSettings) -> Rule:
    """`trials` has the rows per `file`, of which the `familiar` are answered, and any per `specimen` and `new site`."""
    confusions = {level: _confusions(trial) for level, trial in trials.items() if len(trial.labels)}
    if settings.cutoff is not None or not familiar.any():
        return Rule(confusions=confusions)
    home, limit = trials["file"].rows(familiar), settings.max_error
    alike = fit_cutoffs(home, limit, bounded=home.can_bound(limit))
    return Rule(
        max_error=limit,
        bounded=home.can_bound(limit),
        taxa=home.ladder.taxa,
        cutoffs={
            "alike": alike,
            "shifted": _shifted(home, alike),
            "unlike": _unlike(task, home, alike, trials.get(NEW_SITE), limit),
        },
        typical_confidence=float(np.median(home.chances.max(axis=1))),
        confusions=confusions,
    )


def cross_fitted(trial: Trial, limit: float) -> NDArray[np.intp]:
    """Each row's answer by cut-offs that its own group had no part in choosing."""
    part = np.random.default_rng(0).permutation(trial.groups.max(initial=0) + 1)[trial.groups] % _PARTS
    answers = np.full(len(part), -1, np.intp)
    for held in (part == number for number in np.unique(part)):
        answers[held] = trial.rows(held).answers(fit_cutoffs(trial.rows(~held), limit, bounded=trial.can_bound(limit)))
    return answers


def _shifted(home: Trial, alike: Cutoffs) -> Cutoffs:
    answers = home.answers(alike)
    named = home.chances.max(axis=1)[(answers >= 0) & (answers < len(home.ladder.classes))]
    floor = float(np.quantile(named, 1 - _SHIFTED_KEEPS)) if len(named) else 0.0
    return _raised(alike, home.ladder, floor)


def _unlike(task: str, home: Trial, alike: Cutoffs, away: Trial | None, limit: float) -> Cutoffs:
    """At another site, a model tells two species of one genus apart little better than by chance, however sure it is.

    So unless sites that it never saw have shown better, it names only genera and classes that stand for one.
    """
    ladder = home.ladder
    genera = genera_of(task, ladder.classes)
    if away and len(away.labels):
        cutoffs = fit_cutoffs(away, limit, bounded=away.can_bound(limit))
    else:
        whole = list(genera.values()) if len(genera) > 1 else []
        cutoffs = {name: least for name, least in alike.items() if ladder.taxa.get(name, (name,)) in whole}
    coarsest = np.where(ladder.holds[home.guesses], home.chances @ ladder.holds, 0).max(axis=1)
    stricter = {name: max(least, alike[name]) for name, least in cutoffs.items() if name in alike}
    return _raised(stricter, ladder, float(np.quantile(coarsest, 1 - _UNLIKE_KEEPS)))


def _raised(cutoffs: Cutoffs, ladder: Ladder, for_classes: float) -> Cutoffs:
    return {
        name: max(least, _LEAST_FOR_TAXA if name in ladder.taxa else for_classes) for name, least in cutoffs.items()
    }


def _confusions(trial: Trial) -> tuple[tuple[float, ...], ...]:
    size, known = len(trial.ladder.classes), trial.rows(trial.labels >= 0)
    _, cell, rows = np.unique(known.groups * size + known.labels, return_inverse=True, return_counts=True)
    counts = np.zeros((size, size))
    np.add.at(counts, (known.labels, known.guesses), 1 / rows[cell])
    return tuple(map(tuple, counts.round(3).tolist()))
