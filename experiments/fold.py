"""`run_fold`: the one path from settings and a split to predictions, for `train`, `ablate` and `tune`."""

import json
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from filelock import FileLock
from scipy.special import softmax

from mozzie.datamodules.grouped import GroupedDataModule
from mozzie.experiments.explaining import save_explanations
from mozzie.experiments.fitting import Fitted, fit, infer, remember_as_teacher
from mozzie.experiments.hardware import arithmetic, release_memory
from mozzie.experiments.job import FINAL, Job
from mozzie.experiments.learning_curve import learning_curve
from mozzie.experiments.library_log import library_log
from mozzie.experiments.predictions import Outputs, calibrate, prediction_table
from mozzie.experiments.shipping import write_model
from mozzie.experiments.timing import inference_milliseconds
from mozzie.files import atomic
from mozzie.scoring.novelty import fit_novelty
from mozzie.scoring.outcomes import UNSEEN_SITE

# Enough to describe where the training data lies, without another pass over all of it.
_NOVELTY_ITEMS = 2000


def run_fold(job: Job) -> None:
    """Fit, calibrate on the validation rows, predict the test rows, and write the folder `job.out`."""
    job.out.parent.mkdir(parents=True, exist_ok=True)
    # A cluster may start a lost worker's fold again while that worker still runs.
    with library_log(job.log), FileLock(job.out.with_suffix(".lock")):
        if not job.out.exists():
            started = time.perf_counter()
            with atomic(job.out) as draft:
                draft.mkdir()
                predictions, summary = _run_yolo(job) if job.settings.network == "yolo" else _run_network(job, draft)
                if job.fold < FINAL:
                    predictions["level"] = UNSEEN_SITE
                predictions.assign(variant=job.variant, fold=job.fold).to_parquet(draft / "predictions.parquet")
                summary["seconds"] = time.perf_counter() - started - summary.get("shared_seconds", 0)
                (draft / "summary.json").write_text(json.dumps(summary), encoding="utf-8")
        for suffix in ".ckpt", ".error.txt":
            job.out.with_suffix(suffix).unlink(missing_ok=True)
        for work in job.out, *([job.teacher.out] if job.teacher else []):
            shutil.rmtree(work.with_suffix(".work"), ignore_errors=True)
    release_memory()


def _run_network(job: Job, out: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    fitted = fit(job)
    module, data = fitted.module, fitted.data
    if job.may_teach:
        remember_as_teacher(job, module)
    # A shipped model runs in float32, from pictures, so its thresholds are fitted that way.
    exact = job.model_target is not None
    if exact and arithmetic(job.settings.precision) != torch.float32:
        data = GroupedDataModule(job.inputs, job.roles, job.settings, job.seed)
    validation = infer(module, data, data.sequences_of("val"), exact)
    tasks = calibrate(validation, data.labels, job.inputs, job.settings)
    if job.model_target and job.model_target.ruling:  # Its cut-offs were chosen at the folds' temperature.
        pooled = job.model_target.ruling.temperatures
        tasks = [task.model_copy(update={"temperature": pooled.get(task.name, task.temperature)}) for task in tasks]
    novelty = None
    if len(validation.items):
        some = np.random.default_rng(job.seed).permutation(data.training)
        training = infer(module, fitted.data, some[: _NOVELTY_ITEMS // job.settings.sequence_length], exact)
        novelty = fit_novelty(training.embeddings[0], data.labels[training.items, 0], validation.embeddings[0])

    role = "val" if exact else "test"
    test = validation if exact else infer(module, data, data.sequences_of(role))
    tables = [prediction_table(job.inputs, test, tasks, job.roles == role, novelty)]
    if job.pipeline:
        everything = np.full(len(job.pipeline.rows), "test")
        cropped = GroupedDataModule(job.pipeline, everything, job.settings)
        outputs = infer(module, cropped, cropped.sequences)
        tables.append(prediction_table(job.pipeline, outputs, tasks, everything == "test", novelty))
    if job.explain:
        save_explanations(module, data, test, out)
    if job.model_target:
        assert novelty
        write_model(job, job.model_target, module.network, tasks, novelty, validation.embeddings[0])

    summary = {"history": fitted.history, "validation_accuracy": _accuracy_by_file(validation, data), **_size(fitted)}
    if job.explain and job.inputs.level == "image" and "backbone" in job.settings.applicable:
        summary["learning_curve"] = learning_curve(job.inputs, job.settings)
    if job.time_inference:
        summary["milliseconds"] = inference_milliseconds(module, job.inputs)
    return pd.concat(tables, ignore_index=True), summary | {"shared_seconds": fitted.shared_seconds}


def _accuracy_by_file(outputs: Outputs, data: GroupedDataModule) -> float:
    """The mean over tasks. A video counts once, so that networks that read frames compare with those that do not."""
    rows, accuracies = data.inputs.row_of_item[outputs.items], []
    for logits, labels in zip(outputs.logits, data.labels[outputs.items].T, strict=True):
        if (known := labels >= 0).any():
            chances = pd.DataFrame(softmax(logits[known], axis=1)).groupby(rows[known]).mean()
            truth = pd.Series(labels[known]).groupby(rows[known]).first()
            accuracies.append((chances.idxmax(axis=1) == truth).mean())
    return float(np.mean(accuracies or [0]))


def _run_yolo(job: Job) -> tuple[pd.DataFrame, dict[str, Any]]:
    from mozzie.experiments.one_step import run_one_step

    return run_one_step(job)


def _size(fitted: Fitted) -> dict[str, float]:
    count = sum(parameter.numel() for parameter in fitted.module.network.parameters())
    return {"parameters": count, "megabytes": count * 4 / 1e6}
