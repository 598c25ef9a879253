"""Which answer to give, and the cut-offs that keep the share of wrong answers under a limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from mozzie.scoring.taxa import Taxa

# The least probability at which each class, complex or genus is answered. One that is not listed never is.
type Cutoffs = dict[str, float]

CONFIDENCE = 0.9
_EXPECTED_MISTAKES = 5  # With fewer groups than would show so many at the limit, a bound allows next to no answers.
_CLASS_SLACK = 1.5  # times the limit, for the classes alone: easy genera must not hide wrong species
SIBLING_CAUTION = 3  # A class with a taxon to fall back on loses less by holding back, so it may risk less.
_SIBLING_TRIES = 3
_DOUBTS = (*np.linspace(0.5, 0.05, 46).tolist(), *np.geomspace(0.045, 1e-4, 36).tolist())  # laxest first


@dataclass(frozen=True)
class Ladder:
    """A task's possible answers: its classes, then its taxa, finest first."""

    classes: Sequence[str]
    taxa: Taxa

    @cached_property
    def names(self) -> list[str]:
        return [*self.classes, *self.taxa]

    @cached_property
    def holds(self) -> NDArray[np.bool_]:
        """[class, answer]"""
        return np.array(
            [[own == name or own in self.taxa.get(name, ()) for name in self.names] for own in self.classes]
        )

    @cached_property
    def siblings(self) -> list[str]:
        """The classes that share a taxon with another."""
        return [name for name in self.classes if any(name in own and len(own) > 1 for own in self.taxa.values())]

    def cutoffs(self, sibling_doubt: float | None, doubt: float) -> Cutoffs:
        """With no `sibling_doubt`, siblings are never named. No answer is ever given against the odds."""
        others = {name: 1 - min(doubt, _DOUBTS[0]) for name in self.names if name not in self.siblings}
        return others | (dict.fromkeys(self.siblings, 1 - sibling_doubt) if sibling_doubt else {})

    def odds(self, chances: NDArray[np.float64], guesses: NDArray[np.intp]) -> NDArray[np.float64]:
        """[row, answer]: the probability of each answer that holds the row's guess, and -1 for the others."""
        return np.where(self.holds[guesses], chances @ self.holds, -1)

    def is_class(self, answers: NDArray[np.intp]) -> NDArray[np.bool_]:
        return (answers >= 0) & (answers < len(self.classes))

    def climb(self, odds: NDArray[np.float64], cutoffs: Cutoffs) -> NDArray[np.intp]:
        """For each row, the finest answer that reaches its cut-off (VectorBrain, eq. 4); -1 for none."""
        reached = odds >= np.array([cutoffs.get(name, np.inf) for name in self.names])
        return np.where(reached.any(axis=1), reached.argmax(axis=1), -1)


@dataclass(frozen=True)
class Trial:
    """Labelled rows that a model did not learn from."""

    ladder: Ladder
    chances: NDArray[np.float64]  # [row, class]
    guesses: NDArray[np.intp]
    labels: NDArray[np.intp]  # -1 for a class that the model lacks
    groups: NDArray[np.intp]

    def rows(self, chosen: NDArray[np.bool_]) -> Trial:
        return Trial(self.ladder, self.chances[chosen], self.guesses[chosen], self.labels[chosen], self.groups[chosen])

    @cached_property
    def odds(self) -> NDArray[np.float64]:
        return self.ladder.odds(self.chances, self.guesses)

    def answers(self, cutoffs: Cutoffs) -> NDArray[np.intp]:
        return self.ladder.climb(self.odds, cutoffs)

    def wrong(self, answers: NDArray[np.intp]) -> NDArray[np.bool_]:
        return np.asarray((answers >= 0) & ((self.labels < 0) | ~self.ladder.holds[self.labels, answers]))

    def can_bound(self, limit: float) -> bool:
        return _effective_size(self.groups) >= _EXPECTED_MISTAKES / limit


def error_bound(wrong: NDArray[np.bool_], groups: NDArray[np.intp]) -> float:
    """Clopper and Pearson's upper bound, where a group's rows count as one trial, as if they always erred together."""
    from scipy.special import betaincinv

    size = _effective_size(groups)
    mistakes = float(wrong.mean()) * size
    return float(betaincinv(mistakes + 1, size - mistakes, CONFIDENCE)) if mistakes < size else 1.0


def fit_cutoffs(trial: Trial, limit: float, *, bounded: bool) -> Cutoffs:
    """The laxest cut-offs that meet the `limit`: the siblings' and all others together, and then the others alone."""
    ladder = trial.ladder

    def is_safe(tried: Cutoffs) -> bool:
        answers = trial.answers(tried)
        wrong, given, named = trial.wrong(answers), answers >= 0, ladder.is_class(answers)

        def rate(rows: NDArray[np.bool_]) -> float:
            return error_bound(wrong[rows], trial.groups[rows]) if bounded else float(wrong[rows].mean())

        return bool(given.any()) and rate(given) <= limit and (not named.any() or rate(named) <= _CLASS_SLACK * limit)

    def relaxed(sibling_doubt: float | None) -> Cutoffs:
        least = SIBLING_CAUTION * (sibling_doubt or 0)
        tried = (ladder.cutoffs(sibling_doubt, doubt) for doubt in _DOUBTS if doubt > least)
        return next(filter(is_safe, tried), ladder.cutoffs(sibling_doubt, least) if least else {})

    def worth(cutoffs: Cutoffs) -> int:
        answers = trial.answers(cutoffs)
        return int((answers >= 0).sum() + ladder.is_class(answers).sum())

    safe = (each for each in _DOUBTS if ladder.siblings and is_safe(ladder.cutoffs(each, SIBLING_CAUTION * each)))
    # The siblings' very laxest may use up mistakes that would buy many more answers of other kinds.
    return max(map(relaxed, islice(safe, _SIBLING_TRIES)), key=worth, default=None) or relaxed(None)


def _effective_size(groups: NDArray[np.intp]) -> float:
    """Kish's: the number of groups if they are of one size, and fewer if some are larger."""
    sizes = np.bincount(groups).astype(float)
    return float(sizes.sum() ** 2 / max((sizes**2).sum(), 1))
