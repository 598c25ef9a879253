"""`mozzie track`: tracks, statistics, a verdict and pictures for each video."""

import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from mozzie.config.detection import DetectorSettings
from mozzie.config.documents import validate
from mozzie.config.view import ViewSettings
from mozzie.detection.detector import Detector
from mozzie.detection.shapes import Shape, bounds_of
from mozzie.errors import InputError
from mozzie.files import atomic, require_folder
from mozzie.media.finding import TABLE_SUFFIXES, VIDEO_SUFFIXES, find_media
from mozzie.media.videos import count_frames, probe
from mozzie.outputs import replacing
from mozzie.tables.notes import counted
from mozzie.tables.reading import read_table
from mozzie.tables.writing import as_text, write_table
from mozzie.terminal import progress_bar, say, warn
from mozzie.tracking.drawing import first_picture, write_detections, write_heat_map, write_overlay
from mozzie.tracking.kinematics import statistics
from mozzie.tracking.tracks import Tracks, find_tracks

_PICTURES = {"detections": "png", "occupancy": "png", "overlays": "mp4"}
_SHAPE_COLUMNS = ["left", "top", "width", "height"], ["x", "y", "radius"], ["shape"]
_LEARNING = DetectorSettings(epochs=15)  # Enough for a detector that need only pick out the animals at rest.


def track(
    videos: Sequence[str | Path],
    out: str | Path,
    *,
    detector: str | Path | None = None,
    method: Literal["detector", "motion"] = "detector",
    region: str | Shape | None = None,
    arenas: str | Path | Sequence[Shape] | None = None,
    animals: int | None = None,
    scale: float | None = None,
    frame_rate: float | None = None,
    overlay: bool = True,
    settings: DetectorSettings | None = None,
) -> pd.DataFrame:
    """Track the animals in `videos`, which are files or folders, and return the statistics, a row per video.

    `region` is a shape, and `arenas` a grid such as "6x8", shapes, or a table of shapes. `animals` is the number in
    each arena. `scale` is in millimetres per pixel. `frame_rate` replaces the files' own timing. With no `detector`
    (a folder or a .pt file), one is learnt from the videos with `settings`. docs/tracking.md lists what `out` gets.
    """
    out = Path(out)
    require_folder(out)
    _check_call(detector, method)
    table = Path(str(arenas)) if str(arenas).lower().endswith(tuple(TABLE_SUFFIXES)) else None
    given = {"region": region, "arenas": _shapes_in(table) if table else arenas, "animals": animals}
    view = validate(ViewSettings, given | {"scale": scale, "frame_rate": frame_rate}, "track")
    paths = _video_files(videos, out)
    for path in paths:
        if not probe(path).rate and not frame_rate:
            warn(f"{path} does not state its frame rate, so its times are blank and its statistics count in frames.")
    kinds = list(_PICTURES.items())[: 2 + overlay]
    pictures = [[out / kind / f"{name}.{suffix}" for kind, suffix in kinds] for name in _output_names(paths)]
    targets = [out / f"{name}.csv" for name in ("tracks", "statistics", "arenas")]

    with replacing([*targets, *(file for own in pictures for file in own)], [*paths, *filter(None, [table])]):
        finder = _detector(paths, detector, settings, view) if method == "detector" else None
        found, summaries, by_arena = {}, [], []
        with progress_bar() as bar:
            task = bar.add_task("Tracking", total=sum(map(count_frames, paths)))
            for path, (detections, heat_map, *film) in zip(paths, pictures, strict=True):
                tracks = found[str(path)] = find_tracks(path, view, finder, partial(bar.advance, task))
                whole, *parts = _summaries(path, tracks, scale)
                summaries.append(whole)
                by_arena += parts
                first = first_picture(path, tracks)
                write_detections(first, tracks, detections)
                write_heat_map(first, tracks, heat_map)
                if film:
                    write_overlay(path, tracks, *film)
        _write_tracks(found, targets[0], with_arenas=bool(view.arenas))
        write_table(pd.DataFrame(summaries), targets[1])
        write_table(pd.DataFrame(by_arena), targets[2])
    say(f"Wrote the tracks and statistics of {counted(len(paths), 'video')} to {out}.")
    say(f"The pictures in {out / 'detections'} show what was found.")
    return pd.DataFrame(summaries)


def _detector(
    paths: list[Path], given: str | Path | None, settings: DetectorSettings | None, view: ViewSettings
) -> Detector:
    from mozzie.experiments.detectors.training import bootstrap_detector, given_detector

    if given:
        return Detector(given_detector(DetectorSettings(weights=str(given)), "videos"))
    say("No detector was given, so one is learnt from the animals that move.")
    return Detector(bootstrap_detector(paths, settings or _LEARNING, region=view.region))


def _shapes_in(path: Path) -> list[str]:
    table = read_table(path, expected=[name for names in _SHAPE_COLUMNS for name in names]).rename(columns=str.lower)
    for names in _SHAPE_COLUMNS:
        if set(names) <= set(table):
            return [
                ",".join(cell.replace(",", ".") if len(row) > 1 else cell for cell in row)
                for row in table[names].values
            ]
    choices = "; ".join(", ".join(names) for names in _SHAPE_COLUMNS)
    raise InputError(f"The table of arenas {path} needs one of these sets of columns: {choices}.")


def _check_call(detector: str | Path | None, method: str) -> None:
    if method not in ("detector", "motion"):
        raise InputError(f"There is no tracking method '{method}'. Choose detector or motion.")
    if detector and method == "motion":
        raise InputError("The method 'motion' uses no detector. Leave out one of the two.")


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


def _summaries(path: Path, tracks: Tracks, scale: float | None) -> list[dict[str, Any]]:
    """The video's row, and then each arena's. Statistics are blank where they cannot be trusted."""
    verdict = tracks.verdict
    if verdict.status != "ok":
        warn(f"{path}: {verdict.sentence} Its statistics are blank.")
    elif verdict.left_out:
        say(f"{path}: {verdict.sentence}")
    whole, *parts = measured = statistics(tracks, scale or 1.0)
    for values in measured:
        if not tracks.timed:
            values |= dict.fromkeys(["bouts_per_minute", "bout_seconds", "pause_seconds"], math.nan)
        if verdict.status == "doubtful" or not values["animals"]:
            values |= dict.fromkeys(values, math.nan) | ({} if verdict.status == "doubtful" else {"animals": 0})
    unit = f"{'mm' if scale else 'px'}/{'s' if tracks.timed else 'frame'}"
    rows = [
        {
            "video": str(path),
            "frames": tracks.frames,
            "seconds": tracks.frames / tracks.rate if tracks.timed else math.nan,
            "animals": whole["animals"],
            "tracks": max((int(rows["track"].max()) + 1 for rows in tracks.chunks()), default=0),
            **whole,
            "speed_unit": unit,
            "verdict": verdict.status,
            "frames_used": verdict.frames_used,
            "count_steadiness": verdict.steadiness,
            "left_out": "; ".join(verdict.left_out),
            "doubts": "; ".join(verdict.doubts),
        }
    ]
    for number, (shape, values) in enumerate(zip(tracks.arenas, parts, strict=True), start=1):
        left, top, right, bottom = bounds_of(shape, tracks.width, tracks.height)
        place = {"left": left, "top": top, "width": right - left, "height": bottom - top}
        rows.append({"video": str(path), "arena": number, **values, "speed_unit": unit, **place})
    return rows


def _write_tracks(found: dict[str, Tracks], target: Path, *, with_arenas: bool) -> None:
    with atomic(target) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write(f"video,frame,time,track,x,y{',arena' * with_arenas}\n")
        for video, tracks in found.items():
            for rows in tracks.chunks():
                columns = {
                    "video": as_text(video),
                    "frame": rows["frame"],
                    "time": rows["time"].round(6) if tracks.timed else np.nan,
                    "track": rows["track"],
                    **{axis: rows[axis].astype(float).round(2) for axis in "xy"},
                    **({"arena": rows["arena"] + 1} if with_arenas else {}),
                }
                pd.DataFrame(columns).to_csv(file, header=False, index=False, lineterminator="\n")
