"""Out-of-fold accuracy on photos, against a stock fine-tune and Ultralytics' classifier, on the same folds.

python -m benchmarks.accuracy TABLE --out DIR [--methods stock,best] [--folds 5] [--workers 1] [--neutral-tint]

A method is `stock`, `stock_matched` (stock with the weights and image size of `best`), `ultralytics`, or a profile.
Stock always runs, as the others are compared with it.
With --hasten, stock keeps its recipe but borrows mozzie's kernels and bfloat16, so only its accuracy is stock's.
Each fit's predictions are kept in DIR under its data and settings, so it runs once.
"""

import argparse
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from sklearn.metrics import f1_score

from benchmarks.stock import HastenedVectorBrain, Photos, StockVectorBrain
from benchmarks.yolo_classifier import yolo_probabilities
from mozzie.config.loading import load_experiment
from mozzie.config.settings import Settings
from mozzie.experiments.fold import run_fold
from mozzie.experiments.job import FoldResult, Job
from mozzie.experiments.predictions import answer_table
from mozzie.experiments.quiet import quiet
from mozzie.experiments.sources import Stopwatch, open_source
from mozzie.files import atomic, digest
from mozzie.parallel import cores
from mozzie.scoring.comparisons import compare
from mozzie.scoring.outcomes import Outcomes, outcomes_of
from mozzie.serving.card import TaskCard
from mozzie.tables.writing import write_table

PEERS = "stock", "stock_matched", "ultralytics"
STOCK_RECIPE = {"learning_rate": 0.001, "schedule": "cosine", "max_epochs": 25, "label_smoothing": 0.1}


def settings_of(method: str) -> Settings:
    if method not in PEERS:
        return load_experiment("vectorbrain", method, {}).base
    matched = settings_of("best").model_dump(include={"backbone", "image_size"}) if method == "stock_matched" else {}
    return load_experiment("vectorbrain", "paper", STOCK_RECIPE | matched).base


def run(job: Job, threads: int, hasten: bool) -> None:
    torch.set_num_threads(threads)
    # Stock's DataLoader starts its workers as a user's script would, not as this process was started.
    multiprocessing.set_start_method(multiprocessing.get_all_start_methods()[0], force=True)
    if job.variant not in PEERS:
        return run_fold(job)
    started, inputs = time.perf_counter(), job.inputs
    train, test = job.roles == "train", job.roles == "test"
    torch.manual_seed(job.seed)
    with quiet():
        if job.variant == "ultralytics":
            chances = [yolo_probabilities(job)]
        else:
            size = inputs.stack.array.shape[1]
            model = (HastenedVectorBrain if hasten else StockVectorBrain)(job.settings, inputs.classes)
            model.run(Photos(inputs.rows[train], inputs.labels()[train], size))
            chances = model.probabilities(Photos(inputs.rows[test], inputs.labels()[test], size, augment=False))
    tasks = [TaskCard(name=task, classes=tuple(names)) for task, names in inputs.classes.items()][: len(chances)]
    table = answer_table(inputs.rows[test], tasks, chances, frame=np.nan, status="ok", level="image")
    with atomic(job.out) as draft:
        draft.mkdir()
        table.assign(variant=job.variant, fold=job.fold).to_parquet(draft / "predictions.parquet")
        (draft / "summary.json").write_text(json.dumps({"seconds": time.perf_counter() - started}))
    return None


def with_neutral_tint(table: Path, folder: Path) -> Path:
    """A copy of the data in which each photo's median colour, that of its background, is the same grey."""
    if not folder.exists():
        samples = open_source(table, settings_of("best"), Stopwatch()).samples
        names = [f"{number}.png" for number in range(len(samples.rows))]
        with atomic(folder) as draft:
            draft.mkdir()
            for path, name in zip(samples.rows["path"], names, strict=True):
                photo = cv2.imread(path)
                grey = photo * (160 / np.median(photo, axis=(0, 1)).clip(min=1))
                cv2.imwrite(str(draft / name), grey.round().clip(0, 255).astype(np.uint8))
            rows = samples.rows.filter([*samples.classes, "cx", "cy", "w", "h"])
            write_table(rows.assign(image=names, specimen=samples.rows["group"]), draft / "labels.csv")
    return folder / "labels.csv"


def f1_gain(ours: Outcomes, stock: Outcomes) -> str:
    """The gain in macro-F1, with a paired bootstrap over groups."""
    members = list(stock.rows.groupby("group").indices.values())
    predicted = pd.Series(ours.predicted, ours.identity).reindex(stock.identity).to_numpy()

    def gain(rows: np.ndarray) -> float:
        truth = stock.label[rows]
        mine, theirs = (f1_score(truth, each[rows], average="macro") for each in (predicted, stock.predicted))
        return 100 * (mine - theirs)

    draws = np.random.default_rng(0).integers(len(members), size=(1000, len(members)))
    low, high = np.percentile([gain(np.concatenate([members[group] for group in draw])) for draw in draws], [2.5, 97.5])
    return f"{gain(np.arange(len(predicted))):+.1f} ({low:+.1f} to {high:+.1f})"


def summarise(jobs: list[Job], classes: dict[str, list[str]]) -> pd.DataFrame:
    methods = {job.variant: [FoldResult(each.out) for each in jobs if each.variant == job.variant] for job in jobs}
    predictions = pd.concat([result.predictions for results in methods.values() for result in results])
    outcomes = {(each.task, each.variant): each for each in outcomes_of(predictions, classes) if each.level == "image"}
    paired = compare(predictions, classes, "stock").query("level == 'image'").set_index(["task", "variant"])
    rows = []
    for (task, method), each in sorted(outcomes.items()):
        row = {"task": task, "method": method, "errors": (~each.correct).sum(), "accuracy": 100 * each.correct.mean()}
        row["macro-F1"] = 100 * f1_score(each.label, each.predicted, average="macro")
        row["seconds a fit"] = np.median([result.summary["seconds"] for result in methods[method]])
        if (task, method) in paired.index:
            gains = 100 * paired.loc[(task, method), ["difference", "low", "high"]]
            row["accuracy less stock's"] = "{:+.1f} ({:+.1f} to {:+.1f})".format(*gains)
            row["macro-F1 less stock's"] = f1_gain(each, outcomes[task, "stock"])
        rows.append(row)
    return pd.DataFrame(rows).round(1).fillna("")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", default="stock,best")
    parser.add_argument("--folds", type=int, default=5, help="run the first FOLDS of the five")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--neutral-tint", action="store_true")
    parser.add_argument("--hasten", action="store_true")
    given = parser.parse_args()
    table = with_neutral_tint(given.table, given.out / "neutral") if given.neutral_tint else given.table
    source = open_source(table, settings_of("best"), Stopwatch())
    jobs = []
    for method in dict.fromkeys(["stock", *given.methods.split(",")]):
        settings = settings_of(method)
        inputs = source.inputs(settings)
        out = given.out / source.fingerprint / f"{method}-{digest(settings.model_dump())[:8]}"
        for fold, roles in enumerate(source.folds[: given.folds]):
            jobs.append(Job(method, fold, settings, inputs, roles, out / str(fold)))
    # Last, as importing ultralytics patches torch and OpenCV for the rest of a process.
    jobs.sort(key=lambda job: job.variant == "ultralytics")
    with ProcessPoolExecutor(given.workers, multiprocessing.get_context("spawn")) as pool:
        threads = max(1, cores() // given.workers)
        for future in [pool.submit(run, job, threads, given.hasten) for job in jobs if not job.out.exists()]:
            future.result()
    print(summarise(jobs, source.samples.classes).to_string(index=False))


if __name__ == "__main__":
    main()
