"""Finds a wall that mirrors the animals. A reflection keeps pace with its animal along the wall, and goes the other
way across it, by less if the wall is seen at a slant."""

from pathlib import Path

import numpy as np

from mozzie.tracking.rows import frame_pairs, points

_MOST_MOVERS = 60
_LEAST_SHARE = 0.04  # Of all steps. Fewer reflections change no statistic much.


def find_mirror(file: Path, gap: int, length: float) -> str:
    """Where such a wall is, in words, or nothing. Steps are `gap` frames long."""
    parts, moving = [], 0
    for before, after in frame_pairs(file, gap, 100):
        _, early, late = np.intersect1d(before["track"], after["track"], assume_unique=True, return_indices=True)
        steps = (points(after[late]) - points(before[early])) @ (1, 1j)
        movers = np.flatnonzero(np.abs(steps) > max(1.5, 0.15 * length))[:_MOST_MOVERS]
        pairs = np.array(np.triu_indices(len(movers), 1))
        parts.append((before[early[movers]][pairs], steps[movers][pairs]))
        moving += len(movers)
    if not moving:
        return ""
    rows, steps = (np.concatenate(side, axis=1) for side in zip(*parts, strict=True))
    first, second = rows["x"] + 1j * rows["y"]
    normals = np.exp(1j * np.angle(second - first))
    (along, other_along), across, speed = (steps / normals).imag, (steps / normals).real, np.abs(steps).max(0)
    slant = np.abs(across).min(0) / (np.abs(across).max(0) + 1e-9)
    fainter = rows["darkness"].min(0) < 0.8 * rows["darkness"].max(0)
    telling = (np.abs(across).max(0) > 0.3 * speed) & (rows["arena"][0] == rows["arena"][1])
    mirrored = telling & (across.prod(0) < 0) & (np.abs(along - other_along) < 0.15 * speed)
    mirrored &= slant > np.where(fainter, 0.08, 0.8)
    _, pair = np.unique(rows["track"][0].astype(np.int64) << 32 | rows["track"][1], return_inverse=True)
    mirrored &= (np.bincount(pair, mirrored) > 0.6 * np.bincount(pair, telling))[pair]

    # By chance, two animals may move so for a while, but each time about another line.
    places = (first + (second - first) * np.abs(across[0]) / (np.abs(across).sum(0) + 1e-9))[mirrored][:2000]
    normals, pair, fainter = (each[mirrored][:2000] for each in (normals, pair, fainter))
    on_line = np.abs(((places - places[:, None]) / normals[:, None]).real) < length
    on_line &= np.abs((normals / normals[:, None]).imag) < 0.1
    best = on_line[on_line.sum(1).argmax()] if len(places) else np.zeros(0, bool)
    if best.sum() < max(10, _LEAST_SHARE * moving) or (fainter[best].mean() < 0.6 and len(set(pair[best])) < 3):
        return ""
    upright = np.abs(normals[best].real).mean() > 0.7
    return f"near x={np.median(places[best].real):.0f}" if upright else f"near y={np.median(places[best].imag):.0f}"
