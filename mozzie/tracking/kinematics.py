"""Statistics of movement, from tracks. docs/tracking.md defines each one."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mozzie.tracking import rows as storage
from mozzie.tracking.arenas import walls_near
from mozzie.tracking.rows import Rows, read_rows
from mozzie.tracking.tracks import Tracks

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
_ZONES = "centre", "wall", "corner"

_STEP_SECONDS = 0.25  # Steps of a fixed time make the statistics the same at any frame rate from 4 up.
_JITTER = 1.5  # Pixels by which a resting animal's box may wander.
_SLOWEST = 0.25  # Body lengths a second; anything slower is rest.


class Steps(NamedTuple):
    """The steps of all animals, each animal's in order."""

    start: NDArray[Any]  # [n, 2]
    end: NDArray[Any]
    time: NDArray[Any]  # At the step's end.
    seconds: NDArray[Any]
    distance: NDArray[Any]
    moving: NDArray[Any]
    follows: NDArray[Any]  # Whether the step before it is the same animal's.
    arena: NDArray[Any]


def steps_of(rows: Rows, tracks: Tracks) -> Steps:
    """From tick to tick of one clock, which need not fall on frames. No step crosses a break in a track."""
    step = max(_STEP_SECONDS, tracks.frame_seconds)
    rows = rows[np.argsort(rows["track"], kind="stable")]
    breaks = rows["leap"] | (np.diff(rows["track"], prepend=-1) != 0) | (np.diff(rows["frame"], prepend=0) != 1)
    clock, runs, firsts = rows["time"] / step, np.cumsum(breaks) - 1, np.flatnonzero(breaks)
    earliest = np.ceil(clock[firsts] - 0.01)
    counts = (np.floor(clock[np.append(firsts[1:], len(rows))[: len(firsts)] - 1] + 0.01) - earliest + 1).astype(int)
    run = np.arange(len(firsts)).repeat(counts)
    ticks = np.arange(len(run)) + (earliest - counts.cumsum() + counts)[run]
    # The runs are laid end to end, so that one interpolation serves them all.
    span = clock.max(initial=0) + 2
    wanted = ticks.clip(clock[firsts][run], np.maximum.reduceat(clock, firsts)[run] if len(run) else 0) + span * run
    places = np.column_stack([np.interp(wanted, clock + span * runs, rows[axis]) if len(run) else [] for axis in "xy"])
    first = np.flatnonzero(np.diff(run) == 0)
    start, end, seconds = places[first], places[first + 1], np.full(len(first), step)
    distance = np.linalg.norm(end - start, axis=1)
    moving = distance > max(_JITTER, _SLOWEST * tracks.animal_length * step)
    follows = np.diff(first, prepend=-2) == 1
    return Steps(
        start, end, step * ticks[first + 1], seconds, distance, moving, follows, rows["arena"][firsts][run[first]]
    )


def statistics(tracks: Tracks, pixel: float) -> list[dict[str, float]]:
    """`animals` and `STATISTICS` of the whole video, and then of each arena, where a pixel is `pixel` long. One that
    has nothing to be measured on is 0."""
    sums: dict[str, NDArray[Any]] = defaultdict(lambda: np.zeros(len(tracks.arenas) + 1))
    for rows in _whole_tracks(tracks):
        for name, (arenas, values) in _terms(rows, tracks).items():
            each = np.bincount(arenas, values, len(tracks.arenas))
            sums[name] += np.append(each.sum(), each)

    def ratio(top: str, bottom: str) -> NDArray[Any]:
        return np.asarray(sums[top] / np.where(sums[bottom], sums[bottom], np.inf))

    variation = ratio("squared_speed", "distance") * ratio("moving_seconds", "distance") - 1
    columns = {
        "animals": sums["positions"] / max(1, len(tracks.used)),
        "mean_speed": pixel * ratio("distance", "seconds"),
        "moving_speed": pixel * ratio("distance", "moving_seconds"),
        "speed_variation": np.sqrt(variation.clip(0)),
        "moving_share": ratio("moving_seconds", "seconds"),
        "bouts_per_minute": 60 * ratio("bouts", "seconds"),
        "bout_seconds": ratio("moving_seconds", "bouts"),
        "pause_seconds": np.exp(ratio("log_pause", "pauses")) * (sums["pauses"] > 0),
        "turning": ratio("degrees", "turns"),
        **{f"{zone}_share": ratio(zone, "seconds") for zone in _ZONES},
    }
    return [dict(zip(columns, row, strict=True)) for row in np.column_stack(list(columns.values())).tolist()]


def occupancy_of(tracks: Tracks, bins: tuple[int, int] = (OCCUPANCY_BINS, OCCUPANCY_BINS)) -> NDArray[np.float64]:
    """The share of all positions in each cell of a grid over the frame, top row first."""
    counts, extent = np.zeros(bins), [(-0.5, tracks.height - 0.5), (-0.5, tracks.width - 0.5)]
    for rows in tracks.chunks():
        counts += np.histogram2d(rows["y"], rows["x"], bins, extent)[0]
    return counts / max(1.0, float(counts.sum()))


def _whole_tracks(tracks: Tracks) -> Iterator[Rows]:
    """Some tracks at a time, each from end to end, so that no bout or pause is cut."""
    groups = 1 + len(read_rows(tracks.file)) // (4 * storage.CHUNK)
    for group in range(groups):
        parts = [rows[rows["track"] % groups == group] for rows in tracks.chunks()]
        yield np.concatenate([np.zeros(0, storage.ROW), *parts])


def _terms(rows: Rows, tracks: Tracks) -> dict[str, tuple[NDArray[Any], NDArray[Any] | None]]:
    """What is added up: the arena of each term, and its value unless that is 1."""
    steps = steps_of(rows, tracks)
    arena, moving = steps.arena, steps.moving
    goes_on = moving & steps.follows & np.roll(moving, 1)
    heading = (steps.end - steps.start) @ (1, 1j)
    turns = np.abs(np.angle(heading * np.roll(heading, 1).conj(), deg=True))
    # Only pauses between two bouts count, so that an animal that never moves has no say.
    moves = np.flatnonzero(moving)
    ends_pause = (np.diff(np.cumsum(~steps.follows)[moves]) == 0) & (np.diff(moves) > 1)
    times, seconds = steps.time[moves], steps.seconds[moves]
    pauses = (np.diff(times) - seconds[1:])[ends_pause]
    walls = np.zeros(len(arena), int)
    for number in np.unique(arena):
        walls[arena == number] = walls_near(tracks.arenas[number], steps.end[arena == number])
    return {
        "positions": (rows["arena"], None),
        "seconds": (arena, steps.seconds),
        "moving_seconds": (arena, moving * steps.seconds),
        "distance": (arena, moving * steps.distance),
        "squared_speed": (arena, moving * steps.distance**2 / steps.seconds),
        "log_pause": (arena[moves[1:]][ends_pause], np.log(pauses)),
        "pauses": (arena[moves[1:]][ends_pause], None),
        "bouts": (arena[moving & ~goes_on], None),
        "degrees": (arena, goes_on * turns),
        "turns": (arena[goes_on], None),
        **{zone: (arena, (walls == near) * steps.seconds) for near, zone in enumerate(_ZONES)},
    }
