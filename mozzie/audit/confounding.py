"""Finds the columns that give the label away."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_SHUFFLES = 999
_MOST_UNITS = 5000
_BANDS = 10


class Confound(NamedTuple):
    score: float  # Balanced accuracy of guessing a unit's class from the other units with its value.
    chance: float


def confound(values: pd.Series[str], labels: pd.Series[str], units: pd.Series[str]) -> Confound | None:
    """How well `values` predict `labels`, if that is half way from chance to perfect and no fluke (p <= 0.005).

    Each unit counts once and is left out of its own guess, so ids and file names give nothing away.
    """
    rows = pd.DataFrame({"value": values, "label": labels, "unit": units})[labels != ""].drop_duplicates("unit")
    rows = rows.sample(min(len(rows), _MOST_UNITS), random_state=0)
    numbers = pd.to_numeric(rows["value"].str.replace(",", "."), errors="coerce")
    measured = numbers.nunique() > max(_BANDS, len(rows) / 3)
    kinds = pd.qcut(numbers, _BANDS, duplicates="drop") if measured else rows["value"]
    codes = kinds.factorize(use_na_sentinel=False)[0]
    classes = rows["label"].factorize()[0]
    if len(set(classes.tolist())) < 2 or len(set(codes.tolist())) < 2:
        return None
    score, chance = _score(codes, classes), 1 / (classes.max() + 1)
    if score < (1 + chance) / 2:
        return None
    rng = np.random.default_rng(0)
    as_good = sum(_score(codes, rng.permutation(classes)) >= score for _ in range(_SHUFFLES))
    return Confound(score, float(chance)) if (as_good + 1) / (_SHUFFLES + 1) <= 0.005 else None


def _score(codes: NDArray[np.intp], classes: NDArray[np.intp]) -> float:
    sizes = np.bincount(classes)
    counts = np.bincount(codes * len(sizes) + classes, minlength=(codes.max() + 1) * len(sizes))
    votes = counts.reshape(-1, len(sizes))[codes]
    votes[np.arange(len(classes)), classes] -= 1
    shares = votes / sizes
    best = shares == shares.max(axis=1, keepdims=True)
    credit = best[np.arange(len(classes)), classes] / best.sum(axis=1)
    return float((np.bincount(classes, credit) / sizes).mean())
