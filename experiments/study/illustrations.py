"""The parts of a study's report that only the page shows: pictures, embeddings and side tables."""

from typing import Any

import numpy as np
import pandas as pd

from mozzie.config.settings import Settings
from mozzie.detection.detector import Detector
from mozzie.detection.sheet import SHEET
from mozzie.experiments.detectors.training import found_sheet
from mozzie.experiments.job import stored
from mozzie.experiments.reporting import picture_finder, sample_gallery
from mozzie.experiments.study.study import Study
from mozzie.files import digest
from mozzie.report.content import Gallery, Report
from mozzie.tables.writing import write_table
from mozzie.terminal import say
from mozzie.tracking.drawing import save_picture


def illustrations(study: Study, report: Report, featured: str, ships: bool) -> dict[str, Any]:
    """Fields for `Report`."""
    names = list(report.variants["variant"])
    settings = study.experiment.settings[featured]
    inputs = study.dataset_of(settings).inputs(settings)
    fields: dict[str, Any] = {"galleries": [], "extra_tables": _published(study, names) | _detectors(study)}
    if inputs.level != "video":
        fields |= {"galleries": [sample_gallery(inputs)], "picture_of": picture_finder(inputs)}
    # A detector that nothing else needs is not worth training for a picture, nor again for each new report.
    newly_scored = (report.predictions["level"] == "pipeline").any() and "reported" not in study.folder.record
    if settings.media == "photos" and (ships or newly_scored or inputs.rows["cx"].isna().any()):
        _draw_finds(study, settings)
    if curve := study.folder.result(featured, 0).summary.get("learning_curve"):
        fields["learning_curve"] = pd.DataFrame(curve)
    explained = study.folder.result(featured, 0).folder / "explained.npz"
    if explained.exists() and settings.explain:
        with stored(explained), np.load(explained) as arrays:
            fields["embeddings"] = _embeddings(arrays, inputs.classes)
            if "cams" in arrays:
                fields["galleries"].append(_heat_maps(arrays, next(iter(inputs.classes.values()))))
    for name in names:
        if behaviour := study.dataset.behaviour(study.experiment.settings[name]):
            return fields | behaviour
    return fields


def _draw_finds(study: Study, settings: Settings) -> None:
    """What the detector finds in photos of the first fold's test groups."""
    if SHEET in study.outputs and (folder := study.dataset.detector(settings)):
        rows = study.dataset.rows[study.dataset.folds[0] == "test"]
        save_picture(found_sheet(Detector(folder, threads=1), rows), study.folder.path / SHEET)


def _embeddings(arrays: Any, classes: dict[str, list[str]]) -> dict[str, tuple[np.ndarray, list[str]]]:
    found = {}
    for number, (task, names) in enumerate(classes.items()):
        labels = arrays["labels"][:, number]
        rows = arrays[f"embeddings_{number}"][labels >= 0].astype(np.float32)
        found[task] = rows, [names[label] for label in labels[labels >= 0]]
    return found


def _heat_maps(arrays: Any, classes: list[str]) -> Gallery:
    layers = arrays["cam_layers"].tolist()
    pictures = [
        pair
        for label, row in zip(arrays["cam_labels"], arrays["cams"], strict=True)
        for pair in zip([classes[label], *layers], row, strict=True)
    ]
    caption = "What spoke for the answer of the first fold's network, on its first test sample of each class."
    return Gallery("Where the network looks", caption, pictures, len(layers) + 1 if len(layers) > 1 else 4)


def _published(study: Study, names: list[str]) -> dict[str, pd.DataFrame]:
    rows = [(name, text) for name in names if (text := study.experiment.variants[name].published)]
    title = "Figures published, on the authors' private data"
    return {title: pd.DataFrame(rows, columns=["variant", "published"])} if rows else {}


def _detectors(study: Study) -> dict[str, pd.DataFrame]:
    base, rows = study.experiment.base, study.dataset.rows
    if not study.compared_detectors or "cx" not in rows or rows["cx"].isna().all():
        return {}
    path, stamp = study.folder.path / "detectors.csv", digest(study.compared_detectors)
    if not path.exists() or study.folder.record.get("detectors") != stamp:
        from mozzie.experiments.detectors.benchmarking import compare_detectors

        train, val, test = (rows[study.dataset.folds[0] == role] for role in ("train", "val", "test"))
        with study.stopwatch.stage("detector table"):
            table = compare_detectors(
                train, val, test, base.detector, study.compared_detectors, base.seed, base.pretrained
            )
        write_table(table.assign(marks="; ".join(study.marks)), path)
        study.folder.update(detectors=stamp)
        say(f"Detectors, on the first fold ({', '.join(study.marks) or 'test groups'}):")
        say(table.round(3).to_string(index=False))
    return {"Detectors, on the first fold": pd.read_csv(path).drop(columns="marks")}
