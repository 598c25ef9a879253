"""Proposes pairs of photos that share landmarks, in time that grows about as the number of photos does."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.audit.landmarks import Landmarks

_TREES = 4
_LEAF = 256
_SIMILAR = 0.93  # The cosine between two looks.
_FEWEST_VOTES = 3
_PARTNERS = 3  # On one tray every photo shares landmarks with every other, and most with its own copies.


def likely_pairs(landmarks: Sequence[Landmarks]) -> NDArray[np.intp]:
    """[pairs, 2]: each photo with the few others in which most of its landmarks have their closest match."""
    photos = len(landmarks)
    owners = np.repeat(np.arange(photos), [len(each) for each in landmarks])
    if not len(owners):
        return np.empty((0, 2), np.intp)
    looks = np.concatenate([each["look"] for each in landmarks])
    rng = np.random.default_rng(0)
    found = [_closest(looks, owners, rng) for _ in range(_TREES)]
    partners, cosines = (np.stack(each) for each in zip(*found, strict=True))
    # Each landmark votes once for every photo whose match is about as good as its best.
    partners = np.sort(np.where(cosines >= np.maximum(_SIMILAR, cosines.max(axis=0) - 0.01), partners, -1), axis=0)
    voting = np.diff(partners, axis=0, prepend=-1) > 0
    voters, chosen = np.broadcast_to(owners, partners.shape)[voting], partners[voting]
    keys, votes = np.unique(np.minimum(voters, chosen) * photos + np.maximum(voters, chosen), return_counts=True)
    keys = keys[np.argsort(-votes, kind="stable")][: (votes >= _FEWEST_VOTES).sum()]
    pairs = np.column_stack(np.divmod(keys, photos))
    ranks = pd.Series(pairs.ravel()).groupby(pairs.ravel()).cumcount().to_numpy()
    return pairs[ranks.reshape(-1, 2).min(axis=1) < _PARTNERS]


def _closest(
    looks: NDArray[np.int8], owners: NDArray[np.intp], rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """For each look, the closest in another photo within its leaf of one random tree: that photo, and the cosine."""
    depth = int(np.ceil(np.log2(max(1, len(looks) / _LEAF))))
    leaves = np.resize(rng.permutation(len(looks)), -(-len(looks) // 2**depth) * 2**depth)[None]
    sample = looks[leaves[0, :4096]].astype(np.float32)
    axes = np.linalg.eigh(np.cov(sample.T, bias=True)).eigenvectors
    wide = max(depth, 12)
    directions = (axes[:, -wide:] @ np.linalg.qr(rng.normal(size=(wide, wide)))[0][:, :depth]).astype(np.float32)
    blocks = np.array_split(looks, len(looks) // 2**16 + 1)
    # Each level halves every node at its median along one direction.
    for along in np.hstack([directions.T @ block.T.astype(np.float32) for block in blocks]):
        halved = np.argpartition(along[leaves], leaves.shape[1] // 2, axis=1)
        leaves = np.take_along_axis(leaves, halved, axis=1).reshape(2 * len(leaves), -1)
    partners, best = np.zeros(len(looks), np.intp), np.zeros(len(looks), np.float32)
    for leaf in leaves:
        units, theirs = looks[leaf] / np.float32(127), owners[leaf]
        cosines = units @ units.T
        cosines[theirs[:, None] == theirs] = -1
        nearest = cosines.argmax(axis=1)
        partners[leaf], best[leaf] = theirs[nearest], cosines[np.arange(len(leaf)), nearest]
    return partners, best
