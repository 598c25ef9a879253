"""Which samples make up each training batch."""

import math

import numpy as np
from numpy.typing import NDArray

from mozzie.config.settings import Settings

_FULL_SITE = 30  # A site with fewer samples counts for that much less.


def sample_weights(classes: NDArray[np.int64], rebalance: float = 1.0) -> NDArray[np.float64]:
    """1 / n_c for each *sample* (VectorBrain, eq. 3), so that every class is drawn equally often."""
    _, kinds, counts = np.unique(classes, return_inverse=True, return_counts=True)
    weights: NDArray[np.float64] = counts[kinds].astype(float) ** -rebalance
    return weights


def site_weights(classes: NDArray[np.int64], sites: NDArray[np.intp], rebalance: float) -> NDArray[np.float64]:
    """Classes are weighed within each site, and then every site counts the same, so that a new one's few photos do."""
    weights = sample_weights(classes * (sites.max() + 1) + sites, rebalance)
    shares = (np.bincount(sites) / _FULL_SITE).clip(max=1)
    return weights * shares[sites] / np.bincount(sites, weights)[sites]


def draw_epoch(
    classes: NDArray[np.int64],
    weights: NDArray[np.float64],
    settings: Settings,
    rng: np.random.Generator,
    replicas: int = 1,
) -> NDArray[np.intp]:
    """Positions in `classes`, [batches, batch size]. Batches are all full, and each device gets as many."""
    size = min(settings.batch_size, max(2, len(classes)))
    batches = math.ceil(len(classes) / size / replicas) * replicas
    total = batches * size
    if settings.sampling == "balanced":
        members = [np.flatnonzero(classes == kind) for kind in rng.permutation(np.unique(classes))]
        turns = [np.resize(rng.permutation(group), math.ceil(total / len(members))) for group in members]
        return np.stack(turns, axis=1).ravel()[:total].reshape(batches, size)
    # Systematic sampling: the expected counts of independent draws, but no sample is left out by bad luck.
    order = rng.permutation(len(classes))
    edges = np.cumsum(weights[order]) / weights.sum() * total
    drawn = order[np.searchsorted(edges, np.arange(total) + rng.random()).clip(max=len(order) - 1)]
    return rng.permutation(drawn).reshape(batches, size)
