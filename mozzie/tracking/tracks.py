"""A video's tracks, found once and kept in the cache."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mozzie.cache import cached_folder
from mozzie.config.view import ViewSettings
from mozzie.detection.detector import Detector
from mozzie.detection.shapes import Shape, bounds_of, value_at
from mozzie.errors import InputError
from mozzie.files import file_digest
from mozzie.media.videos import stream_frames
from mozzie.tracking.arenas import lay_out
from mozzie.tracking.linking import frame_seconds, link, reach_of
from mozzie.tracking.locating import Watcher
from mozzie.tracking.rows import MOMENT, ROW, Rows, chunks, points, read_rows
from mozzie.tracking.verdicts import Verdict, judge
from mozzie.tracking.weeding import weed

RECIPE = 2  # Raise it when tracking changes, so that cached tracks and inputs are made again.
_COVER_MARGIN = 0.4  # Seconds. Fingertips show before a hand does.


@dataclass(frozen=True)
class Tracks:
    """Positions are where they would be in the first frame that is used, however the camera moves later."""

    file: Path
    moments: Rows
    width: int
    height: int
    timed: bool  # Without a frame rate, time is counted in frames.
    animal_length: float
    region: Shape | None
    arenas: list[Shape]
    overlays: list[Shape]
    verdict: Verdict

    @property
    def frames(self) -> int:
        return len(self.moments)

    @property
    def rate(self) -> float:
        duration = float(self.moments["time"][-1])
        return (self.frames - 1) / duration if duration > 0 else 1.0

    @cached_property
    def frame_seconds(self) -> float:
        return frame_seconds(self.moments)

    @property
    def used(self) -> Rows:
        """The numbers of the frames that nothing covers."""
        return np.flatnonzero(self.moments["scene"] >= 0)

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        return bounds_of(self.region, self.width, self.height)

    @property
    def diagonal(self) -> float:
        return float(np.hypot(self.width, self.height))

    def chunks(self) -> Iterator[Rows]:
        return chunks(self.file)

    def between(self, start: float, end: float) -> Rows:
        rows = read_rows(self.file)
        return np.array(rows[bisect_left(rows["time"], start - 1e-6) : bisect_right(rows["time"], end + 1e-6)])


def find_tracks(
    path: Path, view: ViewSettings, detector: Detector | None, on_frame: Callable[[], object] = lambda: None
) -> Tracks:
    """Without a detector, the animals are what moves and what looks just like it."""
    if not path.is_file():
        raise InputError(f"Cannot read the video {path}: no such file.")
    settings = view.model_dump(include={"frame_rate", "region", "arenas", "animals"})
    key = RECIPE, file_digest(path), detector and detector.digest, settings
    folder = cached_folder("tracks", key, lambda draft: _track(path, view, detector, draft, on_frame))
    facts = json.loads((folder / "facts.json").read_bytes())
    moments = np.fromfile(folder / "moments", MOMENT)
    return Tracks(folder / "rows", moments, **facts | {"region": view.region, "verdict": Verdict(*facts["verdict"])})


def _track(
    path: Path, view: ViewSettings, detector: Detector | None, folder: Path, on_frame: Callable[[], object]
) -> None:
    watcher = Watcher(path, view, detector)
    scene, (width, height) = watcher.scene, watcher.scene.size
    found, placed, linked = (folder / name for name in ("found", "placed", "linked"))
    moments, timed, length = _locate(path, watcher, view.frame_rate, found, on_frame)

    everywhere = read_rows(found)
    arenas, numbers = lay_out(view, scene, points(everywhere[:: 1 + len(everywhere) // 20_000 | 1]))
    del everywhere  # Windows cannot delete a file that is mapped.
    if missing := sorted(set(range(1, len(arenas) + 1)) - set(np.flatnonzero(np.bincount(numbers[::2, ::2].ravel())))):
        raise InputError(f"Arena {missing[0]} has no room in the video {path}, which is {width} by {height} pixels.")
    with placed.open("wb") as file:
        for rows in chunks(found):
            rows["arena"] = value_at(numbers, points(rows)).astype(int) - 1
            file.write(rows[rows["arena"] >= 0].tobytes())

    reach = reach_of(placed, length, frame_seconds(moments) if timed else 0, float(np.hypot(width, height)))
    gaps = link(placed, linked, moments, length, reach)
    tally = weed(linked, folder / "rows", gaps, moments, length, view.animals)
    verdict = judge(folder / "rows", moments, scene, tally, length, view.animals and view.animals * len(arenas))
    for step in found, placed, linked:
        step.unlink()
    moments.tofile(folder / "moments")
    overlays = [
        [
            scene.scale * number
            for number in (across.start, down.start, across.stop - across.start, down.stop - down.start)
        ]
        for down, across in scene.overlays
    ]
    facts: dict[str, Any] = {"width": width, "height": height, "timed": timed, "animal_length": length}
    facts |= {"arenas": arenas, "overlays": overlays, "verdict": verdict}
    (folder / "facts.json").write_text(json.dumps(facts))


def _locate(
    path: Path, watcher: Watcher, frame_rate: float | None, target: Path, on_frame: Callable[[], object]
) -> tuple[Rows, bool, float]:
    """Write each frame's positions. Returns the moments, whether they have times, and the animals' mean length."""
    log, count, lengths, time, timed = bytearray(), 0, 0.0, 0.0, True
    with target.open("wb") as file:
        for frame in stream_frames(path, grey=watcher.grey, halvings=watcher.halvings):
            animals = watcher(frame.pixels)
            stamp = frame.number / frame_rate if frame_rate else frame.time
            timed, time = stamp is not None, max(time, frame.number if stamp is None else stamp)
            log += np.array((time, -1 if animals is None else frame.recording, watcher.pose), MOMENT).tobytes()
            if animals is not None:
                rows = np.zeros(len(animals), ROW)
                rows["frame"], rows["time"] = frame.number, time
                rows["x"], rows["y"], own_lengths, rows["darkness"] = animals.T
                file.write(rows.tobytes())
                count, lengths = count + len(animals), lengths + own_lengths.sum()
            on_frame()
    moments: Any = np.frombuffer(log, MOMENT)
    margin = round(_COVER_MARGIN / frame_seconds(moments))
    covered = cv2.dilate((moments["scene"] < 0).view(np.uint8)[None], np.ones((1, 2 * margin + 1), np.uint8))[0] > 0
    recordings = np.where(covered, -1, moments["scene"])
    moments["scene"] = np.where(covered, -1, np.cumsum(np.diff(recordings, prepend=recordings[0]) != 0))
    return moments, timed, float(lengths / max(1, count))
