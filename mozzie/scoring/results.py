"""Scores with 95 % intervals. An undefined score, such as the sensitivity of an absent class, has no row."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from mozzie.errors import InputError, did_you_mean
from mozzie.scoring import ALPHA
from mozzie.scoring.outcomes import Classes, Outcomes, Vote, outcomes_of
from mozzie.scoring.resampling import Estimate, imagined_group

COLUMNS = ["variant", "task", "level", "metric", "value", "low", "high"]
CALIBRATION_BINS = 15

type Score = tuple[str, float, float, float]  # metric, value, low, high


def score(predictions: pd.DataFrame, classes: Classes, *, vote: Vote = False) -> pd.DataFrame:
    """Every metric, pooled over the folds, for each variant, task and level."""
    return tabulate(outcomes_of(predictions, classes, vote=vote))


def score_by(predictions: pd.DataFrame, classes: Classes, column: str, *, vote: Vote = False) -> pd.DataFrame:
    """`score` for each value of `column`, which comes first; as `slice_<column>` if that name is taken."""
    if column not in predictions:
        raise InputError(f"There is no column '{column}' to slice by.{did_you_mean(column, predictions.columns)}")
    name = f"slice_{column}" if column in COLUMNS else column
    tables = [
        score(rows, classes, vote=vote).assign(**{name: value})
        for value, rows in predictions.groupby(column, dropna=False)
    ]
    return pd.concat(tables or [tabulate([])], ignore_index=True).reindex(columns=[name, *COLUMNS])


def scores_of(outcomes: Outcomes) -> list[Score]:
    scores = [*_shares(outcomes), *_averaged_f1(outcomes), *_roc_auc(outcomes), *_calibration_error(outcomes)]
    return [each for each in (*scores, *_by_class(outcomes)) if not np.isnan(each[1])]


def tabulate(outcomes: Iterable[Outcomes]) -> pd.DataFrame:
    rows = [(each.variant, each.task, each.level, *scores) for each in outcomes for scores in scores_of(each)]
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[-3:], float))


def _named(names: Iterable[str], estimate: Estimate) -> Iterator[Score]:
    low, high = estimate.interval()
    return zip(names, estimate.value.tolist(), low.tolist(), high.tolist(), strict=True)


def _shares(outcomes: Outcomes) -> Iterator[Score]:
    everything = np.ones(len(outcomes.label))
    shares = {
        "accuracy": (outcomes.correct, everything),
        "reported_accuracy": (outcomes.reported == outcomes.label, everything),
        "omitted": (~outcomes.kept, everything),
        "accuracy_kept": (outcomes.correct & outcomes.kept, outcomes.kept),
    }
    parts, wholes = zip(*shares.values(), strict=True)
    return _named(shares, outcomes.groups.ratio(np.column_stack(parts), np.column_stack(wholes)))


def _by_class(outcomes: Outcomes) -> Iterator[Score]:
    """VectorBrain, eq. 5 and 6, with F1 as 2 TP / (2 TP + FP + FN). Its recall is `sensitivity`."""
    actual, called = outcomes.one_hot(outcomes.label), outcomes.one_hot(outcomes.predicted)
    ratios = {
        "precision": (actual & called, called),
        "sensitivity": (actual & called, actual),
        "specificity": (~actual & ~called, ~actual),
        "f1": (2 * (actual & called), actual.astype(int) + called),
    }
    for metric, (part, whole) in ratios.items():
        estimate = outcomes.groups.ratio(part, whole)
        if metric != "specificity":
            estimate = _open_where_untested(estimate, actual)
        yield from _named([f"{metric}:{name}" for name in outcomes.classes], estimate)


def _open_where_untested(by_class: Estimate, actual: np.ndarray) -> Estimate:
    """A class that is only ever an answer scores 0, but with rows of its own it could score anything."""
    return Estimate(by_class.value, np.where(actual.any(axis=0), by_class.draws, imagined_group()[1][:, None]))


def _averaged_f1(outcomes: Outcomes) -> Iterator[Score]:
    """VectorBrain, eq. 7, over the classes that occur as a label or as an answer, as in scikit-learn."""
    actual, called = outcomes.one_hot(outcomes.label), outcomes.one_hot(outcomes.predicted)
    occurs = (actual | called).any(axis=0)
    actual, called = actual[:, occurs], called[:, occurs]
    f1 = outcomes.groups.ratio(2 * (actual & called), actual.astype(int) + called, averaged=True)
    support = outcomes.groups.total(actual)
    value = np.array([f1.value.mean(), np.average(f1.value, weights=support.sum(axis=0))])
    weighted = np.average(f1.draws, axis=1, weights=outcomes.groups.resample(support))
    macro = _open_where_untested(f1, actual).draws.mean(axis=1)
    return _named(["macro_f1", "weighted_f1"], Estimate(value, np.column_stack([macro, weighted])))


def _roc_auc(outcomes: Outcomes) -> Iterator[Score]:
    """The mean over classes of one against the rest. Draws reweigh each row's placement value, as DeLong does."""
    actual = outcomes.one_hot(outcomes.label)
    defined = actual.any(axis=0) & ~actual.all(axis=0)
    if not defined.any():
        return
    actual, probabilities = actual[:, defined], outcomes.probabilities[:, defined]
    # A row's rank among all, less its rank on its own side, counts the rows of the other side below it.
    below = rankdata(probabilities, axis=0)
    for column, positive in enumerate(actual.T):
        for side in (positive, ~positive):
            below[side, column] -= rankdata(probabilities[side, column])
    placement = np.where(actual, below / (~actual).sum(axis=0), 1 - below / actual.sum(axis=0))
    sides = np.hstack([actual, ~actual])
    areas = outcomes.groups.ratio(np.tile(placement, 2) * sides, sides, averaged=True)
    value = areas.value.mean(keepdims=True)
    yield from _named(["roc_auc"], Estimate(value, (2 * areas.draws.mean(axis=1, keepdims=True) - value).clip(0, 1)))


def _calibration_error(outcomes: Outcomes) -> Iterator[Score]:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    answered, groups = outcomes.predicted >= 0, outcomes.groups
    if not answered.any():
        return
    bins = (outcomes.confidence * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
    gap = (outcomes.correct - outcomes.confidence) * answered
    gaps = groups.total((bins[:, None] == np.arange(CALIBRATION_BINS)) * gap[:, None])
    sizes = groups.total(answered)
    seen = gaps.sum(axis=0) / sizes.sum()
    # Noise only ever adds to this score, so its percentiles would sit too high. Bound how far the bins move instead.
    weight, right = imagined_group()
    extra, mass = weight * ~right * (sizes**2).sum() / sizes.sum(), groups.resample(sizes)
    moved = (np.abs(groups.resample(gaps) - seen * mass[:, None]).sum(axis=1) + extra) / (mass + extra)
    value, radius = float(np.abs(seen).sum()), float(np.quantile(moved, 1 - ALPHA))
    yield "calibration_error", value, max(0.0, value - radius), min(1.0, value + radius)
