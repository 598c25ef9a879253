"""How well the unfamiliar score finds a species that training never saw, with each left out in turn.

python -m benchmarks.novelty TABLE [--profile quick]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from mozzie.config.loading import load_experiment
from mozzie.experiments.fitting import fit, infer
from mozzie.experiments.job import Job
from mozzie.experiments.quiet import quiet
from mozzie.experiments.sources import Stopwatch, open_source
from mozzie.scoring.guard import Guard
from mozzie.scoring.novelty import fit_novelty


def main(table: Path, profile: str, scratch: Path) -> None:
    settings = load_experiment("vectorbrain", profile).base
    source = open_source(table, settings, Stopwatch())
    inputs, rows = source.inputs(settings), {}
    for species in inputs.classes["species"]:
        new = source.rows["group"].isin(source.rows["group"][source.strata == species]).to_numpy()
        fitted = fit(Job("novelty", 0, settings, inputs, np.where(new, "test", source.folds[0]), scratch / "fit"))
        train, val, test = (
            infer(fitted.module, fitted.data, fitted.data.clips_of(role)) for role in ("train", "val", "test")
        )
        novelty = fit_novelty(train.embeddings[0], fitted.data.labels[train.items, 0], val.embeddings[0])
        scores, is_new = novelty.score(test.embeddings[0]), new[inputs.row_of_item[test.items]]
        flagged = scores > Guard().limited(novelty.score(val.embeddings[0]), "species", ()).limit
        rows[species] = roc_auc_score(is_new, scores), flagged[is_new].mean(), flagged[~is_new].mean()
    results = pd.DataFrame(rows, index=["roc_auc", "left-out flagged", "known flagged"])
    print(results.assign(mean=results.mean(axis=1)).T.round(2).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--profile", default="quick")
    arguments = parser.parse_args()
    with quiet(), tempfile.TemporaryDirectory() as folder:
        main(arguments.table, arguments.profile, Path(folder))
