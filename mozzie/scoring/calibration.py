"""Temperature and cut-off. Fit both on validation data only."""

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


def fit_cutoff(confidence: ArrayLike, correct: ArrayLike, max_omitted: float = 0.1) -> float:
    """The lowest cut-off that gives the best accuracy on the rows kept, omitting at most `max_omitted` of them."""
    cutoffs, omitted, accuracy = cutoff_curve(confidence, correct)
    allowed = omitted <= max_omitted
    return float(cutoffs[allowed][accuracy[allowed].argmax()]) if allowed.any() else 0.0


def cutoff_curve(confidence: ArrayLike, correct: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cut-off that makes a difference, from 0 up, with the share that it omits and the accuracy of the rest."""
    levels, level, counts = np.unique(np.asarray(confidence, dtype=float), return_inverse=True, return_counts=True)
    hits = np.bincount(level, weights=np.asarray(correct, dtype=float))
    kept, kept_hits = counts[::-1].cumsum()[::-1], hits[::-1].cumsum()[::-1]
    cutoffs = np.r_[0.0, (levels[:-1] + levels[1:]) / 2][: len(levels)]
    return cutoffs, (counts.sum() - kept) / counts.sum(), kept_hits / kept
