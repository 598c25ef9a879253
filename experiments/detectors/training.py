"""A detector folder from boxes, from videos alone, or from given weights. `unboxed` has one from photos alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from mozzie.config.data import BOX_COLUMNS
from mozzie.config.detection import DetectorSettings
from mozzie.detection.boxes import Picture
from mozzie.detection.detector import Finder
from mozzie.detection.detector_card import GRAPH, WEIGHTS, read_info
from mozzie.detection.examples import Annotated, spread_over
from mozzie.detection.sheet import box_sheet
from mozzie.errors import InputError
from mozzie.experiments.detectors.job import FASTER_RCNN, DetectorJob, run_job
from mozzie.files import file_digest


def fit_detector(
    train: pd.DataFrame,
    val: pd.DataFrame,
    settings: DetectorSettings,
    seed: int = 0,
    class_column: str | None = None,
    pretrained: bool = True,
) -> Path:
    """Train on rows with `path, digest, cx, cy, w, h`, a row per box. `val` chooses the threshold.

    Rows with no box are left out; a box of no size marks a picture without animals. With a column `frame`, the paths
    are videos. With `class_column`, the detector also names that column's classes, in `Detector.classes`.
    Without `pretrained`, nothing is downloaded.
    """
    _refuse_table_only(settings)
    return run_job(boxes_job(train, val, settings, seed, class_column, pretrained))


def bootstrap_detector(
    paths: Sequence[Path], settings: DetectorSettings, seed: int = 0, region: tuple[float, ...] | None = None
) -> Path:
    """Train on the animals that move in these videos. It needs no boxes and sees no labels."""
    _refuse_table_only(settings)
    if not paths:
        raise InputError("There are no videos to learn a detector from.")
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(f"Cannot read the video {missing[0]}: no such file.")
    by_content = {file_digest(path): path.absolute() for path in paths}
    videos = [Annotated(path=path, digest=digest, boxes=[]) for digest, path in sorted(by_content.items())]
    return run_job(DetectorJob(source="videos", settings=settings, seed=seed, region=region, train=videos))


def given_detector(settings: DetectorSettings, media: Literal["photos", "videos"]) -> Path:
    """The detector folder for `settings.weights`, which is such a folder or an ultralytics .pt file."""
    if not settings.weights:
        raise InputError("No detector weights were given.")
    path = Path(settings.weights).expanduser().absolute()
    if path.suffix == ".pt" and not path.is_dir():
        source: Literal["import_photos", "import_videos"] = "import_photos" if media == "photos" else "import_videos"
        return run_job(DetectorJob(source=source, settings=DetectorSettings(model=str(path))))
    info = read_info(path)
    for name in GRAPH, WEIGHTS:
        info.intact(path / name)
    if info.tiled != (media == "videos"):
        other = "videos" if media == "photos" else "photos"
        raise InputError(f"The detector in {path} was trained for {other}, and these are {media}.")
    return path


def boxes_job(
    train: pd.DataFrame,
    val: pd.DataFrame,
    settings: DetectorSettings,
    seed: int,
    class_column: str | None,
    pretrained: bool,
) -> DetectorJob:
    classes = ["mosquito"]
    if class_column:
        train = train[train[class_column].notna() & (train[class_column] != "")]
        classes = sorted(train[class_column].astype(str).unique())
        train = train.assign(class_index=train[class_column].astype(str).map(classes.index))
    pictures = annotated(train)
    if not any(picture.boxes for picture in pictures):
        raise InputError("The training rows have no boxes, so no detector can be trained.")
    source: Literal["frames", "photos"] = "frames" if "frame" in train else "photos"
    return DetectorJob(
        source=source,
        settings=settings,
        seed=seed,
        pretrained=pretrained,
        classes=classes,
        train=pictures,
        val=annotated(val),
    )


def annotated(rows: pd.DataFrame) -> list[Annotated]:
    """The rows that have a box, gathered by picture."""
    pictures: dict[tuple[str, int | None], Annotated] = {}
    for row in rows.dropna(subset=BOX_COLUMNS).to_dict("records") if len(rows) else ():
        path, frame = Path(row["path"]).absolute(), int(row["frame"]) if "frame" in row else None
        if (str(path), frame) not in pictures:
            digest = row.get("digest") or file_digest(path)
            pictures[str(path), frame] = Annotated(path=path, digest=digest, frame=frame, boxes=[])
        if row["w"] > 0 and row["h"] > 0:
            box = row["cx"], row["cy"], row["w"], row["h"], row.get("class_index", 0)
            pictures[str(path), frame].boxes.append(box)
    return list(pictures.values())


def found_sheet(finder: Finder, rows: pd.DataFrame) -> Picture:
    """Some of the rows' pictures, with what the finder finds in them and with their true boxes, if they have any."""
    columns, count = (2, 6) if finder.info.tiled or finder.info.span else (6, 24)
    shown = rows[rows["path"].isin(spread_over(rows["path"].unique().tolist(), count))]
    boxes = shown.reindex(columns=BOX_COLUMNS).fillna(0)
    items = spread_over(annotated(shown.assign(**{name: boxes[name] for name in BOX_COLUMNS})), count)
    pictures = (item.read(finder.counting_side) for item in items)
    return box_sheet(
        ((rgb, item.truth, finder.detect_all(rgb)) for item, rgb in zip(items, pictures, strict=True)), columns
    )


def _refuse_table_only(settings: DetectorSettings) -> None:
    if settings.model == FASTER_RCNN:
        raise InputError("faster_rcnn serves the comparison table only. Choose a YOLO model, such as yolo11n.")
