"""Out-of-fold accuracy on photos, against a frozen probe and a stock fine-tune, on the same folds.

python -m benchmarks.accuracy TABLE --out DIR [--methods probe,stock,quick,best:distilled] [--folds 5] [--by-site]

A method is `probe` (a logistic regression on frozen DINOv2 features), `stock` (DINOv2 tuned under stock Lightning),
`stock:full` (the paper's network, likewise), `ultralytics`, or PROFILE[:VARIANT]. The others are compared with the
first. Without `--rate`, a stock fine-tune takes the rate with the lowest loss on the first fold's validation photos.
Each fit's predictions are kept in DIR under its data and settings, so it runs once.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.stock import Photos, StockFoundation, StockVectorBrain
from benchmarks.yolo_classifier import yolo_probabilities
from mozzie.config.loading import changed, load_experiment
from mozzie.config.settings import Settings
from mozzie.experiments.datasets import open_dataset
from mozzie.experiments.fold import run_fold
from mozzie.experiments.job import FoldResult, Job, number_site_folds
from mozzie.experiments.learning_curve import frozen_features
from mozzie.experiments.library_log import library_log
from mozzie.experiments.predictions import answer_table
from mozzie.files import atomic, digest
from mozzie.scoring.comparisons import compare
from mozzie.scoring.results import score
from mozzie.serving.card import TaskCard

STOCK_RECIPE = {"schedule": "cosine", "max_epochs": 25, "label_smoothing": 0.1, "normalisation": "backbone"}
STOCK_RATES = {"stock": (0.00001, 0.00003, 0.0001), "stock:full": (0.0001, 0.0003, 0.001)}
PEERS = "probe", *STOCK_RATES, "ultralytics"


def settings_of(method: str) -> Settings:
    if method == "stock":
        return changed(settings_of("best"), {"max_epochs": 6})
    if method in ("stock:full", "ultralytics"):
        return load_experiment(
            "vectorbrain", "paper", STOCK_RECIPE | {"backbone": settings_of("best:full").backbone}
        ).base
    profile, _, variant = ("quick" if method == "probe" else method).partition(":")
    experiment = load_experiment("vectorbrain", profile)
    return experiment.settings[variant or experiment.train[0]]


def probe_probabilities(job: Job) -> list[np.ndarray]:
    features = frozen_features(job.inputs, np.arange(len(job.roles)), job.settings)
    features, chances = np.hsplit(features, 2)[0], []  # the class token and the mean patch
    for labels, names in zip(job.inputs.labels().T, job.inputs.classes.values(), strict=True):
        known = np.isin(job.roles, ["train", "val"]) & (labels >= 0)
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)).fit(features[known], labels[known])
        chances.append(np.zeros(((job.roles == "test").sum(), len(names))))
        chances[-1][:, probe.classes_] = probe.predict_proba(features[job.roles == "test"])
    return chances


def stock_probabilities(job: Job) -> tuple[list[np.ndarray], float]:
    """And the first task's validation loss."""
    inputs, size = job.inputs, job.inputs.items[0].shape[0]

    def photos(role: str) -> Photos:
        return Photos(inputs.rows[job.roles == role], inputs.labels()[job.roles == role], size, role == "train")

    model = (StockFoundation if job.variant == "stock" else StockVectorBrain)(job.settings, inputs.classes, tuned=True)
    model.run(photos("train"))
    validation = photos("val")
    chances, known = model.probabilities(validation)[0], np.flatnonzero(validation.labels[:, 0] >= 0)
    return model.probabilities(photos("test")), float(-np.log(chances[known, validation.labels[known, 0]]).mean())


def at_rate(job: Job, rate: float) -> Job:
    return replace(
        job, settings=changed(job.settings, {"learning_rate": rate}), out=job.out.with_name(f"{job.fold}-at-{rate}")
    )


def tuned_rate(first: Job, spread: Callable[..., Iterable[None]]) -> float:
    trials = {rate: at_rate(first, rate) for rate in STOCK_RATES[first.variant]}
    list(spread(run, trials.values()))
    losses = {rate: FoldResult(job.out).summary["validation_loss"] for rate, job in trials.items()}
    print(f"The validation loss of {first.variant}, by rate: {losses}")
    return min(losses, key=losses.__getitem__)


@library_log()
def run(job: Job) -> None:
    if job.out.exists():
        return None
    if job.variant not in PEERS:
        return run_fold(replace(job, may_teach=job.settings.network == "foundation"))
    started, inputs, summary = time.perf_counter(), job.inputs, {}
    torch.manual_seed(job.seed)
    if job.variant in STOCK_RATES:
        chances, summary["validation_loss"] = stock_probabilities(job)
    else:
        chances = probe_probabilities(job) if job.variant == "probe" else [yolo_probabilities(job)]
    tasks = [TaskCard(name=task, classes=tuple(names)) for task, names in inputs.classes.items()][: len(chances)]
    table = answer_table(inputs.rows[job.roles == "test"], tasks, chances, frame=np.nan, status="ok", level="image")
    with atomic(job.out) as draft:
        draft.mkdir()
        table.assign(variant=job.variant, fold=job.fold).to_parquet(draft / "predictions.parquet")
        (draft / "summary.json").write_text(json.dumps(summary | {"seconds": time.perf_counter() - started}))
    return None


def summarise(jobs: list[Job], classes: dict[str, list[str]]) -> pd.DataFrame:
    predictions = pd.concat([FoldResult(job.out).predictions for job in jobs]).assign(level="image")
    scores = score(predictions, classes).query("level == 'image' and metric in ('accuracy', 'macro_f1')")
    gains = (
        compare(predictions, classes, jobs[0].variant).query("level == 'image'").rename(columns={"difference": "value"})
    )
    table = pd.concat([scores, gains.assign(metric=f"accuracy less {jobs[0].variant}'s")])
    table["text"] = [
        "{:.1f} ({:.1f} to {:.1f})".format(*each) for each in 100 * table[["value", "low", "high"]].to_numpy()
    ]
    return table.pivot(index=["task", "variant"], columns="metric", values="text").fillna("")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", default="probe,quick")
    parser.add_argument("--folds", type=int, default=5, help="run the first FOLDS of the five")
    parser.add_argument("--by-site", action="store_true", help="in place of the folds, test on each site in turn")
    parser.add_argument("--workers", type=int, default=1, help="fits side by side, as on a GPU")
    parser.add_argument("--rate", type=float, help="a stock fine-tune's learning rate, as tuned on other data")
    parser.add_argument("--epochs", type=int, help="in place of each method's own; a teacher keeps its own")
    given = parser.parse_args()
    spread = ProcessPoolExecutor(given.workers, get_context("spawn")).map if given.workers > 1 else map
    dataset = open_dataset(given.table, settings_of("best"))
    folds = (
        number_site_folds(dataset.site_folds(999)) if given.by_site else dict(enumerate(dataset.folds[: given.folds]))
    )
    jobs = []
    # ultralytics comes last, as importing it patches torch and OpenCV for the rest of a process.
    for method in sorted(given.methods.split(","), key="ultralytics".__eq__):
        settings, own = settings_of(method), []
        if given.epochs:
            settings = changed(settings, {"max_epochs": given.epochs})
        out = given.out / dataset.fingerprint / f"{method.replace(':', '-')}-{digest(settings.model_dump())[:8]}"
        for fold, roles in folds.items():
            teacher = settings.teacher and Job(
                method, fold, settings.teacher, dataset.inputs(settings.teacher), roles, out / f"t{fold}"
            )
            own.append(Job(method, fold, settings, dataset.inputs(settings), roles, out / str(fold), teacher=teacher))
        if method in STOCK_RATES:
            rate = given.rate or tuned_rate(own[0], spread)
            own = [at_rate(job, rate) for job in own]
        list(spread(run, own))
        jobs += own
    for fold in folds if given.by_site else [None]:
        if fold is not None:
            print(f"\nTested on {dataset.rows['site'][folds[fold] == 'test'].iloc[0]}")
        print(summarise([job for job in jobs if fold in (None, job.fold)], dataset.samples.classes).to_string())


if __name__ == "__main__":
    main()
