"""A task's rule for answering, fitted to the predictions that cross-validation made on rows it had not learnt."""

from collections.abc import Mapping, Sequence

import numpy as np

from mozzie.config.answers import AnswerSettings
from mozzie.config.base import Frozen
from mozzie.scoring.cutoffs import Cutoffs, Ladder, Trial, fit_cutoffs
from mozzie.scoring.guard import Likeness
from mozzie.scoring.taxa import Taxa, complexes_of, genera_of

NEW_SITE = "new site"

_SHIFTED_KEEPS = 1 / 3  # of the classes that would be named: unknown species are seldom among the surest
_UNLIKE_KEEPS = 0.95  # of the rows at home, by the probability of their genus
_LEAST_FOR_TAXA = 0.85  # in a batch that is not alike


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


def fit_rule(task: str, home: Trial, trials: Mapping[str, Trial], settings: AnswerSettings, *, bounded: bool) -> Rule:
    """`home` has the rows that could be answered; `trials` all rows per `file`, `specimen` and at a `new site`."""
    confusions = {level: _confusions(trial) for level, trial in trials.items() if len(trial.labels)}
    if settings.cutoff is not None:
        return Rule(confusions=confusions)
    limit = settings.max_error
    if not len(home.labels):
        return Rule(max_error=limit, cutoffs={"alike": {}, "shifted": {}, "unlike": {}}, confusions=confusions)
    alike = fit_cutoffs(home, limit, bounded=bounded)
    return Rule(
        max_error=limit,
        bounded=bounded,
        taxa=home.ladder.taxa,
        cutoffs={
            "alike": alike,
            "shifted": _shifted(home, alike),
            "unlike": _unlike(task, home, alike, trials.get(NEW_SITE), limit),
        },
        typical_confidence=float(np.median(home.chances.max(axis=1))),
        confusions=confusions,
    )


def _shifted(home: Trial, alike: Cutoffs) -> Cutoffs:
    named = home.chances.max(axis=1)[home.ladder.is_class(home.answers(alike))]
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
    stricter = {name: max(least, alike[name]) for name, least in cutoffs.items() if name in alike}
    usual = float(np.quantile(home.odds.max(axis=1), 1 - _UNLIKE_KEEPS))
    # A model that is nearly always sure at home would otherwise ask for a confidence that no other site gives.
    return _raised(stricter, ladder, min(usual, _LEAST_FOR_TAXA))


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
