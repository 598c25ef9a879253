"""Statistics of movement, from tracks. docs/tracking.md defines each one."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mozzie.tracking.tracks import Rows, Tracks, points

STATISTICS = (
    "mean_speed",
    "moving_speed",
    "speed_variation",
    "moving_share",
    "bouts_per_minute",
    "bout_seconds",
    "pause_seconds",
    "turning",
    "centre_share",
    "wall_share",
    "corner_share",
)
OCCUPANCY_BINS = 32

_STEP_SECONDS = 0.25  # Steps of a fixed time make the statistics the same at any frame rate from 4 up.
_JITTER = 1.5  # Pixels by which a resting animal's box may wander.
_SLOWEST = 0.25  # Body lengths a second; anything slower is rest.
_WALL = 0.15  # The wall zone's width, as a share of the frame's shorter side.


class Steps(NamedTuple):
    """The steps of all animals, each animal's in order."""

    start: NDArray[Any]  # [n, 2]
    end: NDArray[Any]
    time: NDArray[Any]  # At the step's end.
    seconds: NDArray[Any]
    distance: NDArray[Any]
    moving: NDArray[Any]
    follows: NDArray[Any]  # Whether the step before it is the same animal's.


def steps_of(rows: Rows, tracks: Tracks) -> Steps:
    rows = rows[rows["frame"] % max(1, round(_STEP_SECONDS * tracks.rate)) == 0]
    rows = rows[np.argsort(rows["track"], kind="stable")]
    first = np.flatnonzero((np.diff(rows["track"]) == 0) & (np.diff(rows["time"]) > 0))
    before, after = rows[first], rows[first + 1]
    seconds = after["time"] - before["time"]
    distance = np.linalg.norm(points(after) - points(before), axis=1)
    moving = distance > np.maximum(_JITTER, _SLOWEST * tracks.animal_length * seconds)
    follows = np.diff(first, prepend=-2) == 1
    return Steps(points(before), points(after), after["time"], seconds, distance, moving, follows)


def statistics(tracks: Tracks, pixel: float) -> dict[str, float]:
    """`STATISTICS`, where a pixel is `pixel` long. One that has nothing to be measured on is 0."""
    sums: Counter[str] = Counter()
    for rows in tracks.chunks():
        sums.update(_sums(rows, tracks))

    def ratio(top: str, bottom: str) -> float:
        return float(sums[top] / sums[bottom]) if sums[bottom] else 0.0

    return {
        "mean_speed": pixel * ratio("distance", "seconds"),
        "moving_speed": pixel * ratio("distance", "moving_seconds"),
        "speed_variation": max(0, ratio("squared_speed", "distance") * ratio("moving_seconds", "distance") - 1) ** 0.5,
        "moving_share": ratio("moving_seconds", "seconds"),
        "bouts_per_minute": 60 * ratio("bouts", "seconds"),
        "bout_seconds": ratio("moving_seconds", "bouts"),
        "pause_seconds": math.exp(ratio("log_pause", "pauses")) if sums["pauses"] else 0.0,
        "turning": ratio("degrees", "turns"),
        **{f"{zone}_share": ratio(zone, "positions") for zone in ("centre", "wall", "corner")},
    }


def occupancy_of(tracks: Tracks, bins: tuple[int, int] = (OCCUPANCY_BINS, OCCUPANCY_BINS)) -> NDArray[np.float64]:
    """The share of all positions in each cell of a grid over the frame, top row first."""
    counts, extent = np.zeros(bins), [(-0.5, tracks.height - 0.5), (-0.5, tracks.width - 0.5)]
    for rows in tracks.chunks():
        counts += np.histogram2d(rows["y"], rows["x"], bins, extent)[0]
    return counts / max(1.0, float(counts.sum()))


def _sums(rows: Rows, tracks: Tracks) -> dict[str, Any]:
    steps = steps_of(rows, tracks)
    goes_on = steps.moving & steps.follows & np.roll(steps.moving, 1)
    heading = (steps.end - steps.start) @ (1, 1j)
    turns = np.abs(np.angle(heading * np.roll(heading, 1).conj(), deg=True))[goes_on]
    # Only pauses between two bouts count, so that an animal that never moves has no say.
    moves = np.flatnonzero(steps.moving)
    unbroken = np.diff(np.cumsum(~steps.follows)[moves]) == 0
    pauses = (np.diff(steps.time[moves]) - steps.seconds[moves[1:]])[unbroken & (np.diff(moves) > 1)]
    size, where = np.array([tracks.width, tracks.height]), points(rows) + 0.5
    near_walls = (np.minimum(where, size - where) < _WALL * size.min()).sum(1)
    return {
        "seconds": steps.seconds.sum(),
        "moving_seconds": steps.seconds[steps.moving].sum(),
        "distance": steps.distance[steps.moving].sum(),
        "squared_speed": (steps.distance**2 / steps.seconds)[steps.moving].sum(),
        "log_pause": np.log(pauses).sum(),
        "pauses": len(pauses),
        "bouts": steps.moving.sum() - goes_on.sum(),
        "degrees": turns.sum(),
        "turns": len(turns),
        "positions": len(rows),
        **dict(zip(("centre", "wall", "corner"), np.bincount(near_walls, minlength=3), strict=True)),
    }
