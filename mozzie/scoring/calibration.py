"""The temperature, which makes probabilities honest. It is fitted on validation data only."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from mozzie.scoring.outcomes import UNSEEN_SITE, Classes
from mozzie.scoring.probabilities import is_packed, probabilities_of, probability_columns

_LOG_TEMPERATURE_LIMIT = 4.0


def fit_temperature(logits: ArrayLike, labels: ArrayLike) -> float:
    """The divisor of (row, class) logits that makes their probabilities honest. Negative labels are skipped."""
    truth = np.asarray(labels, dtype=int)
    scores, truth = np.asarray(logits, dtype=float)[truth >= 0], truth[truth >= 0]
    if len(truth) == 0 or scores.shape[1] < 2:
        return 1.0
    rows = np.arange(len(truth))
    is_true = np.arange(scores.shape[1]) == truth[:, None]
    rival = np.where(is_true, -np.inf, scores).argmax(axis=1)
    # Platt's correction: without this doubt, a set with no mistakes would drive the temperature to zero.
    doubt = 1 / (len(truth) + 2)

    def loss(log_temperature: float) -> float:
        log_p = log_softmax(scores / np.exp(log_temperature), axis=1)
        likelihood = (1 - doubt) * log_p[rows, truth].sum() + doubt * log_p[rows, rival].sum()
        return float(log_temperature**2 / 2 - likelihood)  # the prior keeps a handful of rows from moving it far

    best = minimize_scalar(loss, bounds=(-_LOG_TEMPERATURE_LIMIT, _LOG_TEMPERATURE_LIMIT), method="bounded")
    return float(np.exp(best.x))


def pool_temperatures(predictions: pd.DataFrame, classes: Classes) -> tuple[pd.DataFrame, dict[str, float]]:
    """One variant's predictions at each task's geometric mean of the folds' temperatures, and those means.

    A fold's own rests on a few dozen rows. Its noise would make one cut-off strict in some folds and lax in others.
    """
    table, pooled = predictions.reset_index(drop=True), {}
    if "temperature" not in table or table["temperature"].isna().any():  # Fits of format 1 did not record it.
        return table, {}
    for task, rows in table[table["level"] != UNSEEN_SITE].dropna(subset="confidence").groupby("task"):
        names = classes[str(task)]
        pooled[str(task)] = mean = float(np.exp(np.log(rows.groupby("fold")["temperature"].first()).mean()))
        odds = probabilities_of(rows, names) ** (rows[["temperature"]].to_numpy(float) / mean)
        chances = odds / odds.sum(axis=1, keepdims=True)
        columns = probability_columns(names, chances, packed=bool(is_packed(rows).any()))
        for name, column in (columns | {"confidence": chances.max(axis=1), "temperature": mean}).items():
            table.loc[rows.index, name] = column
    return table, pooled
