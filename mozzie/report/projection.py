"""UMAP (McInnes, Healy and Melville 2018), for the few thousand points of a report.

umap-learn compiles for a minute after each install, which is thirty times what this much work takes.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

_NEIGHBOURS, _EPOCHS, _NEGATIVES = 15, 200, 5
_A, _B = 1.577, 0.895  # The likeness of two points in the plane is 1 / (1 + a d^2b); these give min_dist = 0.1.


def umap_layout(embeddings: NDArray[np.floating]) -> NDArray[np.float64]:
    """[points, 2], by cosine distance."""
    rng = np.random.default_rng(0)
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(min=1e-12)
    edges = _fuzzy_graph(1 - unit @ unit.T)
    places = np.linalg.svd(unit - unit.mean(axis=0), full_matrices=False)[0][:, :2].astype(float)
    places = 10 * places / np.abs(places).max(initial=1e-12) + rng.normal(0, 1e-3, places.shape)
    for epoch in range(_EPOCHS):
        drawn = rng.random(edges.nnz) < edges.data
        ours, theirs = edges.row[drawn], edges.col[drawn]
        rate = 1 - epoch / _EPOCHS
        for others in theirs, *rng.integers(len(places), size=(_NEGATIVES, len(ours))):
            gaps = places[ours] - places[others]
            squared = (gaps**2).sum(axis=1, keepdims=True) + 1e-3
            # Neighbours pull, from both ends of an edge, and random points push.
            force = -2 * _A * squared ** (_B - 1) if others is theirs else 1 / squared
            np.add.at(places, ours, 0.5 * rate * (2 * _B * force / (1 + _A * squared**_B) * gaps).clip(-4, 4))
    return np.asarray(places)


def _fuzzy_graph(distances: NDArray[np.floating]) -> coo_array:
    """Each point's nearest neighbours, weighed on a scale of its own, and made mutual."""
    np.fill_diagonal(distances, np.inf)
    count = min(_NEIGHBOURS, len(distances) - 1)
    nearest = np.argsort(distances, axis=1)[:, :count]
    beyond = np.take_along_axis(distances, nearest, axis=1)
    beyond -= beyond[:, :1]
    scales = np.geomspace(1e-5, 10, 60)
    sums = np.exp(-beyond[..., None] / scales).sum(axis=1)
    weights = np.exp(-beyond / scales[np.abs(sums - np.log2(count)).argmin(axis=1), None])
    graph = coo_array((weights.ravel(), (np.arange(len(distances)).repeat(count), nearest.ravel())), distances.shape)
    return (graph + graph.T - graph * graph.T).tocoo()
