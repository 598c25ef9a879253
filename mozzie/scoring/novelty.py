"""How unlike the training data an embedding is: its Mahalanobis distance to the nearest class. And a batch's drift."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MAX_AXES = 64
_SERIES = 8  # Inputs that follow each other are often shots of one insect, so pairs within such a run are not used.


class Offset(NamedTuple):
    """Where an input lies from its nearest class, in units of a familiar input's distance."""

    nearest: int
    vector: NDArray[np.float64]

    @property
    def length(self) -> float:
        return float(np.linalg.norm(self.vector))


@dataclass(frozen=True)
class Novelty:
    """One covariance for all classes, kept as its main axes and a single variance for every other direction."""

    means: NDArray[np.float32]  # (class, width)
    axes: NDArray[np.float32]  # (axis, width), each scaled by how much of the distance along it is forgiven
    variance: float
    scale: float  # the median distance of held-out inputs

    def score(self, embeddings: ArrayLike) -> NDArray[np.float32]:
        """One score per row, which is about 1 for a familiar input."""
        return np.array([offset.length for offset in self.offsets(embeddings)], np.float32)

    def offsets(self, embeddings: ArrayLike) -> list[Offset]:
        points, means, axes = _unit_length(embeddings), self.means.astype(float), self.axes.astype(float)
        squared = _squared_distances(points, means) - _squared_distances(points @ axes.T, means @ axes.T)
        nearest = squared.argmin(axis=1)
        vectors = points - means[nearest]
        vectors -= (vectors @ axes.T / (1 + np.sqrt((1 - (axes**2).sum(axis=1)).clip(min=0)))) @ axes
        vectors /= self.scale * math.sqrt(self.variance * means.shape[1])
        return list(map(Offset, nearest.tolist(), vectors, strict=True))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: np.ascontiguousarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        # Format 1 kept the limit itself where the median now is. Its card says so, with a limit of 1.
        named = {"scale" if name == "threshold" else name: array for name, array in arrays.items()}
        values: dict[str, Any] = {name: array if array.ndim == 2 else array.item() for name, array in named.items()}
        return cls(**values)


class Drift:
    """How far a batch has moved as one: the mean inner product of the offsets of two inputs near the same class.

    Each photo from a new site can look familiar while all of them lie to one side, which this sees.
    """

    def __init__(self) -> None:
        self._sums: dict[int, NDArray[np.float64]] = {}
        self._sizes: Counter[int] = Counter()
        self._series: list[Offset] = []
        self._products, self.pairs = 0.0, 0

    def add(self, offset: Offset) -> None:
        if len(self._series) == _SERIES:
            for nearest, vector in self._series:
                self._sums[nearest] = self._sums.get(nearest, 0) + vector
                self._sizes[nearest] += 1
            self._series.clear()
        self._series.append(offset)
        if offset.nearest in self._sums:
            self._products += float(self._sums[offset.nearest] @ offset.vector)
            self.pairs += self._sizes[offset.nearest]

    @property
    def mean(self) -> float:
        return self._products / self.pairs

    def beyond(self, usual: float, noise: float) -> float:
        """The drift that neither the `usual` nor chance explains."""
        return self.mean - usual - 3 * noise / math.sqrt(self.pairs) if self.pairs else 0.0


def fit_novelty(train_embeddings: ArrayLike, train_labels: ArrayLike, val_embeddings: ArrayLike) -> Novelty:
    """Learn the classes from training rows, and from validation rows what is usual for rows that were not learnt."""
    points = _unit_length(train_embeddings)
    names, labels = np.unique(np.asarray(train_labels), return_inverse=True)
    means = np.stack([points[labels == index].mean(axis=0) for index in range(len(names))])
    residuals = points - means[labels]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(points))
    # Few rows pin down few axes. All other directions, seen or not, share the mean variance.
    main = slice(-max(1, min(_MAX_AXES, len(points) // 2)), None)
    variance = max(float(variances.mean()), 1e-8)
    spread = variances[main].clip(min=0)
    scaled = axes[:, main] * np.sqrt(spread / (spread + variance))
    novelty = Novelty(means.astype(np.float32), scaled.T.astype(np.float32, order="C"), variance, 1.0)
    if np.size(val_embeddings) == 0:
        return novelty
    return replace(novelty, scale=max(float(np.median(novelty.score(val_embeddings))), 1e-6))


def usual_drift(offsets: Sequence[Offset]) -> tuple[float, float] | None:
    """The drift of held-out inputs, as class means are never exact, and the standard deviation of one pair's."""
    drift = Drift()
    for offset in offsets:
        drift.add(offset)
    if not drift.pairs:
        return None
    vectors = np.stack([offset.vector for offset in offsets[:: 1 + len(offsets) // 1000]])
    noise = float((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].std())
    return max(0.0, drift.mean + noise / math.sqrt(drift.pairs)), noise


def _unit_length(embeddings: ArrayLike) -> np.ndarray:
    points = np.asarray(embeddings, dtype=float)
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-12))


def _squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.asarray((points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1))
