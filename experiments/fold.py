"""`run_fold`: the one path from settings and a split to predictions, for `train`, `ablate` and `tune`."""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from mozzie.datamodules.grouped import GroupedDataModule
from mozzie.experiments.fitting import Fitted, fit, infer
from mozzie.experiments.job import Job
from mozzie.experiments.predictions import calibrate, prediction_table
from mozzie.experiments.quiet import quiet
from mozzie.experiments.timing import inference_milliseconds
from mozzie.files import atomic
from mozzie.scoring.novelty import fit_novelty

# Enough to describe where the training data lies, without another pass over all of it.
_NOVELTY_ITEMS = 2000


def run_fold(job: Job) -> None:
    """Fit, calibrate on the validation rows, predict the test rows, and write the folder `job.out`."""
    job.out.parent.mkdir(parents=True, exist_ok=True)
    # A cluster may start a lost worker's fold again while that worker still runs.
    with quiet(), FileLock(job.out.with_suffix(".lock")):
        if not job.out.exists():
            started = time.perf_counter()
            with atomic(job.out) as draft:
                draft.mkdir()
                predictions, summary = _run_yolo(job) if job.settings.network == "yolo" else _run_network(job, draft)
                predictions.assign(variant=job.variant, fold=job.fold).to_parquet(draft / "predictions.parquet")
                summary["seconds"] = time.perf_counter() - started
                (draft / "summary.json").write_text(json.dumps(summary), encoding="utf-8")
        for suffix in ".ckpt", ".error.txt":
            job.out.with_suffix(suffix).unlink(missing_ok=True)


def _run_network(job: Job, out: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    fitted = fit(job)
    module, data = fitted.module, fitted.data
    # A shipped model runs in float32, from pictures, so its thresholds are fitted that way.
    exact = job.shipment is not None
    if exact:
        data = GroupedDataModule(job.inputs, job.roles, job.settings, job.seed)
    validation = infer(module, data, data.clips_of("val"), exact)
    tasks = calibrate(validation, data.labels, job.inputs, job.settings)
    novelty = None
    if len(validation.items):
        some = np.random.default_rng(job.seed).permutation(data.training_clips)
        training = infer(module, fitted.data, some[: _NOVELTY_ITEMS // job.settings.clip_frames], exact)
        novelty = fit_novelty(training.embeddings[0], data.labels[training.items, 0], validation.embeddings[0])

    role = "val" if exact else "test"
    test = validation if exact else infer(module, data, data.clips_of(role))
    tables = [prediction_table(job.inputs, test, tasks, job.roles == role, novelty)]
    if job.pipeline:
        everything = np.full(len(job.pipeline.rows), "test")
        cropped = GroupedDataModule(job.pipeline, everything, job.settings)
        outputs = infer(module, cropped, cropped.clips)
        tables.append(prediction_table(job.pipeline, outputs, tasks, everything == "test", novelty))
    if job.explain:
        from mozzie.experiments.explaining import save_explanations

        save_explanations(module, data, test, out)
    if job.shipment:
        from mozzie.experiments.shipping import write_model

        write_model(job, job.shipment, module.network, tasks, novelty)

    known = data.labels[validation.items].T
    right = [(logits.argmax(1) == truth)[truth >= 0] for logits, truth in zip(validation.logits, known, strict=True)]
    accuracies = [hits.mean() for hits in right if len(hits)]
    summary = {"history": fitted.history, "validation_accuracy": float(np.mean(accuracies or [0])), **_size(fitted)}
    if job.time_inference:
        summary["milliseconds"] = inference_milliseconds(module, job.inputs)
    return pd.concat(tables, ignore_index=True), summary


def _run_yolo(job: Job) -> tuple[pd.DataFrame, dict[str, Any]]:
    from mozzie.experiments.one_step import run_one_step

    return run_one_step(job)


def _size(fitted: Fitted) -> dict[str, float]:
    count = sum(parameter.numel() for parameter in fitted.module.network.parameters())
    return {"parameters": count, "megabytes": count * 4 / 1e6}
