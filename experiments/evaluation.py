"""`evaluate`: a shipped model's whole pipeline, on new labelled data."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mozzie.audit.copies import inspect_files
from mozzie.config.data import DataSettings, Task
from mozzie.config.loading import require_known
from mozzie.errors import InputError
from mozzie.experiments.library_log import library_log
from mozzie.experiments.predictions import answer_table, blank_table, in_file_order
from mozzie.experiments.reporting import name_of, row_of, with_slices, write_results
from mozzie.experiments.study.run_folder import require_free_folder
from mozzie.outputs import replacing
from mozzie.preparation.inputs import table_boxes
from mozzie.report.content import Report
from mozzie.report.terminal import print_summary
from mozzie.scoring.comparisons import compare_by_class, compare_by_site
from mozzie.serving.answers import Answers
from mozzie.serving.card import find_model, read_card
from mozzie.serving.items import Item, reading_for
from mozzie.serving.model import Model
from mozzie.serving.seen import seen_by
from mozzie.tables.labels import read_labels
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.samples import Samples, read_samples
from mozzie.tables.writing import write_table
from mozzie.terminal import progress, say, warn

NEW, OLD = "model", "against"
_FILES = "predictions.csv", "results.csv", "report.html", "table.md", "table.tex"
_COMPARISONS = {
    "comparison.csv": "Sensitivity by class, against the other model",
    "sites.csv": "Accuracy by site, against the other model",
}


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
    models = {name: Model(find_model(Path(folder))) for name, folder in {NEW: model, OLD: against}.items() if folder}
    if len({each.card.media for each in models.values()}) > 1:
        raise InputError("One model is for photos and the other for videos.")
    reading = reading_for([each.card for each in models.values()], overrides or {})
    with replacing((out / name for name in (*_FILES, *_COMPARISONS)), [Path(data)]), library_log():
        samples = _unseen(inspect_files(read_samples(Path(data), reading)), list(models.values()), keep_seen)
        samples = _in_one_spelling(samples, list(models.values()), reading)
        if against:
            samples = _comparable(samples, models[NEW], models[OLD])
        if prompts:
            _use_prompts(models[NEW], prompts)
            samples = _noted(samples, "With other prompts, the model's calibration and cut-offs no longer apply.")
        report, comparisons = _report(models, samples, reading, Path(data))
        write_results(report, out)
        print_summary(report)
        for name, title in _COMPARISONS.items():
            (out / name).unlink(missing_ok=True)  # An earlier verdict would pass for this run's.
            if name in comparisons:
                write_table(comparisons[name].assign(marks="; ".join(report.marks)), out / name)
                print(f"\n{title}:\n{comparisons[name].round(3).to_string(index=False)}")
    say(f"Files: {out}")
    return report.results


def _report(
    models: Mapping[str, Model], samples: Samples, reading: DataSettings, data: Path
) -> tuple[Report, dict[str, pd.DataFrame]]:
    card, notes, items = models[NEW].card, list(samples.notes), _items(samples)
    classes = _classes(list(models.values()), samples, notes)
    tables = [
        _predictions(each, samples, items, notes if name == NEW else []).assign(variant=name, fold=0)
        for name, each in models.items()
    ]
    sliced = list(dict.fromkeys([*reading.slice_by, *["site"] * ("site" in samples.rows)]))
    predictions = in_file_order(with_slices(pd.concat(tables, ignore_index=True), samples.rows, sliced))
    voting = [name for name, each in models.items() if each.card.vote]
    comparisons = {}
    if OLD in models:
        comparisons["comparison.csv"] = compare_by_class(predictions, classes, NEW, OLD, vote=voting)
        comparisons["sites.csv"] = compare_by_site(predictions, classes, NEW, OLD, vote=voting)
    report = Report.of(
        "evaluation",
        predictions,
        classes,
        voting,
        subject=f"Evaluation on {counted(samples.rows['path'].nunique(), samples.media[:-1])} from {name_of(data)}.",
        is_evaluation=True,
        marks=list(dict.fromkeys([*samples.marks, *(f"model: {mark}" for mark in card.marks)])),
        notes=["The whole pipeline is scored: a file with no single detection counts as an error.", *notes],
        reference=NEW,
        slice_by=sliced,
        rules={task.name: task.rule for task in card.tasks},
        picture_of=partial(_picture, models[NEW], samples.rows, items),
        extra_tables={_COMPARISONS[name]: table for name, table in comparisons.items()},
    )
    return report, comparisons


def _noted(samples: Samples, note: str, kept: Any = slice(None)) -> Samples:
    warn(note)
    return replace(samples, rows=samples.rows[kept].reset_index(drop=True), notes=(*samples.notes, note))


def _unseen(samples: Samples, models: list[Model], keep: bool) -> Samples:
    files, related = np.any([seen_by(each.folder, samples) for each in models], axis=0)
    seen = files | related
    if not seen.any():
        return samples
    kin = "specimen" if samples.media == "photos" else "cohort"
    more = samples.count_files(related)
    others = f", and the {kin} of {more:,} more" if more else ""
    found = f"Training saw {samples.count_files(files):,} of these files or their copies{others}."
    if keep:
        marked = replace(samples, marks=(*samples.marks, "seen in training"))
        return _noted(marked, f"{found} They are scored all the same, so the scores are too high for new data.")
    if seen.all():
        raise InputError(f"{found} Nothing new is left to score. To score them all the same, pass --keep-seen.")
    return _noted(samples, f"{found} They are left out; if the ids match by chance, pass --keep-seen.", ~seen)


def _known(task: str, *models: Model) -> list[str]:
    return [name for each in models for own in each.card.tasks if own.name == task for name in own.classes]


def _in_one_spelling(samples: Samples, models: list[Model], reading: DataSettings) -> Samples:
    """Respell the labels and each model's classes as if they stood in one column."""
    spellings = {}
    for task, labels in samples.classes.items():
        names = [*_known(task, *models), *labels]
        listed = {name: others for name, others in reading.tasks.get(task, Task()).classes.items() if others}
        cells = pd.Series(names, dtype="str")
        spellings[task] = dict(
            zip(names, read_labels(task, cells, cells == "", Task(classes=listed), Notes()), strict=True)
        )
    for model in models:
        tasks = [task.respelled(spellings.get(task.name, {})) for task in model.card.tasks]
        model.card = model.card.model_copy(update={"tasks": tuple(tasks)})
    classes = {
        task: list(dict.fromkeys(spellings[task][name] for name in own)) for task, own in samples.classes.items()
    }
    return replace(samples, rows=samples.rows.replace(spellings), classes=classes)


def _comparable(samples: Samples, *models: Model) -> Samples:
    """A model that lacks a class of the data, but has one that nobody else has, may mean the same by it."""
    for task, labels in samples.classes.items():
        known = [set(_known(task, each)) for each in models]
        for ours, theirs in known, known[::-1]:
            lacking, spare = sorted((theirs - ours) & set(labels)), sorted(ours - theirs - set(labels))
            if lacking and spare:
                doubtful = samples.rows[task].isin(lacking)
                cause = (
                    f"One model has {some(lacking)} and the other {some(spare)}, which may be other names for the same "
                    f"{task}. If so, pass --set 'tasks.{task}.classes={{{lacking[0]}: [{spare[0]}]}}'."
                )
                if doubtful.all():
                    raise InputError(cause)
                samples = _noted(samples, f"{cause} Left out {counted(int(doubtful.sum()), 'row')}.", ~doubtful)
    return samples


def _classes(models: list[Model], samples: Samples, notes: list[str]) -> dict[str, list[str]]:
    classes: dict[str, list[str]] = {}
    for task in (task for task in models[0].card.tasks if task.name in samples.classes):
        classes[task.name] = list(dict.fromkeys(_known(task.name, *models)))
        if strange := [name for name in samples.rows[task.name].unique() if name not in ("", *task.classes)]:
            notes.append(f"The model has no {task.name} called {', '.join(strange)}; those rows count as errors.")
    if not classes:
        raise InputError(f"The data has no labels for {' or '.join(task.name for task in models[0].card.tasks)}.")
    return classes


def _use_prompts(model: Model, prompts: Mapping[str, str]) -> None:
    if model.card.settings["network"] not in ("clip", "clip_lstm"):
        raise InputError("Only a CLIP model classifies by prompts.")
    from mozzie.experiments.shipping import prompt_vectors

    require_known("class", prompts, read_card(model.folder).tasks[0].classes)
    model.prompt_vectors = prompt_vectors(model.folder, prompts)


def _items(samples: Samples) -> list[Item]:
    """The detector is scored too, except in a photo of several insects, where only a box says which is meant."""
    rows = samples.rows
    boxes = table_boxes(rows) if "cx" in rows else [None] * len(rows)
    return [
        Item(file, Path(path), box if several else None, unit)
        for file, path, unit, box, several in zip(
            rows["file"], rows["path"], rows["unit"], boxes, rows["file"].duplicated(keep=False), strict=True
        )
    ]


def _predictions(model: Model, samples: Samples, items: list[Item], notes: list[str]) -> pd.DataFrame:
    card, rows = model.card, samples.rows
    rows = rows.assign(**{task.name: "" for task in card.tasks if task.name not in rows})
    answers = Answers(progress(model.observe_all(items), "Predicting", len(rows)), card)
    notes += answers.notes
    seen = list(answers.observations())
    statuses = np.array([each.status for each in seen])
    level = "image" if card.view is None else "video" if card.view.mask == "kinematics" else "frame"
    tables = [blank_table(rows[statuses != "ok"], card.tasks, statuses[statuses != "ok"])]
    if answered := [each for each in seen if each.unfamiliar is not None]:
        lengths = [len(each.chances[0]) for each in answered]
        positions = np.repeat(np.flatnonzero(statuses == "ok"), lengths)
        chances = [np.concatenate(task) for task in zip(*(each.chances for each in answered), strict=True)]
        frames = [frame for each in answered for frame in each.frames] if level == "frame" else [None] * len(positions)
        unfamiliar = np.concatenate([np.asarray(each.unfamiliar) for each in answered])
        columns = {"frame": pd.array(frames, dtype="Int64"), "unfamiliar": unfamiliar, "status": "ok"}
        table = answer_table(rows.iloc[positions], card.tasks, chances, **columns)
        given = [(task, row) for task in card.tasks for row in map(answers.row_of, answered)]
        cutoffs = [
            task.cutoffs(answers.likeness).get(row[f"{task.name}_guess"], np.inf)
            if row["status"] in ("ok", "partial")
            else np.inf
            for task, row in given
        ]
        table["answer"] = np.repeat([row[task.name] for task, row in given], lengths * len(card.tasks))
        tables.append(table.assign(cutoff=np.repeat(cutoffs, lengths * len(card.tasks))))
    table = pd.concat(tables, ignore_index=True).assign(level=level)
    return table[table["task"].isin(samples.classes)]


def _picture(
    model: Model, rows: pd.DataFrame, items: list[Item], file: str, unit: str, frame: int | None
) -> np.ndarray:
    seen, inputs = model.prepare(items[row_of(rows, file, unit)])
    if inputs is None or inputs.ndim != 4:
        return np.zeros((8, 8, 3), np.uint8)
    return np.asarray(inputs[list(seen.frames).index(frame or 0) if frame in seen.frames else len(inputs) // 2])
