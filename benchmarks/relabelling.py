"""What a review gains, with a table's own labels standing in for the expert. The profile is `quick`.

python -m benchmarks.relabelling picks MODEL OLD NEW OUT   MODEL learnt the table OLD; OUT keeps the reviews of NEW
python -m benchmarks.relabelling swaps TABLE               5 % of the species labels are swapped
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import mozzie
from mozzie.config.data import BOX_COLUMNS, DataSettings
from mozzie.config.loading import load_experiment
from mozzie.datamodules.splits import make_holdout
from mozzie.experiments.datasets import open_dataset
from mozzie.experiments.fitting import fit, infer
from mozzie.experiments.job import Job
from mozzie.experiments.library_log import library_log
from mozzie.tables.samples import read_samples

app = typer.Typer()


@app.command()
def picks(model: Path, old: Path, new: Path, out: Path, seeds: int = 5) -> None:
    """Each fit is `train`'s final one, scored on NEW's other photos. Picks depend on MODEL alone, not on the seed."""
    settings = load_experiment("vectorbrain", "quick").settings["foundation"]
    dataset = open_dataset([old, new], settings)
    inputs, rows = dataset.inputs(settings), dataset.rows
    paths, is_old = read_samples(new, settings).rows.set_index("file")["path"], (rows["table"] == 1).to_numpy()

    def chosen(random: bool, seed: int) -> np.ndarray:
        review = out / (f"random-{seed}" if random else "picked")
        if not (review / "queue.csv").exists():
            mozzie.review(model, new, review, random=random, seed=seed)
        return rows["path"].isin(paths[pd.read_csv(review / "queue.csv")["file"]]).to_numpy()

    def errors(known: np.ndarray, seed: int) -> pd.Series:
        roles = np.where(rows["group"].isin(rows["group"][known]), "", "test").astype("U5")  # Copies are not tested.
        roles[known] = make_holdout(rows["group"][known], dataset.strata[known], settings.validation_share, seed)
        fitted = fit(Job("foundation", seed, settings, inputs, roles, Path(tempfile.mkdtemp(dir=scratch)) / "fit"))
        test = infer(fitted.module, fitted.data, fitted.data.sequences_of("test"))
        is_wrong = test.logits[0].argmax(axis=1) != fitted.data.labels[test.items, 0]
        return pd.Series(is_wrong, inputs.row_of_item[test.items])

    with tempfile.TemporaryDirectory() as folder, library_log(Path(folder, "log")):
        scratch, results = Path(folder), []
        picked = chosen(False, 0)
        for seed in range(seeds):
            before = errors(is_old, seed)
            for name, labelled in ("picked", picked), ("random", chosen(True, seed)):
                after = errors(is_old | labelled, seed)
                results.append((name, before[after.index].mean(), after.mean()))
    table = pd.DataFrame(results, columns=["labels", "before", "after"]).eval("gone = 1 - after / before")
    print(table.groupby("labels").agg(["mean", "min", "max"]).round(3).to_string())


@app.command()
def swaps(table: Path, seeds: int = 3) -> None:
    rows = read_samples(table, DataSettings()).rows
    codes, classes = pd.factorize(rows["species"])
    for seed in range(seeds):
        rng, swapped = np.random.default_rng(seed), codes.copy()
        wrong = rng.choice(len(rows), round(0.05 * len(rows)), replace=False)
        swapped[wrong] += rng.integers(1, len(classes), len(wrong))
        spoilt = rows.assign(image=rows["path"], species=classes[swapped % len(classes)])
        with tempfile.TemporaryDirectory() as folder:
            labels, run = Path(folder, "labels.csv"), Path(folder, "run")
            spoilt.filter(["image", "specimen", "species", "sex", *BOX_COLUMNS]).to_csv(labels, index=False)
            quick = {"explain": False, "score_pipeline": False}
            mozzie.ablate("vectorbrain", labels, run, only=["foundation"], profile="quick", overrides=quick)
            queue = mozzie.review(run, out=Path(folder, "review"))
        found = rows["path"][wrong].isin(queue["file"]).sum()
        print(f"seed {seed}: the first {len(queue)} suspects hold {found} of the {len(wrong)} swapped labels")


if __name__ == "__main__":
    app()
