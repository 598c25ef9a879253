"""`mozzie track`: tracks, statistics, an overlay and a heat-map for each video."""

import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from mozzie.config.detection import DetectorSettings
from mozzie.detection.detector import Detector
from mozzie.errors import InputError
from mozzie.experiments.detectors.training import bootstrap_detector, given_detector
from mozzie.files import atomic, require_folder
from mozzie.media.finding import VIDEO_SUFFIXES, find_media
from mozzie.media.videos import count_frames, probe
from mozzie.tables.writing import as_text, write_table
from mozzie.terminal import progress_bar, say, warn
from mozzie.tracking.drawing import write_heat_map, write_overlay
from mozzie.tracking.kinematics import statistics
from mozzie.tracking.tracks import Tracks, find_tracks


def track(
    videos: Sequence[str | Path],
    out: str | Path,
    *,
    detector: str | Path | None = None,
    method: Literal["detector", "motion"] = "detector",
    scale: float | None = None,
    frame_rate: float | None = None,
    overlay: bool = True,
    settings: DetectorSettings | None = None,
) -> pd.DataFrame:
    """Track the animals in `videos`, which are files or folders, and return the statistics, a row per video.

    `scale` is in millimetres per pixel. `frame_rate` replaces the files' own timing. With no `detector` (a folder or
    a .pt file), one is learnt from the videos with `settings`. `out` gets `tracks.csv`, `statistics.csv`, and for each
    video a heat-map in `occupancy/` and a copy with the tracks drawn on it in `overlays/`.
    """
    out = Path(out)
    require_folder(out)
    _check_call(detector, method, {"scale": scale, "frame rate": frame_rate})
    paths = _video_files(videos, out)
    for path in paths:
        if not probe(path).rate and not frame_rate:
            warn(f"{path} does not state its frame rate, so its times are blank and its statistics count in frames.")
    finder = None
    if detector:
        finder = Detector(given_detector(DetectorSettings(weights=str(detector)), "videos"))
    elif method == "detector":
        say("No detector was given, so one is learnt from the animals that move.")
        finder = Detector(bootstrap_detector(paths, settings or DetectorSettings()))

    found, summary = {}, []
    with progress_bar() as bar:
        task = bar.add_task("Tracking", total=sum(map(count_frames, paths)))
        for path, name in zip(paths, _output_names(paths), strict=True):
            tracks = found[str(path)] = find_tracks(path, finder, frame_rate, partial(bar.advance, task))
            summary.append({"video": str(path), **_summary(path, tracks, scale)})
            write_heat_map(path, tracks, out / "occupancy" / f"{name}.png")
            if overlay:
                write_overlay(path, tracks, out / "overlays" / f"{name}.mp4")
    _write_tracks(found, out / "tracks.csv")
    table = pd.DataFrame(summary)
    write_table(table, out / "statistics.csv")
    say(f"Wrote the tracks and statistics of {len(paths)} video{'s' * (len(paths) > 1)} to {out}.")
    return table


def _check_call(detector: str | Path | None, method: str, numbers: dict[str, float | None]) -> None:
    if method not in ("detector", "motion"):
        raise InputError(f"There is no tracking method '{method}'. Choose detector or motion.")
    if detector and method == "motion":
        raise InputError("The method 'motion' uses no detector. Leave out one of the two.")
    for name, value in numbers.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"The {name} must be a positive number, not {value}.")


def _video_files(videos: Sequence[str | Path], out: Path) -> list[Path]:
    """Each video once. Overlays from an earlier run into the same folder are not input."""
    overlays = (out / "overlays").resolve()
    files: dict[Path, Path] = {}
    for given in map(Path, videos):
        inside = [given]
        if given.is_dir():
            inside = [path for path in find_media(given, VIDEO_SUFFIXES) if overlays not in path.resolve().parents]
        if not inside:
            raise InputError(f"There are no videos in {given}.")
        files |= {path.resolve(): path for path in inside}
    if not files:
        raise InputError("No videos were given.")
    return list(files.values())


def _output_names(paths: list[Path]) -> list[str]:
    """The files' stems where those differ, else their paths below the folder that they share."""
    if len({path.stem.casefold() for path in paths}) == len(paths):
        return [path.stem for path in paths]
    shared = os.path.commonpath([path.resolve().parent for path in paths])
    return [str(path.resolve().relative_to(shared)) for path in paths]


def _summary(path: Path, tracks: Tracks, scale: float | None) -> dict[str, object]:
    sizes = [(len(rows), int(rows["track"].max()) + 1) for rows in tracks.chunks()]
    if not sizes:
        warn(f"No animals were found in {path}, so its statistics are blank.")
    values = statistics(tracks, scale or 1.0)
    if not tracks.timed:
        values["bouts_per_minute"] = values["bout_seconds"] = math.nan
    return {
        "frames": tracks.frames,
        "seconds": tracks.frames / tracks.rate if tracks.timed else math.nan,
        "animals": sum(rows for rows, _ in sizes) / tracks.frames,
        "tracks": max((count for _, count in sizes), default=0),
        **(values if sizes else dict.fromkeys(values, math.nan)),
        "speed_unit": f"{'mm' if scale else 'px'}/{'s' if tracks.timed else 'frame'}",
    }


def _write_tracks(found: dict[str, Tracks], target: Path) -> None:
    with atomic(target) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write("video,frame,time,track,x,y\n")
        for video, tracks in found.items():
            for rows in tracks.chunks():
                columns = {
                    "video": as_text(video),
                    "frame": rows["frame"],
                    "time": rows["time"].round(6) if tracks.timed else np.nan,
                    "track": rows["track"],
                    **{axis: rows[axis].astype(float).round(2) for axis in "xy"},
                }
                pd.DataFrame(columns).to_csv(file, header=False, index=False, lineterminator="\n")
