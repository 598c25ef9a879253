"""Finds near copies among thumbnails: a tree proposes a few neighbours for each, and their pixels decide.

Different insects on one tray correlate almost perfectly, so overall likeness proves nothing. What marks a copy is that
no single spot differs by more than resizing and compression explain.
"""

import numpy as np
from numpy.typing import NDArray

SIDE = 32
CLOSE_UP_SIDE = 128
_FREQUENCIES = 12
_NEIGHBOURS = 8
# In grey levels. On real photos, copies at a third of the size and JPEG quality 40 differ by at most 6 in the worst
# spot and 1.6 overall; the closest different photos differ by 17 in the worst spot.
_WORST_SPOT = 8
_OVERALL = 2.5
_PAIRS_AT_ONCE = 1024
type Levels = NDArray[np.float32]


def near_copies(thumbnails: NDArray[np.uint8], known: NDArray[np.uint8] | None = None) -> NDArray[np.intp]:
    """[pairs, 2] positions in `thumbnails` and in `known`, or without that, both in `thumbnails`."""
    others = thumbnails if known is None else known
    if not len(thumbnails) or not len(others):
        return np.empty((0, 2), dtype=np.intp)
    from scipy.spatial import KDTree

    keys = _keys(thumbnails)
    tree = KDTree(keys if known is None else _keys(known))
    nearest = tree.query(keys, _NEIGHBOURS, eps=1, distance_upper_bound=2 * _OVERALL * SIDE, workers=-1)
    close = nearest[0] <= _OVERALL * SIDE
    pairs = np.column_stack([np.nonzero(close)[0], nearest[1][close]])
    if known is None:
        pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)
    blocks = np.array_split(pairs, len(pairs) // _PAIRS_AT_ONCE + 1)
    return np.concatenate([block[_alike(thumbnails[block[:, 0]], others[block[:, 1]])] for block in blocks])


def _keys(thumbnails: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Sizes of the low cosine frequencies, which mirroring and turning leave alone.

    Two keys are never further apart than their thumbnails are in the best of the eight poses.
    """
    waves = np.cos(np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5) * np.pi / SIDE).astype(np.float32)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    blocks = np.array_split(thumbnails, len(thumbnails) // 4096 + 1)
    sizes = np.concatenate([np.abs(waves @ block.astype(np.float32) @ waves.T) for block in blocks])
    rows, columns = (index[1:] for index in np.triu_indices(_FREQUENCIES))  # Without the mean brightness.
    weights = np.where(rows == columns, 0.5, 0.5**0.5)
    return np.asarray((sizes[:, rows, columns] + sizes[:, columns, rows]) * weights, dtype=np.float32)


def alike_close_up(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Whether near copies hold up at `CLOSE_UP_SIDE`, where an insect that fills one thumbnail pixel has a shape."""
    worst, overall = _differences(first, second)
    return worst <= 6 + 16 * overall


def _alike(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.bool_]:
    worst, overall = _differences(first, second)
    # A faint picture must match more closely, and a blank one matches nothing.
    limit = np.minimum(_WORST_SPOT, np.minimum(_contrast(first), _contrast(second)) / 4)
    # Compression errs all over; another insect on the same tray is a lone spike.
    return np.asarray((worst < limit) & (worst <= 2 + 4 * overall) & (overall <= _OVERALL))


def _differences(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> tuple[Levels, Levels]:
    """For each pair in its best pose and at equal brightness: the largest difference, and the root mean square."""
    ours, theirs = (side - side.mean(axis=(1, 2), keepdims=True, dtype=np.float32) for side in (first, second))
    worst, overall = np.full((2, len(first)), np.inf, dtype=np.float32)
    for mirrored in (theirs, theirs[:, ::-1]):
        for turns in range(4):
            difference = np.abs(ours - np.rot90(mirrored, turns, axes=(1, 2)))
            spread = np.sqrt(np.einsum("nij,nij->n", difference, difference)) / first.shape[1]
            better = spread < overall
            worst[better], overall[better] = difference.max(axis=(1, 2))[better], spread[better]
    return worst, overall


def _contrast(thumbnails: NDArray[np.uint8]) -> Levels:
    """How far the most striking spot stands out from its four neighbours."""
    grey = thumbnails.astype(np.float32)
    around = grey[:, :-2, 1:-1] + grey[:, 2:, 1:-1] + grey[:, 1:-1, :-2] + grey[:, 1:-1, 2:]
    return np.asarray(np.abs(grey[:, 1:-1, 1:-1] - around / 4).max(axis=(1, 2)))
