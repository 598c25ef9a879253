"""A video's tracks: detections linked by trackpy. They live in a cached file, so memory stays flat."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from mozzie.detection.detector import Detector
from mozzie.environment import cache_dir
from mozzie.files import atomic, digest, file_digest
from mozzie.media.videos import probe, stream_frames
from mozzie.tracking.locating import DetectorLocator, MotionLocator

type Rows = NDArray[Any]
# x and y count from the middle of the top left pixel.
ROW = np.dtype([("frame", "<i4"), ("track", "<i4"), ("time", "<f8"), ("x", "<f4"), ("y", "<f4")])

_RECIPE = 1  # Raise it when tracking changes, so that cached tracks are made again.
_CHUNK = 500_000  # rows
_MEMORY_SECONDS = 0.5  # An animal that is lost for this long keeps its track.
_LINKING = Lock()  # All of trackpy's linkers share one counter.


@dataclass(frozen=True)
class Tracks:
    file: Path
    width: int
    height: int
    frames: int
    duration: float
    timed: bool  # Without a frame rate, time is counted in frames.
    animal_length: float

    @property
    def rate(self) -> float:
        return (self.frames - 1) / self.duration if self.duration > 0 else 1.0

    @property
    def diagonal(self) -> float:
        return float(np.hypot(self.width, self.height))

    def chunks(self) -> Iterator[Rows]:
        """All rows, in order of frame, some at a time."""
        with self.file.open("rb") as file:
            while len(rows := np.fromfile(file, ROW, _CHUNK)):
                yield rows

    def between(self, start: float, end: float) -> Rows:
        if not self.file.stat().st_size:
            return np.zeros(0, ROW)
        rows = np.memmap(self.file, ROW, "r")
        return np.array(rows[bisect_left(rows["time"], start - 1e-6) : bisect_right(rows["time"], end + 1e-6)])


def points(rows: Rows) -> NDArray[np.float64]:
    return np.column_stack([rows["x"], rows["y"]]).astype(np.float64)


def find_tracks(
    path: Path,
    detector: Detector | None,
    frame_rate: float | None = None,
    on_frame: Callable[[], object] = lambda: None,
) -> Tracks:
    """The tracks of the animals that the detector finds, or without one, of all that moves."""
    video = probe(path)
    folder = cache_dir("tracks") / digest(_RECIPE, file_digest(path), detector and detector.digest, frame_rate)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            with atomic(folder) as draft:
                draft.mkdir()
                facts = _locate(path, detector, frame_rate, draft / "found", on_frame)
                facts |= {"width": video.width, "height": video.height}
                _link(Tracks(draft / "found", **facts), draft / "rows")
                (draft / "found").unlink()
                (draft / "facts.json").write_text(json.dumps(facts))
    return Tracks(folder / "rows", **json.loads((folder / "facts.json").read_text()))


def by_frame(tracks: Tracks) -> Iterator[Rows]:
    """The rows of each frame in turn, for the frames without animals too."""
    number, held = 0, np.zeros(0, ROW)
    for chunk in tracks.chunks():
        held = np.concatenate([held, chunk])
        last = int(held["frame"][-1])  # The next chunk may hold more of this frame.
        *complete, held = np.split(held, np.searchsorted(held["frame"], np.arange(number + 1, last + 1)))
        yield from complete
        number = last
    yield held
    yield from (held[:0] for _ in range(number + 1, tracks.frames))


def _locate(
    path: Path, detector: Detector | None, frame_rate: float | None, target: Path, on_frame: Callable[[], object]
) -> dict[str, Any]:
    locator = DetectorLocator(detector) if detector else MotionLocator(path)
    count, lengths, time, timed, frames = 0, 0.0, 0.0, True, 0
    with target.open("wb") as file:
        for frame in stream_frames(path, grey=locator.grey):
            boxes = locator(frame.pixels)
            stamp = frame.number / frame_rate if frame_rate else frame.time
            timed, time = stamp is not None, max(time, frame.number if stamp is None else stamp)
            rows = np.zeros(len(boxes), ROW)
            rows["frame"], rows["time"], rows["x"], rows["y"] = frame.number, time, *(boxes[:, :2].T - 0.5)
            file.write(rows.tobytes())
            count, lengths, frames = count + len(boxes), lengths + boxes[:, 2:].max(1).sum(), frame.number + 1
            on_frame()
    return {"frames": frames, "duration": time, "timed": timed, "animal_length": float(lengths / max(1, count))}


def _link(found: Tracks, target: Path) -> None:
    from trackpy.linking import Linker

    reach = _reach(found)
    memory = max(2, round(_MEMORY_SECONDS * found.rate))
    # In a crowd, trackpy shortens the reach until the choices are few enough to try them all.
    options = {"memory": memory, "adaptive_stop": 1e-3, "adaptive_step": 0.75, "link_strategy": "recursive"}
    linker = Linker(reach, **options)
    numbers: dict[int, int] = {}  # trackpy's own numbers differ from run to run.
    with _LINKING, target.open("wb") as file:
        for frame, rows in enumerate(by_frame(found)):
            (linker.next_level if frame else linker.init_level)(points(rows), frame)
            rows["track"] = [numbers.setdefault(particle, len(numbers)) for particle in linker.particle_ids]
            file.write(rows.tobytes())


def _reach(found: Tracks) -> float:
    """How far an animal may go between two frames, judged by the steps seen throughout the video."""
    from scipy.spatial import KDTree

    steps, before = [np.zeros(0)], np.zeros(0, ROW)
    for frame, rows in enumerate(by_frame(found)):
        # Some 800 frames, at no regular interval: one could fall in step with a flicker or a repeated jolt.
        if len(rows) and len(before) and frame * 0.618034 % 1 < 800 / found.frames:
            steps.append(KDTree(points(before)).query(points(rows))[0])
        before = rows
    moves = np.concatenate(steps)
    moves = moves[moves > 1]
    brisk = float(np.quantile(moves, 0.9)) if len(moves) else 0.0
    return max(2.0, found.animal_length, min(2.5 * brisk, found.diagonal / 4))
