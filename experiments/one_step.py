"""The `yolo_one_step` variant: the detector itself names the first task's class."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mozzie.datamodules.splits import require_disjoint
from mozzie.detection.detector import Detector
from mozzie.detection.detector_card import GRAPH
from mozzie.errors import InputError
from mozzie.experiments.detectors.training import fit_detector
from mozzie.experiments.job import Job
from mozzie.experiments.predictions import Outputs, calibrate, prediction_table
from mozzie.media.photos import read_photo
from mozzie.parallel import in_threads


def run_one_step(job: Job) -> tuple[pd.DataFrame, dict[str, Any]]:
    inputs = job.inputs.first_tasks(1)
    rows = inputs.rows
    require_disjoint(rows["group"], job.roles)
    ((task, classes),) = inputs.classes.items()
    usable = rows["cx"].notna() & (rows[task] != "")
    train, val = (rows[usable & (job.roles == role)] for role in ("train", "val"))
    if train.empty:
        raise InputError(f"{job.variant} needs photos with both a box and a label.")
    detector = Detector(fit_detector(train, val, job.settings.detector, job.seed, task, job.settings.pretrained))
    columns = [classes.index(name) for name in detector.classes]

    def outputs(role: str) -> Outputs:
        items = np.flatnonzero(job.roles[inputs.row_of_item] == role)
        paths = rows["path"].to_numpy()[inputs.row_of_item[items]]
        chances = np.full((len(items), len(classes)), 1e-12, np.float32)
        chances[:, columns] = list(
            in_threads(lambda path: detector.class_scores(read_photo(Path(path), detector.image_size)), paths)
        )
        return Outputs(items, [np.log(chances)], [])

    validation = outputs("val")
    labels = inputs.labels()[inputs.row_of_item]
    tasks = calibrate(validation, labels, inputs, job.settings)
    truth = labels[validation.items, 0]
    right = (validation.logits[0].argmax(1) == truth)[truth >= 0]
    summary = {
        "history": [],
        "validation_accuracy": float(right.sum() / max(1, len(right))),
        "parameters": detector.info.parameters,
        "megabytes": (detector.folder / GRAPH).stat().st_size / 1e6,
    }
    return prediction_table(inputs, outputs("test"), tasks, job.roles == "test"), summary
