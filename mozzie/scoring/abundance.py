"""How many of each kind there truly are, from how many a model took for each.

A kind is a class of each task. All results are draws, along the first axis, whose spread is the uncertainty.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

DRAWS = 400
BLANK = -1  # in a kind: the task does not apply

type Floats = NDArray[np.float64]
type Counts = NDArray[np.int64]

_STEPS = 100
_CELLS_AT_ONCE = 2**22
_UNSEEN_MISTAKES = 1.0  # imagined for each class, so that no confusion is held to be impossible
_UNSEEN_INSECTS = 2.0  # imagined in each batch, so that no kind is held to be absent
_HUMILITY = 0.8  # Imagined labels narrow an interval as real ones do, which this takes back.
_PRIOR_LABELS = 2.0  # what the known confusions are worth, per guess, beside an expert's labels


def draw_confusions(counts: Floats, random: np.random.Generator) -> Floats:
    """[draw, true class, guess] of P(guess | class), from counts of them. A last row and column stand for BLANK."""
    size = len(counts)
    chances = np.ones((DRAWS, size + 1, size + 1))
    chances[:, :size, :size] = _dirichlet(np.tile(counts + _UNSEEN_MISTAKES / size, (DRAWS, 1, 1)), random)
    chances[:, BLANK, :size] = 1 / size
    return chances


def origins(
    confusions: Sequence[Floats],
    kinds: Counts,
    guesses: Counts,
    sizes: Counts,
    copies: Floats,
    random: np.random.Generator,
) -> Floats:
    """[draw, guess, kind]: of the `sizes` rows with each of the `guesses`, the share that is of each kind.

    The batch's own shares are found by expectation-maximisation, as they may be far from those in training. `copies`
    is how often a row with each guess is repeated: copies err together.
    """
    weights = random.gamma(sizes / copies, copies, size=(DRAWS, len(sizes)))
    parts = []
    for draws in np.array_split(np.arange(DRAWS), 1 + DRAWS * len(kinds) * len(guesses) // _CELLS_AT_ONCE):
        likelihood = np.ones((len(draws), len(guesses), len(kinds)))
        for task, chances in enumerate(confusions):
            likelihood *= chances[draws][:, kinds[None, :, task], guesses[:, None, task]]
        shares = np.ones((len(draws), 1, len(kinds)))
        imagined = random.gamma(_UNSEEN_INSECTS / len(kinds), size=shares.shape) + 1e-9
        for _ in range(_STEPS):
            shares = shares * ((weights[draws, None] / (shares @ likelihood.mT)) @ likelihood) + imagined
        parts.append(_normalised(shares * likelihood))
    evidence = (sizes - copies + 1e-3) / (copies - 1 + 1e-9)  # so that the allotment varies `copies` times as much
    return _dirichlet(np.concatenate(parts) * evidence[:, None], random)


def verified_origins(labels: Counts, expected: Floats, random: np.random.Generator) -> Floats:
    """As `origins`, from an expert's `labels`, [draw, guess, kind], on a random sample.

    This is prediction-powered inference with the guess as a stratum. It needs no confusion to carry over: the
    `expected` origins only stand in for a guess that the sample holds little of.
    """
    prior = _PRIOR_LABELS * (expected + 1 / expected.shape[1]) / 2
    return _dirichlet(_HUMILITY * (labels + prior), random)


def allot(sizes: Counts, origin: Floats, random: np.random.Generator) -> Counts:
    """[draw, kind]: the rows with each guess, handed out to the kinds that they may come from."""
    return np.asarray(random.multinomial(sizes, origin).sum(axis=1))


def _dirichlet(weights: NDArray[Any], random: np.random.Generator) -> Floats:
    """Drawn as logarithms, since a gamma variate of a tiny weight rounds to 0."""
    weights = weights + 1e-100
    logs = np.log(random.gamma(weights + 1)) - random.exponential(size=weights.shape) / weights
    return _normalised(np.exp(logs - logs.max(axis=-1, keepdims=True)) + 1e-12)


def _normalised(values: Floats) -> Floats:
    return np.asarray(values / values.sum(axis=-1, keepdims=True))
