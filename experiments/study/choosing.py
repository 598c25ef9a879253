"""Where `train` chooses among variants, the choice is part of what is scored."""

from collections.abc import Iterable, Mapping
from statistics import fmean

import pandas as pd

from mozzie.config.experiment import CHOSEN
from mozzie.experiments.job import FoldResult

type Results = Mapping[str, Mapping[int, FoldResult]]


def choose_by_fold(results: Results) -> dict[int, FoldResult]:
    """Each fold chooses on its own validation rows. One choice for all would be made on rows that others test on."""
    shared = [fold for fold in next(iter(results.values())) if all(fold in folds for folds in results.values())]
    return {fold: max((folds[fold] for folds in results.values()), key=_validation_accuracy) for fold in shared}


def choose_to_ship(results: Results) -> str:
    return max(
        results, key=lambda name: fmean(_validation_accuracy(each) for fold, each in results[name].items() if fold >= 0)
    )


def chosen_predictions(chosen: Iterable[FoldResult]) -> pd.DataFrame:
    table = pd.concat([result.predictions for result in chosen], ignore_index=True).assign(variant=CHOSEN)
    table = table.drop(columns="temperature", errors="ignore")  # Those of different networks are not to be pooled.
    # Where some folds answer for whole videos, each such answer stands as its video's one frame.
    return table.replace({"level": {"video": "frame"}}) if "frame" in set(table["level"]) else table


def _validation_accuracy(result: FoldResult) -> float:
    return float(result.summary["validation_accuracy"])
