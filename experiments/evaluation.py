"""`evaluate`: a shipped model's whole pipeline, on new labelled data."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mozzie.audit.copies import inspect_files
from mozzie.config.data import DataSettings
from mozzie.config.documents import validate
from mozzie.config.experiment import merge, nest
from mozzie.config.loading import require_known
from mozzie.errors import InputError
from mozzie.experiments.library_log import library_log
from mozzie.experiments.predictions import answer_table, blank_table, in_file_order
from mozzie.experiments.reporting import with_slices, write_results
from mozzie.experiments.study.run_folder import require_free_folder
from mozzie.report.content import Report
from mozzie.report.terminal import print_summary
from mozzie.scoring.comparisons import compare_by_class
from mozzie.scoring.results import score
from mozzie.serving.items import Item
from mozzie.serving.model import Model
from mozzie.serving.seen import seen_by
from mozzie.tables.samples import Samples, read_samples
from mozzie.tables.writing import write_table
from mozzie.terminal import progress, say, warn

NEW, OLD = "model", "against"


def evaluate(
    model: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    against: str | Path | None = None,
    prompts: Mapping[str, str] | None = None,
    keep_seen: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Write predictions, results and a report to `out`, and return the table of `results.csv`.

    Whatever either model was trained on is left out, unless `keep_seen`. `prompts` gives a CLIP model other
    inference prompts, by class. `overrides` say how the table is read.
    """
    out = Path(out)
    require_free_folder(out)
    models = {NEW: Model(model)} | ({OLD: Model(against)} if against else {})
    card = models[NEW].card
    if len({each.card.media for each in models.values()}) > 1:
        raise InputError("One model is for photos and the other for videos.")
    reading = _reading(list(models.values()), overrides or {})
    with library_log():
        samples = _unseen(inspect_files(read_samples(Path(data), reading)), list(models.values()), keep_seen)
        notes = list(samples.notes)
        if prompts:
            _use_prompts(models[NEW], prompts)
            notes.append("With other prompts, the model's calibration and cut-off no longer apply.")
        classes = _classes(list(models.values()), samples, notes)
        tables = [_predictions(each, samples).assign(variant=name, fold=0) for name, each in models.items()]
        predictions = in_file_order(with_slices(pd.concat(tables, ignore_index=True), samples.rows, reading.slice_by))
        verdicts = compare_by_class(predictions, classes, NEW, OLD, vote=card.vote) if against else None
        report = Report(
            "evaluation",
            predictions,
            classes,
            score(predictions, classes, vote=card.vote),
            marks=list(dict.fromkeys([*samples.marks, *(f"model: {mark}" for mark in card.marks)])),
            notes=["The whole pipeline is scored: a file with no single detection counts as an error.", *notes],
            reference=NEW,
            slice_by=reading.slice_by,
            vote=card.vote,
            picture_of=lambda file, frame: _picture(models[NEW], samples, file, frame),
            extra_tables={} if verdicts is None else {"Sensitivity by class, against the other model": verdicts},
        )
        write_results(report, out)
    print_summary(report)
    if verdicts is not None:
        write_table(verdicts, out / "comparison.csv")
        print(f"\nSensitivity by class, against the other model:\n{verdicts.round(3).to_string(index=False)}")
    say(f"Files: {out}")
    return report.results


def _reading(models: list[Model], overrides: Mapping[str, Any]) -> DataSettings:
    """Labels are read into the models' own classes, by the spellings that they were trained with."""
    stored = [{key: each.card.settings[key] for key in ("media", "tasks", "missing")} for each in reversed(models)]
    known = [
        {"tasks": {task.name: {"classes": dict.fromkeys(task.classes, ())} for task in each.card.tasks}}
        for each in models
    ]
    return validate(DataSettings, merge(known[0], *stored, nest(overrides)), "--set")


def _unseen(samples: Samples, models: list[Model], keep: bool) -> Samples:
    files, related = np.any([seen_by(each.folder, samples) for each in models], axis=0)
    seen = files | related
    if not seen.any():
        return samples
    kin = "specimen" if samples.media == "photos" else "cohort"
    more = (related & ~files).sum()
    others = f", and the {kin} of {more:,} more" if more else ""
    found = f"Training saw {files.sum():,} of these files or their copies{others}."
    if seen.all() and not keep:
        raise InputError(f"{found} Nothing new is left to score. To score them all the same, pass --keep-seen.")
    if keep:
        note = f"{found} They are scored all the same, so the scores are too high for new data."
        samples = replace(samples, marks=(*samples.marks, "seen in training"))
    else:
        note = f"{found} They are left out; if the ids match by chance, pass --keep-seen."
        samples = replace(samples, rows=samples.rows[~seen].reset_index(drop=True))
    warn(note)
    return replace(samples, notes=(*samples.notes, note))


def _classes(models: list[Model], samples: Samples, notes: list[str]) -> dict[str, list[str]]:
    classes: dict[str, list[str]] = {}
    for task in models[0].card.tasks:
        if task.name in samples.classes:
            theirs = [
                name
                for each in models
                for other in each.card.tasks
                if other.name == task.name
                for name in other.classes
            ]
            classes[task.name] = list(dict.fromkeys(theirs))
            if strange := [name for name in samples.classes[task.name] if name not in task.classes]:
                notes.append(f"The model has no {task.name} called {', '.join(strange)}; those rows count as errors.")
    if not classes:
        raise InputError(f"The data has no labels for {' or '.join(task.name for task in models[0].card.tasks)}.")
    return classes


def _use_prompts(model: Model, prompts: Mapping[str, str]) -> None:
    if model.card.settings["network"] not in ("clip", "clip_lstm"):
        raise InputError("Only a CLIP model classifies by prompts.")
    from mozzie.experiments.shipping import prompt_vectors

    require_known("class", prompts, model.card.tasks[0].classes)
    model.prompt_vectors = prompt_vectors(model.folder, prompts)


def _predictions(model: Model, samples: Samples) -> pd.DataFrame:
    card, rows = model.card, samples.rows
    rows = rows.assign(**{task.name: "" for task in card.tasks if task.name not in rows})
    items = (Item(file, Path(path)) for file, path in zip(rows["file"], rows["path"], strict=True))
    seen = list(progress(model.observe_all(items), "Predicting", len(rows)))
    statuses = np.array([each.status for each in seen])
    level = "image" if card.view is None else "video" if card.view.mask == "kinematics" else "frame"
    tables = [blank_table(rows[statuses != "ok"], card.tasks, statuses[statuses != "ok"])]
    if answered := [each for each in seen if each.unfamiliar is not None]:
        positions = np.repeat(np.flatnonzero(statuses == "ok"), [len(each.chances[0]) for each in answered])
        chances = [np.concatenate(task) for task in zip(*(each.chances for each in answered), strict=True)]
        frames = [frame for each in answered for frame in each.frames] if level == "frame" else [None] * len(positions)
        unfamiliar = np.concatenate([each.unfamiliar for each in answered])
        columns = {"frame": pd.array(frames, dtype="Int64"), "unfamiliar": unfamiliar, "status": "ok"}
        tables.append(answer_table(rows.iloc[positions], card.tasks, chances, **columns))
    table = pd.concat(tables, ignore_index=True).assign(level=level)
    return table[table["task"].isin(samples.classes)]


def _picture(model: Model, samples: Samples, file: str, frame: int | None) -> np.ndarray:
    path = samples.rows.loc[samples.rows["file"] == file, "path"].iloc[0]
    seen, inputs = model.prepare(Item(file, Path(path)))
    if inputs is None or inputs.ndim != 4:
        return np.zeros((8, 8, 3), np.uint8)
    return np.asarray(inputs[list(seen.frames).index(frame or 0) if frame in seen.frames else len(inputs) // 2])
