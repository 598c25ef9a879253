"""Finds near copies among thumbnails: a tree proposes a few neighbours for each, and their pixels decide.

Different insects on one tray correlate almost perfectly, so overall likeness proves nothing. What marks a copy is that
no single spot differs by more than resizing and compression explain.
"""

import hashlib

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
SIGNATURE_WIDTH = 32
_SIGNED_FREQUENCIES = 20
# Real photos at a third of the size and JPEG quality 40 move their signature by up to 12. Different ones lie 30 apart
# or more, but far less on one tray, so a copy must also be much nearer than the known photos are to each other.
_FURTHEST_COPY = 20
_SHARE_OF_SPACING = 0.22
type Levels = NDArray[np.float32]


def near_copies(thumbnails: NDArray[np.uint8]) -> NDArray[np.intp]:
    """[pairs, 2] positions of thumbnails that are alike."""
    from scipy.spatial import KDTree

    keys = _keys(thumbnails, _FREQUENCIES)
    nearest = KDTree(keys).query(keys, _NEIGHBOURS, eps=1, distance_upper_bound=2 * _OVERALL * SIDE, workers=-1)
    close = nearest[0] <= _OVERALL * SIDE
    pairs: NDArray[np.intp] = np.column_stack([np.nonzero(close)[0], nearest[1][close]])
    # In steps, as mypy takes exponential time over nested calls of numpy.
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    pairs.sort(axis=1)
    pairs = np.unique(pairs, axis=0)
    blocks = np.array_split(pairs, len(pairs) // _PAIRS_AT_ONCE + 1)
    return np.concatenate([block[_alike(thumbnails[block[:, 0]], thumbnails[block[:, 1]])] for block in blocks])


def signatures(thumbnails: NDArray[np.uint8]) -> NDArray[np.float16]:
    """A few numbers by which a near copy is known, and from which no picture can be rebuilt.

    They are mixtures of the sizes of its frequencies. The signs, which say where things are, are gone.
    """
    keys = _keys(thumbnails, _SIGNED_FREQUENCIES)
    return np.asarray(keys @ fixed_projection(keys.shape[1], SIGNATURE_WIDTH), np.float16)


def has_signature_among(ours: NDArray[np.float16], known: NDArray[np.float16]) -> NDArray[np.bool_]:
    """For each of our signatures, whether that of a near copy is `known`."""
    found = np.zeros(len(ours), bool)
    if not len(known):
        return found
    from scipy.spatial import KDTree

    tree = KDTree(known)
    distances, nearest = tree.query(ours, distance_upper_bound=_FURTHEST_COPY, workers=-1)
    close = np.isfinite(distances)
    originals = tree.data[nearest[close]]
    spacing = np.linalg.norm(originals, axis=1)  # From a blank picture, so that a faint one must match more closely.
    if len(known) > 1:
        neighbours = tree.query(originals, [min(_NEIGHBOURS, len(known))], eps=0.2, workers=-1)[0]
        spacing = np.minimum(spacing, neighbours[:, 0])
    found[close] = distances[close] < _SHARE_OF_SPACING * spacing
    return found


def fixed_projection(inputs: int, outputs: int) -> NDArray[np.float32]:
    """Random directions at right angles, which no release of NumPy will change."""
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"mozzie").digest(inputs * outputs // 8), np.uint8))
    directions, lengths = np.linalg.qr(bits.reshape(inputs, outputs) - 0.5)
    return np.asarray(directions * np.sign(lengths.diagonal()), dtype=np.float32)


def _keys(thumbnails: NDArray[np.uint8], frequencies: int) -> NDArray[np.float32]:
    """Sizes of the low cosine frequencies, which mirroring and turning leave alone.

    Two keys are never further apart than their thumbnails are in the best of the eight poses.
    """
    waves = np.cos(np.outer(np.arange(frequencies), np.arange(SIDE) + 0.5) * np.pi / SIDE).astype(np.float32)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    blocks = np.array_split(thumbnails, len(thumbnails) // 4096 + 1)
    sizes = np.concatenate([np.abs(waves @ block.astype(np.float32) @ waves.T) for block in blocks])
    rows, columns = (index[1:] for index in np.triu_indices(frequencies))  # Without the mean brightness.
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
