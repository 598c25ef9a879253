"""Which photos teach most: those whose labels would take away most of the doubt about all the others.

It is a greedy A-optimal design for a Gaussian process. Two photos are related if they look alike and get like answers.
A label lowers the variance of its relatives, so the next pick falls elsewhere, and a lone oddity is worth little.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

_NOISE = 0.3  # of a label, against a photo's variance of about 1
_SHARED = 0.1  # what all photos of a batch have in common
_LEAST_CHANCE = 1e-3


def pick(
    embeddings: ArrayLike, chances: Sequence[ArrayLike], unfamiliar: ArrayLike, subjects: Sequence[str], budget: int
) -> tuple[list[int], list[int]]:
    """The picks, best first, and how many photos each stands for.

    `chances` is per task [photos, classes], and `unfamiliar` is over 1 for a photo unlike the training data. Of photos
    with the same subject, such as a specimen, a second is picked only when no other is left.
    """
    points = unit_length(embeddings)
    points = unit_length(points - points.mean(axis=0))
    # On new photos a model is too sure of itself, and more so the stranger they are.
    trust = 0.5 / np.maximum(1, unfamiliar)[:, None]
    softened = [np.clip(task, _LEAST_CHANCE, None) ** trust for task in chances]
    answers = np.hstack([task / task.sum(axis=1, keepdims=True) for task in softened]).astype(np.float32)
    agreement = answers @ answers.T / len(chances)
    doubt = 1 - agreement.diagonal()
    covariance = (points @ points.T + _SHARED) * agreement

    subject = np.unique(subjects, return_inverse=True)[1]
    picks, turn = [], np.zeros(len(points))
    for _ in range(min(budget, len(points))):
        variance = covariance.diagonal() + _NOISE
        gain = np.einsum("ij,ij,j->i", covariance, covariance, doubt) / variance
        best = int(np.where(turn == turn.min(), gain, -np.inf).argmax())
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
        turn += subject == subject[best]
        turn[best] = np.inf
        picks.append(best)
    return picks, np.bincount((points @ points[picks].T).argmax(axis=1), minlength=len(picks)).clip(min=1).tolist()


def unit_length(embeddings: ArrayLike) -> NDArray[np.float32]:
    points = np.asarray(embeddings, np.float32)
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-12))
