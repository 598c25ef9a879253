"""Seconds per training epoch against two baselines, with the same model, samples, batch and image size.

python -m benchmarks.training --photos TABLE --videos TABLE [--samples 96] [--rounds 3]

`stock` is Lightning as tutorials have it. `tuned` is what a good engineer would write: half precision where the
hardware has it, channels last, a fused optimiser and cached crops. The sides take turns. Each round is a fit of two
epochs, of which the second counts. mozzie's one pass through frozen layers is printed beside it.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import lightning
import numpy as np
import torch

from benchmarks.stock import Frames, Photos, StockClip, StockFoundation, StockVectorBrain
from mozzie.config.loading import load_experiment
from mozzie.experiments.datasets import open_dataset
from mozzie.experiments.fitting import fit
from mozzie.experiments.hardware import describe_hardware
from mozzie.experiments.job import Job
from mozzie.experiments.library_log import library_log

CASES = {
    "b1": ("vectorbrain", "paper", "full", StockVectorBrain),
    "foundation": ("vectorbrain", "best", "foundation", StockFoundation),
    "clip": ("dengue", "paper", "full", StockClip),
}


class Clock(lightning.Callback):
    def on_train_epoch_start(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        self.started = time.perf_counter()

    def on_train_batch_end(self, trainer: lightning.Trainer, module: lightning.LightningModule, *_: object) -> None:
        if trainer.is_last_batch:
            if module.device.type == "cuda":
                torch.cuda.synchronize()
            module.epoch_seconds = time.perf_counter() - self.started


def compare(case: str, table: Path, given: argparse.Namespace, scratch: Path) -> None:
    experiment, profile, variant, baseline = CASES[case]
    overrides = {"max_epochs": 2, "monitor": None, "cached_views": 1, "pretrained": not given.random_weights}
    overrides |= {"view": {"mask": "background", "frames": 8}, "group_by": "file"}
    overrides |= {"callbacks": [{"class_path": f"{__name__}.Clock"}]}
    settings = load_experiment(experiment, profile, overrides).settings[variant]
    dataset = open_dataset(table, settings)
    # The files to train on, and one to validate on, which is not timed.
    files = given.samples // (8 if experiment == "dengue" else 1)
    dataset.samples.rows.drop(np.random.default_rng(0).permutation(len(dataset.rows))[files + 1 :], inplace=True)
    dataset.samples.rows.reset_index(drop=True, inplace=True)
    dataset.rows["group"] = dataset.rows["file"]
    inputs, roles = dataset.inputs(settings), np.array(["train"] * (len(dataset.rows) - 1) + ["val"])
    items = np.flatnonzero(roles[inputs.row_of_item] == "train")
    labels, pictures = inputs.labels()[inputs.row_of_item[items]], inputs.items[items]
    if experiment == "dengue":
        data = {"stock": Frames(pictures, labels, scratch), "tuned": Frames(pictures, labels)}
    else:
        rows, size = inputs.rows[roles == "train"], pictures.shape[1]
        data = {"stock": Photos(rows, labels, size), "tuned": Photos(rows, labels, size, crops=pictures)}
    seconds: dict[str, list[float]] = {"stock": [], "tuned": [], "mozzie": []}
    shared = 0.0
    for _ in range(given.rounds):
        for name, each in data.items():
            seconds[name].append(
                baseline(settings, inputs.classes, tuned=name == "tuned").run(each, Clock()).epoch_seconds
            )
        fitted = fit(Job(variant, 0, settings, inputs, roles, scratch / "fit"))
        seconds["mozzie"].append(fitted.module.epoch_seconds)
        shared = max(shared, fitted.shared_seconds)
    stock, tuned, ours = map(median, seconds.values())
    times = f"stock {stock:.3g} s, tuned {tuned:.3g} s, mozzie {ours:.3g} s (and {shared:.2g} s once)"
    print(f"{case}, {len(items)} samples: {times}; {stock / ours:.1f} and {tuned / ours:.1f} times as fast", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photos", default="")
    parser.add_argument("--videos", default="")
    parser.add_argument("--only", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--samples", type=int, default=96)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--random-weights", action="store_true", help="download nothing")
    arguments = parser.parse_args()
    print(describe_hardware())
    for name in arguments.only:
        if path := arguments.videos if CASES[name][0] == "dengue" else arguments.photos:
            with tempfile.TemporaryDirectory() as folder, library_log(Path(folder, "log")):
                compare(name, Path(path), arguments, Path(folder))
