"""Intervals and tests that treat the group, not the row, as the unit of evidence.

Intervals come from a Bayesian bootstrap: each draw gives every group an exponential weight. Each draw also holds one
imagined group, all right or all wrong on the toss of a coin. That keeps the interval honest with six groups or a
perfect score; when groups are single rows, it is the mid-p binomial interval.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mozzie.scoring import ALPHA

DRAWS = 2000
_FLIPS = 9999
_MAX_BLOCKS = 512  # more groups than this are pooled at random into blocks, which are just as independent


@dataclass(frozen=True)
class Estimate:
    """One score or several: `draws` has one more axis than `value`, in front."""

    value: np.ndarray
    draws: np.ndarray

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        tail = round(DRAWS * ALPHA / 2)
        ordered = np.sort(self.draws, axis=0)
        low, high = ordered[tail - 1], ordered[-tail]
        return np.minimum(low, self.value), np.maximum(high, self.value)


class Groups:
    """The group of each row."""

    def __init__(self, names: pd.Series | np.ndarray) -> None:
        codes, unique = pd.factorize(names, sort=True, use_na_sentinel=False)
        self.count = len(unique)
        self._members = _membership(codes, self.count)
        self._blocks = min(self.count, _MAX_BLOCKS)
        self._pooling = _membership(np.random.default_rng(0).permutation(self.count) % self._blocks, self._blocks)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum (row, ...) to (group, ...)."""
        return np.asarray(self._members @ values)

    def resample(self, totals: np.ndarray) -> np.ndarray:
        """Sum (group, ...) to (draw, ...). Every call weighs the groups alike, so results can be combined."""
        return np.asarray(_weights()[:, : self._blocks] @ (self._pooling @ totals))

    def ratio(self, part: np.ndarray, whole: np.ndarray, *, averaged: bool = False) -> Estimate:
        """sum(part) / sum(whole) for each column of (row, column); NaN where the whole is 0.

        For columns that are to be `averaged`, the imagined mistakes shrink as independent errors do in a mean. The
        imagined successes do not: few groups bias each F1 downwards, and a bias does not average out.
        """
        part, whole = self.total(part), self.total(whole)
        weight, right = imagined_group()
        with np.errstate(invalid="ignore"):
            extra = weight[:, None] * (whole**2).sum(axis=0) / whole.sum(axis=0)  # as large as the typical row's group
            if averaged:
                extra[~right] /= np.sqrt(whole.shape[1])
            draws = (self.resample(part) + extra * right[:, None]) / (self.resample(whole) + extra)
            return Estimate(part.sum(axis=0) / whole.sum(axis=0), draws)

    def sign_test(self, evidence: np.ndarray, *, two_sided: bool, centred: bool = False) -> float:
        """The p-value of sum(evidence), if each group's sum could as well have had the other sign.

        Evidence that was `centred` on its own means has lost a degree of freedom, and varies less than it should.
        """
        sums = self._pooling @ self.total(evidence)
        sums = sums[np.abs(sums) > 1e-9]
        exact = 2 ** len(sums) <= _FLIPS
        signs = 1 - 2 * (np.arange(2 ** len(sums))[:, None] >> np.arange(len(sums)) & 1) if exact else _signs()
        flipped, seen = signs[:, : len(sums)] @ sums, sums.sum()
        if centred:
            seen *= np.sqrt(1 - 1 / self.count)
        if two_sided:
            flipped, seen = np.abs(flipped), abs(seen)
        return float((flipped >= seen - 1e-9).mean())


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction for testing several things at once. NaN stands for a test that was not made."""
    order = np.argsort(p_values)
    tests = np.isfinite(p_values).sum()
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * (tests - np.arange(len(p_values))))
    return corrected.clip(max=1)


def _membership(codes: np.ndarray, count: int) -> csr_array:
    return csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), shape=(count, len(codes)))


@cache
def imagined_group() -> tuple[np.ndarray, np.ndarray]:
    """Its weight in each draw, and whether it is right. Evenly spaced quantiles add less noise than random ones."""
    quantiles = (np.random.default_rng(1).permutation(DRAWS // 2) + 0.5) / (DRAWS // 2)
    return np.repeat(-np.log(quantiles), 2), np.arange(DRAWS) % 2 == 0


@cache
def _weights() -> np.ndarray:
    return np.random.default_rng(2).exponential(size=(_MAX_BLOCKS, DRAWS)).T


@cache
def _signs() -> np.ndarray:
    signs = np.random.default_rng(3).choice([-1.0, 1.0], size=(_MAX_BLOCKS, _FLIPS)).T
    signs[0] = 1  # what was seen is one of the possibilities, so no p-value is 0
    return signs
