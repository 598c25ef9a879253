"""`mozzie detector`, and the table that compares detectors."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from mozzie.config.detection import DetectorSettings
from mozzie.config.loading import SHIPPED_FOR, load_experiment
from mozzie.datamodules.splits import make_folds
from mozzie.detection.annotations import annotated_media, read_annotations
from mozzie.detection.boxes import Boxes, Picture
from mozzie.detection.detector import Detector
from mozzie.detection.detector_card import GRAPH, GUESSED, INFO, WEIGHTS, read_info
from mozzie.detection.pasting import Paster
from mozzie.detection.scores import LOWEST_CONFIDENCE, constant_box, score_boxes
from mozzie.detection.sheet import SHEET, box_sheet
from mozzie.errors import InputError
from mozzie.experiments.detectors.job import run_job
from mozzie.experiments.detectors.training import (
    annotated,
    bootstrap_detector,
    boxes_job,
    fit_detector,
    found_sheet,
    given_detector,
)
from mozzie.experiments.detectors.unboxed import learn_finder
from mozzie.experiments.mlflow_runs import log_run
from mozzie.experiments.study.run_folder import require_free_folder
from mozzie.files import atomic
from mozzie.media.videos import sample_frames
from mozzie.outputs import replacing
from mozzie.parallel import in_threads
from mozzie.tables.samples import Samples
from mozzie.tables.writing import write_table
from mozzie.terminal import say
from mozzie.tracking.drawing import save_picture

_FOLDS, _VALIDATION_SHARE = 5, 0.125
_TABLE, _SPLITS = "comparison.csv", "splits.csv"


def detector(
    data: str | Path,
    out: str | Path,
    *,
    profile: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    compare: Sequence[str] = (),
) -> dict[str, float]:
    """Train a detector on `data`, leave it in `out`, and return its scores on the held-out groups.

    `data` is photos or videos, with boxes or without. The settings are those of the shipped experiment
    for that kind of media. With `detector.weights` among `overrides`, nothing is trained: that detector is converted
    and scored. `compare` names models to train on the same split, for `comparison.csv`.
    """
    data, out = Path(data), Path(out)
    base = load_experiment(SHIPPED_FOR[annotated_media(data, overrides)], profile, overrides).base
    settings, seed = base.detector, base.seed
    require_free_folder(out)
    samples = read_annotations(data, base)
    if compare and (samples.media == "videos" or "cx" not in samples.rows):
        raise InputError("Detectors are compared on photos with boxes, and these are not.")
    for note in samples.notes:
        say(note)
    rows = samples.rows.assign(role=_roles(samples, settings, seed))
    train, val, test = (rows[rows["role"] == role] for role in ("train", "val", "test"))
    say(", ".join(f"{role}: {count}" for role, count in rows.groupby("role")["group"].nunique().items()) + " groups.")

    files = [out / name for name in (INFO, SHEET, *[_TABLE] * bool(compare), GRAPH, WEIGHTS, _SPLITS)]
    given = Path(settings.weights or data).expanduser()
    with replacing(files, [data, given / GRAPH]):
        finder = Detector(_detector_folder(samples.media, train, val, settings, seed, base.pretrained))
        if "cx" in rows:
            scores = _score_on_boxes(finder, test if settings.weights else train, test)
            _print_scores(scores, "held-out groups", samples.marks)
            sheet = found_sheet(finder, test)
        elif samples.media == "photos":
            scores, sheet = _score_on_guesses(finder, samples), found_sheet(finder, rows)
        else:
            scores, sheet = _score_on_pasted(finder, test if len(test) else train, settings, seed)
            where = "held-out groups" if len(test) else "the training videos"
            _print_scores(scores, where, [*samples.marks, "pasted animals, not true boxes"])

        for name in (GRAPH, WEIGHTS):
            with atomic(out / name) as draft:
                shutil.copyfile(finder.folder / name, draft)
        replace(finder.info, scores=finder.info.scores | scores).write(out)
        save_picture(sheet, out / SHEET)
        write_table(rows[["file", "group", "role"]].drop_duplicates(), out / _SPLITS)
        if compare:
            table = compare_detectors(train, val, test, settings, compare, seed, base.pretrained)
            say(table.round(3).to_string(index=False))
            write_table(table, out / _TABLE)
    log_run("detector", finder.info.model, {**settings.model_dump(), "seed": seed}, scores, files[:-3])
    say(f"The detector is in {out}. {SHEET} shows its boxes in red.")
    return scores


def compare_detectors(
    train: pd.DataFrame,
    val: pd.DataFrame,
    test: pd.DataFrame,
    settings: DetectorSettings,
    models: Sequence[str],
    seed: int,
    pretrained: bool = True,
) -> pd.DataFrame:
    """A row per model, trained alike. Size is that of the float32 weights; time is torch's, a photo at a time."""
    photos = annotated(test)
    if not photos:
        raise InputError("The test rows have no boxes, so detectors cannot be compared.")
    table = []
    for model in models:
        job = boxes_job(train, val, settings.model_copy(update={"model": model}), seed, None, pretrained)
        info = read_info(run_job(job.model_copy(update={"compare_on": photos})))
        table.append(
            {
                # ultralytics' YOLOv5 is the anchor-free YOLOv5u, not the paper's anchored model.
                "model": f"{model}u" if model in {f"yolov5{size}" for size in "nsmlx"} else info.model,
                "start": job.start,
                "epochs": settings.epochs,
                "image_size": settings.image_size,
                "parameters": info.parameters,
                **{name: info.scores[name] for name in ("megabytes", "mAP50", "mAP50-95", "seconds_per_100")},
            }
        )
    return pd.DataFrame(table)


def _roles(samples: Samples, settings: DetectorSettings, seed: int) -> Sequence[str]:
    rows, groups = samples.rows, samples.rows["group"].nunique()
    if settings.weights:
        return ["test"] * len(rows)
    if samples.media == "photos" and "cx" not in rows:
        return ["train"] * len(rows)  # A finder holds back its own validation photos.
    if groups < 3:
        if "cx" in rows:
            raise InputError(f"There are boxes in {groups} of the 3 groups needed to train, validate and test.")
        return ["train"] * len(rows)
    strata = (
        rows[next(iter(samples.classes))] if samples.media == "photos" and samples.classes else rows["group"].str[:0]
    )
    roles = make_folds(rows["group"], strata, min(_FOLDS, groups), _VALIDATION_SHARE, seed)[0]
    # The bootstrap draws its own validation pictures.
    return [role if "cx" in rows or role == "test" else "train" for role in roles.tolist()]


def _detector_folder(
    media: Literal["photos", "videos"],
    train: pd.DataFrame,
    val: pd.DataFrame,
    settings: DetectorSettings,
    seed: int,
    pretrained: bool,
) -> Path:
    if settings.weights:
        return given_detector(settings, media)
    if "cx" in train:
        return fit_detector(train, val, settings, seed, pretrained=pretrained)
    if media == "videos":
        return bootstrap_detector([Path(path) for path in train["path"]], settings, seed)
    folder, reason = learn_finder(train, settings, pretrained, from_crops=True)
    if not folder:
        raise InputError(f"The photos have no boxes, and {reason}. Draw boxes on some of them to train a detector.")
    say(f"The photos have no boxes, so {reason}.")
    return folder


def _score_on_boxes(finder: Detector, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    items = annotated(test)
    found = in_threads(lambda item: finder.detect_all(item.read(finder.counting_side), LOWEST_CONFIDENCE), items)
    return _scores(finder, list(found), [item.truth for item in items], [item.truth for item in annotated(train)])


def _score_on_guesses(finder: Detector, samples: Samples) -> dict[str, float]:
    """Photos without boxes have no truth. A finder that was learnt from them has its agreement with the guesses."""
    if finder.info.trained_on != GUESSED:
        return {}
    scores = {name.removeprefix("val_"): value for name, value in finder.info.scores.items() if name[:4] == "val_"}
    _print_scores(scores, "its validation photos", [*samples.marks, "guessed boxes, not true ones"])
    return scores


def _score_on_pasted(
    finder: Detector, rows: pd.DataFrame, settings: DetectorSettings, seed: int
) -> tuple[dict[str, float], Picture]:
    """Videos without boxes have no truth but pasted animals. The sheet shows real frames."""
    paths, rng = [Path(path) for path in rows["path"]], np.random.default_rng([seed, 1])
    paster = Paster(paths, settings.tile_size, rng)
    pictures = [paster.draw_frame(rng) for _ in range(40)]
    true = [picture.fractions for picture in pictures]
    scores = _scores(finder, [finder.detect(picture, LOWEST_CONFIDENCE) for picture, _ in pictures], true, true)
    frames = [frame.pixels for path in paths[:6] for frame in sample_frames(path, -(-6 // len(paths)))][:6]
    return scores, box_sheet(((frame, np.zeros((0, 4)), finder.detect(frame)) for frame in frames), 2)


def _scores(finder: Detector, found: Sequence[Boxes], true: list[Boxes], typical: list[Boxes]) -> dict[str, float]:
    constant = score_boxes([constant_box(typical)] * len(true), true, 0)
    return score_boxes(found, true, finder.info.threshold) | {f"constant_{name}": v for name, v in constant.items()}


def _print_scores(scores: dict[str, float], where: str, marks: Sequence[str]) -> None:
    names = [name for name in scores if not name.startswith("constant_")]
    rows = {"detector": "", "constant box": "constant_"}
    table = pd.DataFrame([[scores.get(prefix + name) for name in names] for prefix in rows.values()], [*rows], names)
    say(f"Scores on {where}{' (' + '; '.join(marks) + ')' if marks else ''}:")
    say(table.dropna().to_string(float_format="{:.3f}".format))
