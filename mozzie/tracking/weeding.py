"""Keeps the tracks that are animals, and fills in where they were hidden. Animals neither come from nowhere nor
vanish, and there are never more than their known number."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mozzie.tracking.linking import Gaps, frame_seconds
from mozzie.tracking.rows import ROW, Rows, chunks, points

_BRIEF_SECONDS = 0.3
_SHORT_GAP_SECONDS = 1.0


class Tally(NamedTuple):
    """Counts of positions."""

    brief: int  # Left out, as they could not be followed.
    fixed: int  # Left out, as they come and go in one place.
    surplus: int  # Left out, as they are over the known number.


class _Summary(NamedTuple):
    """Of each track."""

    seen: NDArray[Any]
    first: NDArray[Any]
    last: NDArray[Any]
    arena: NDArray[Any]
    travel: NDArray[Any]  # The diagonal of the rectangle around it.
    darkness: NDArray[Any]


def weed(linked: Path, target: Path, gaps: Gaps, moments: Rows, length: float, animals: int | None) -> Tally:
    tracks, scenes, rate = _summarise(linked), moments["scene"], 1 / frame_seconds(moments)
    used = np.count_nonzero(scenes >= 0)
    brief = tracks.seen < min(max(3, _BRIEF_SECONDS * rate), used / 2)
    travels = tracks.travel > 1.5 * length
    fixed = ~brief & ~travels & ~_rests(tracks, travels & ~brief, scenes, rate)
    kept = ~brief & ~fixed
    merit = (tracks.darkness.clip(0, 1) + travels) * tracks.seen**0.1
    if animals:
        kept = _with_room(tracks, kept, merit, animals)

    before, after = gaps
    seconds, distance = after["time"] - before["time"], np.linalg.norm(points(after) - points(before), axis=1)
    bridged = kept[before["track"]] & (scenes[before["frame"]] == scenes[after["frame"]])
    bridged &= (seconds <= max(_SHORT_GAP_SECONDS, 3.01 / rate)) | (distance <= 3 * length)
    gaps = Gaps(before[bridged], after[bridged])
    room = np.full(tracks.arena.max(initial=0) + 1, animals) if animals else _most_together(linked, kept, tracks)
    names, start, written = _Names(kept, animals), 0, 0
    with target.open("wb") as file:
        for chunk in chunks(linked):
            end = int(chunk["frame"][-1]) + 1
            seen, (hidden, spans) = _of_tracks(chunk, kept), _between(gaps, start, end, moments)
            rows = np.concatenate([seen, hidden])
            # Where there is no room for all, the best tracks go first, and the longest gaps last.
            order = np.lexsort([np.concatenate([-merit[seen["track"]], spans]), rows["arena"], rows["frame"]])
            rows, is_filled = rows[order], order >= len(seen)
            places = rows["frame"].astype(np.int64) * len(room) + rows["arena"]
            ranks = np.arange(len(rows)) - np.searchsorted(places, places)
            fits = ranks < room.take(rows["arena"])
            if not animals:
                fits |= np.concatenate([np.zeros(len(seen)), spans])[order] <= _SHORT_GAP_SECONDS
            file.write(names.given(rows[fits]).tobytes())
            start, written = end, written + int((fits & ~is_filled).sum())
    left_out = int(tracks.seen[brief].sum()), int(tracks.seen[fixed].sum())
    return Tally(*left_out, int(tracks.seen.sum()) - sum(left_out) - written)


def _summarise(linked: Path) -> _Summary:
    count = max((int(rows["track"].max()) + 1 for rows in chunks(linked)), default=0)
    low, high = np.full((4, count), np.inf), np.full((4, count), -np.inf)
    seen, darkness = np.zeros(count), np.zeros(count)
    for rows in chunks(linked):
        for index, name in enumerate(("frame", "arena", "x", "y")):
            np.minimum.at(low[index], rows["track"], rows[name].astype(float))
            np.maximum.at(high[index], rows["track"], rows[name].astype(float))
        seen += np.bincount(rows["track"], minlength=count)
        darkness += np.bincount(rows["track"], rows["darkness"], count)
    first, last, arena = (each.astype(int) for each in (low[0], high[0], low[1]))
    return _Summary(seen, first, last, arena, np.hypot(*(high - low)[2:]), darkness / seen)


def _rests(tracks: _Summary, travellers: NDArray[Any], scenes: NDArray[Any], rate: float) -> NDArray[np.bool_]:
    """Whether each track could be an animal at rest: it is seen steadily, and where it starts or ends in the middle
    of a scene, a traveller's track ends or starts."""
    steady = tracks.seen >= 0.7 * (np.cumsum(scenes >= 0)[tracks.last] - np.cumsum(scenes >= 0)[tracks.first] + 1)
    cuts, slack = np.flatnonzero(np.diff(scenes, prepend=-2, append=-2)), max(2, rate)

    def explained(frames: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
        events = np.sort(np.concatenate([cuts, others[travellers]]))
        return np.asarray(np.searchsorted(events, frames + slack, "right") > np.searchsorted(events, frames - slack))

    lasting = tracks.seen >= 0.7 * np.count_nonzero(scenes >= 0)
    return np.asarray(lasting | steady & explained(tracks.first, tracks.last) & explained(tracks.last, tracks.first))


def _with_room(tracks: _Summary, kept: NDArray[Any], merit: NDArray[Any], animals: int) -> NDArray[Any]:
    """The best tracks first, each only if its arena is short of animals for most of its time."""
    kept = kept.copy()
    for arena in np.unique(tracks.arena):
        own, present = np.flatnonzero(kept & (tracks.arena == arena)), np.zeros(tracks.last.max() + 1)
        for track in own[np.argsort(-merit[own], kind="stable")]:
            span = present[tracks.first[track] : tracks.last[track] + 1]
            kept[track] = np.mean(span < animals - 0.5) > 0.5
            span += kept[track] * tracks.seen[track] / len(span)
    return kept


def _most_together(linked: Path, kept: NDArray[Any], tracks: _Summary) -> NDArray[Any]:
    """For each arena, the number of animals that was exceeded in few frames."""
    arenas, frames = tracks.arena.max(initial=0) + 1, tracks.last.max(initial=0) + 1
    tallies = np.zeros((arenas, np.bincount(tracks.arena, kept, 1).max().astype(int) + 1))
    for rows in chunks(linked):
        rows = _of_tracks(rows, kept)
        places, counts = np.unique(rows["arena"].astype(np.int64) * frames + rows["frame"], return_counts=True)
        np.add.at(tallies, (places // frames, counts), 1)
    return np.asarray((tallies.cumsum(1) >= 0.9 * tallies.sum(1, keepdims=True)).argmax(1))


def _between(gaps: Gaps, start: int, end: int, moments: Rows) -> tuple[Rows, NDArray[Any]]:
    """Rows along a straight line through each gap, for the frames from `start` up to `end`, and their gaps' seconds."""
    firsts = np.maximum(gaps.before["frame"] + 1, start)
    counts = (np.minimum(gaps.after["frame"], end) - firsts).clip(0)
    rows, after = gaps.before.repeat(counts), gaps.after.repeat(counts)
    frames = np.arange(len(rows)) + (firsts - counts.cumsum() + counts).repeat(counts)
    share, seconds = (frames - rows["frame"]) / (after["frame"] - rows["frame"]), after["time"] - rows["time"]
    for axis in "xy":
        rows[axis] += share * (after[axis] - rows[axis])
    rows["frame"], rows["time"], rows["leap"] = frames, moments["time"][frames], False
    return rows, seconds


class _Names:
    """Numbers the tracks from 0. Where the number of animals is known, a new track takes the number of the nearest
    one that is missing from its arena."""

    def __init__(self, kept: NDArray[Any], animals: int | None) -> None:
        self.animals, self.numbers = animals, np.cumsum(kept) - 1
        self.last = np.zeros(0, ROW)  # Of each animal, with the number that linking gave to its track.

    def given(self, rows: Rows) -> Rows:
        if not self.animals:
            rows["track"] = self.numbers[rows["track"]]
            return rows
        for frame in np.split(rows, np.flatnonzero(np.diff(rows["frame"])) + 1):
            numbers = {track: number for number, track in enumerate(self.last["track"].tolist())}
            own = np.array([numbers.get(track, -1) for track in frame["track"].tolist()], int)
            for index in np.flatnonzero(own < 0):
                same = np.flatnonzero(self.last["arena"] == frame["arena"][index])
                if len(same) < self.animals:
                    own[index], self.last = len(self.last), np.append(self.last, frame[index])
                else:
                    free = np.setdiff1d(same, own)
                    own[index] = free[np.linalg.norm(points(self.last[free]) - points(frame)[index], axis=1).argmin()]
                frame["leap"][index] = True
            self.last[own] = frame
            frame["track"] = own
        return rows


def _of_tracks(rows: Rows, kept: NDArray[np.bool]) -> Rows:
    return rows.compress(kept.take(rows["track"]))
