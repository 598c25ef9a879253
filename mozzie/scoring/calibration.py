"""The temperature. Fit it on validation data only."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

_LOG_TEMPERATURE_LIMIT = 4.0


def fit_temperature(logits: ArrayLike, labels: ArrayLike) -> float:
    """The divisor of (row, class) logits that makes their probabilities honest. Negative labels are skipped."""
    truth = np.asarray(labels, dtype=int)
    scores, truth = np.asarray(logits, dtype=float)[truth >= 0], truth[truth >= 0]
    if len(truth) == 0 or scores.shape[1] < 2:
        return 1.0
    rows = np.arange(len(truth))
    rival = np.where(np.arange(scores.shape[1]) == truth[:, None], -np.inf, scores).argmax(axis=1)
    # Platt's correction: without this doubt, a set with no mistakes would drive the temperature to zero.
    doubt = 1 / (len(truth) + 2)

    def loss(log_temperature: float) -> float:
        log_p = log_softmax(scores / np.exp(log_temperature), axis=1)
        likelihood = (1 - doubt) * log_p[rows, truth].sum() + doubt * log_p[rows, rival].sum()
        return float(log_temperature**2 / 2 - likelihood)  # the prior keeps a handful of rows from moving it far

    best = minimize_scalar(loss, bounds=(-_LOG_TEMPERATURE_LIMIT, _LOG_TEMPERATURE_LIMIT), method="bounded")
    return float(np.exp(best.x))
