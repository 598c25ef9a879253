"""How unlike the training data an embedding is: its Mahalanobis distance to the nearest class."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MAX_AXES = 64
_FLAGGED = 0.05  # the share of familiar inputs that may score above the threshold


@dataclass(frozen=True)
class Novelty:
    """One covariance for all classes, kept as its main axes and a single variance for every other direction."""

    means: NDArray[np.float32]  # (class, width)
    axes: NDArray[np.float32]  # (axis, width), each scaled by how much of the distance along it is forgiven
    variance: float
    threshold: float

    def score(self, embeddings: ArrayLike) -> NDArray[np.float32]:
        """One score per row. Above `threshold`, the input is unlike the training data."""
        points = _unit_length(embeddings)
        squared = _squared_distances(points, self.means)
        squared -= _squared_distances(points @ self.axes.T, self.means @ self.axes.T)
        nearest = squared.min(axis=1).clip(min=0) / (self.variance * self.means.shape[1])
        return np.asarray(np.sqrt(nearest), dtype=np.float32)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: np.ascontiguousarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["means"], arrays["axes"], arrays["variance"].item(), arrays["threshold"].item())


def fit_novelty(train_embeddings: ArrayLike, train_labels: ArrayLike, val_embeddings: ArrayLike) -> Novelty:
    """Learn the classes from training rows and the threshold from validation rows. With none, nothing is flagged."""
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
    novelty = Novelty(means.astype(np.float32), scaled.T.astype(np.float32, order="C"), variance, math.inf)
    if np.size(val_embeddings) == 0:
        return novelty
    scores = np.sort(novelty.score(val_embeddings))
    rank = min(len(scores), math.ceil((len(scores) + 1) * (1 - _FLAGGED)))  # the conformal quantile
    return replace(novelty, threshold=float(scores[rank - 1]))


def _unit_length(embeddings: ArrayLike) -> np.ndarray:
    points = np.asarray(embeddings, dtype=float)
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-12))


def _squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    centres = centres.astype(float)
    return np.asarray((points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1))
