"""Seconds per training epoch against stock Lightning, with the same model, samples, batch and image size.

python -m benchmarks.training --photos TABLE --videos TABLE [--samples 96] [--rounds 3]

The two sides take turns. Each round is a fit of two epochs, of which the second counts.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.stock import Frames, Photos, StockClip, StockVectorBrain
from mozzie.config.loading import load_experiment
from mozzie.experiments.fitting import fit
from mozzie.experiments.job import Job
from mozzie.experiments.quiet import quiet
from mozzie.experiments.sources import Stopwatch, open_source


def compare(experiment: str, variant: str, table: Path, samples: int, rounds: int, scratch: Path) -> None:
    overrides = {"max_epochs": 2, "monitor": None, "view": {"mask": "background", "frames": 8}, "group_by": "image"}
    overrides |= {"group_by": "video"} if experiment == "dengue" else {}
    settings = load_experiment(experiment, "paper", overrides).settings[variant]
    source = open_source(table, settings, Stopwatch())
    inputs = source.inputs(settings)
    # Training rows only, but for one group to validate on, which costs mozzie's side a little.
    roles, candidates = np.full(len(inputs.rows), "", "U5"), np.flatnonzero(source.folds[0] == "train")
    per_file = len(inputs.row_of_item) // len(inputs.rows)
    roles[np.random.default_rng(0).permutation(candidates)[: samples // per_file]] = "train"
    roles[np.flatnonzero(source.folds[0] == "val")[0]] = "val"
    items = np.flatnonzero(roles[inputs.row_of_item] == "train")
    labels = inputs.labels()[inputs.row_of_item[items]]
    if experiment == "dengue":
        kind, data = StockClip, Frames(inputs.stack.array[items], labels, scratch)
    else:
        kind, data = StockVectorBrain, Photos(inputs.rows[roles == "train"], labels, inputs.stack.array.shape[1])
    stock, ours = [], []
    for _ in range(rounds):
        stock.append(kind(settings, inputs.classes).run(data)[-1])
        ours.append(fit(Job(variant, 0, settings, inputs, roles, scratch / "fit")).history[-1]["seconds"])
    times = f"stock {median(stock):.3g} s, mozzie {median(ours):.3g} s"
    print(f"{experiment} {variant}, {len(items)} samples: {times}, {median(stock) / median(ours):.1f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photos", default="")
    parser.add_argument("--videos", default="")
    parser.add_argument("--samples", type=int, default=96)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    rows = [
        ("vectorbrain", "full", given.photos),
        ("dengue", "full", given.videos),
        ("dengue", "projection_only", given.videos),
    ]
    for name, chosen, path in rows:
        if path:
            with quiet(), tempfile.TemporaryDirectory() as folder:
                compare(name, chosen, Path(path), given.samples, given.rounds, Path(folder))
