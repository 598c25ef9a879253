"""Links the positions of one frame after another into tracks."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from mozzie.tracking.rows import ROW, Rows, by_frame, frame_pairs, points

_MEMORY_SECONDS = 0.5  # For so long, a lost animal is sought as far as it could have gone.
_HIDING_SECONDS = 300.0  # And for so long, where it was last seen.
_DART = 40  # Body lengths a second that even an idle animal can reach.
_APART = 1e6  # Arenas are this far from each other along a third axis.
_FEW = 60  # More animals than this are first paired where there is no doubt, which keeps the time linear.


class Gaps(NamedTuple):
    """The rows on both sides of each stretch in which a track was not seen."""

    before: Rows
    after: Rows


def link(found: Path, target: Path, moments: Rows, length: float, reach: float) -> Gaps:
    """Write the rows of `found` with track numbers. No track leaves its arena."""
    linker = _Linker(length, reach, memory=max(2, round(_MEMORY_SECONDS / frame_seconds(moments))))
    with target.open("wb") as file:
        for rows, scene in zip(by_frame(found, len(moments)), moments["scene"].tolist(), strict=True):
            if len(rows) and scene >= 0:
                file.write(linker.next_frame(rows, scene).tobytes())
    return Gaps(*(np.concatenate(side) for side in zip(*linker.gaps, strict=True)))


def frame_seconds(moments: Rows) -> float:
    """The usual time from one frame to the next."""
    intervals = np.diff(moments["time"])
    return float(np.median(intervals[intervals > 0])) if intervals.any() else 1.0


def reach_of(found: Path, length: float, seconds: float, diagonal: float) -> float:
    """How far an animal may go in the `seconds` between two frames, judged by the steps in the video. A dart is many
    times longer than a brisk step."""
    steps = [KDTree(points(before)).query(points(after))[0] for before, after in frame_pairs(found, 1, 150)]
    moves = np.concatenate([np.zeros(0), *steps])
    moves = moves[moves > max(1, 0.1 * length)]
    brisk = float(np.quantile(moves, 0.85)) if len(moves) else 0.0
    return max(4.0, 2 * length, min(max(10 * brisk, _DART * length * seconds), diagonal / 2))


class _Linker:
    def __init__(self, length: float, reach: float, memory: int) -> None:
        self.length, self.reach, self.memory = max(length, 2), reach, memory
        self.gaps = [(np.zeros(0, ROW), np.zeros(0, ROW))]
        self._last = np.zeros(0, ROW)  # The latest row of each track that is being followed.
        self._places, self._velocities = np.zeros((0, 3)), np.zeros((0, 3))
        self._hidden = np.zeros(0, ROW)
        self._count, self._scene = 0, 0
        # Sums for the share of one step that carries over to the next: most in a fast film, none in a time lapse.
        self._carried, self._stepped = 0.0, 1e-9

    def next_frame(self, rows: Rows, scene: int) -> Rows:
        frame, places = rows["frame"][0], _places(rows)
        waited = frame - self._last["frame"]
        if scene != self._scene or (len(waited) and waited.max() > self.memory + 1):
            lost = (waited > self.memory + 1) | (scene != self._scene)
            hidden = np.concatenate([self._hidden, self._last[lost]])
            self._hidden = hidden[hidden["time"] > rows["time"][0] - _HIDING_SECONDS][-5 * _FEW - len(rows) :]
            self._last, self._places, self._velocities = (each[~lost] for each in self._followed)
            waited = waited[~lost]
        persistence = min(1.0, max(0.0, self._carried / self._stepped))
        expected = self._places + self._velocities * (persistence * np.minimum(waited, 3))[:, None]
        old, new = _pairs(expected, places, self.reach, 0.5 * self.length, 1 / np.sqrt(waited))

        velocities, former = np.zeros(places.shape), self._velocities[old]
        velocities[new] = steps = (places[new] - self._places[old]) / waited[old, None]
        self._carried, self._stepped = self._carried + np.vdot(steps, former), self._stepped + np.vdot(former, former)
        rows["track"] = -1
        rows["track"][new] = self._last["track"][old]
        if len(old) and (late := waited[old] > 1).any():
            self.gaps.append((self._last[old[late]], rows[new[late]]))
        if len(new) < len(rows):
            self._name_newcomers(rows, places)
        rows["leap"], self._scene = scene != self._scene, scene

        current: tuple[NDArray[Any], ...] = rows, places, velocities
        if len(old) < len(waited):
            unseen = np.delete(np.arange(len(waited)), old)
            current = tuple(
                np.concatenate([now, was[unseen]]) for now, was in zip(current, self._followed, strict=True)
            )
        self._last, self._places, self._velocities = current
        return rows

    @property
    def _followed(self) -> tuple[Rows, NDArray[Any], NDArray[Any]]:
        return self._last, self._places, self._velocities

    def _name_newcomers(self, rows: Rows, places: NDArray[Any]) -> None:
        fresh = np.flatnonzero(rows["track"] < 0)
        old, new = _pairs(
            _places(self._hidden), places[fresh], 2.5 * self.length, self.length, np.ones(len(self._hidden))
        )
        rows["track"][fresh[new]] = self._hidden["track"][old]
        self.gaps.append((self._hidden[old], rows[fresh[new]]))
        self._hidden, fresh = np.delete(self._hidden, old), np.delete(fresh, new)
        rows["track"][fresh] = self._count + np.arange(len(fresh))
        self._count += len(fresh)


def _places(rows: Rows) -> NDArray[np.float64]:
    places = np.empty((len(rows), 3))
    places[:, 0], places[:, 1], places[:, 2] = rows["x"], rows["y"], rows["arena"] * _APART
    return places


def _pairs(
    expected: NDArray[Any], found: NDArray[Any], reach: float, usual: float, claims: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The indices of the best matches within `reach`. Cost grows with the logarithm of distance, so that one animal's
    dart past another is not explained as two middling steps."""
    old, new = np.arange(len(expected)), np.arange(len(found))
    sure_old = sure_new = old[:0]
    if min(len(old), len(new)) > _FEW:
        distances, nearest = KDTree(found).query(expected, 2)
        nearest = nearest[:, 0]
        sure = (distances[:, 0] < np.minimum(reach, 0.4 * distances[:, 1])) & (np.bincount(nearest)[nearest] == 1)
        sure_old, sure_new = old[sure], nearest[sure]
        old, new = old[~sure], np.delete(new, sure_new)
    squares = cdist(expected[old], found[new], "sqeuclidean")
    gains = np.log(np.maximum(1, (usual**2 + reach**2) / (usual**2 + squares))) * claims[old, None]
    first, second = linear_sum_assignment(gains, maximize=True)
    kept = gains[first, second] > 0
    return np.concatenate([sure_old, old[first[kept]]]), np.concatenate([sure_new, new[second[kept]]])
