"""A run's own labels that look wrong, by the predictions of the folds that did not train on them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.reviewing.entries import Entry, items_in
from mozzie.scoring.probabilities import probabilities_of
from mozzie.serving.card import TaskCard
from mozzie.tables.samples import Samples
from mozzie.tables.writing import from_text
from mozzie.terminal import say


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not all((folder / name).is_file() for name in ("study.json", "predictions.csv")):
            raise InputError(f"{folder} is no finished run. To pick new photos for a model, name them after it.")
        try:
            record = json.loads((folder / "study.json").read_bytes())
            self.variants, self.sources = list(record["variants"]), record.get("sources", [])
            settings: dict[str, Any] = record["base"]["settings"]
            self.reading = {key: settings[key] for key in DataSettings.model_fields if key in settings}
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / 'study.json'} is damaged.") from error

    def tables(self) -> list[Path]:
        tables = [(self.folder / source).resolve() for source in self.sources]
        if not tables or not all(table.exists() for table in tables):
            raise InputError(f"{self.folder} does not say where its photos are now. Name its label table with --data.")
        return tables

    def predictions(self) -> pd.DataFrame:
        """The labelled rows, from each task's best variant, with the `chance` that it gave the label."""
        path = self.folder / "predictions.csv"
        try:
            rows = pd.read_csv(path, dtype="str", keep_default_na=False, na_values=[""])
            is_wanted = rows["variant"].isin(self.variants) & (rows["level"] == "image")
            rows = rows[is_wanted].dropna(subset=["label", "predicted"]).map(from_text, na_action="ignore")
            rows = rows.astype({"confidence": float}).assign(chance=0.0)
            for label, own in rows.groupby("label"):
                rows.loc[own.index, "chance"] = probabilities_of(own, [str(label)])[:, 0]
        except (ValueError, KeyError) as error:
            raise InputError(f"{path} is damaged.") from error
        accuracy = (rows["label"] == rows["predicted"]).groupby([rows["task"], rows["variant"]]).mean()
        return rows[rows.set_index(["task", "variant"]).index.isin(accuracy.groupby(level=0).idxmax())]


def suspects(run: Run, samples: Samples, tasks: Sequence[TaskCard], budget: int) -> list[Entry]:
    predictions = run.predictions()
    if (tested := predictions["file"].nunique()) < (photos := samples.rows["file"].nunique()):
        say(f"The run tested {tested:,} of the {photos:,} photos. The others cannot be judged.")
    names = [task.name for task in tasks]
    present = samples.rows.assign(item=pd.Series(items_in(samples), dtype=object))
    present = present.melt(["file", "unit", "item"], names, "task", "present")
    # Only a photo with several insects needs its unit, which another table beside it may have renamed.
    crowded = samples.rows["file"][samples.rows["file"].duplicated()]
    for rows in present, predictions:
        rows["insect"] = rows["unit"].where(rows["file"].isin(crowded), "")
    for task in tasks:
        own = predictions["task"] == task.name
        predictions.loc[own, "doubt"] = chances_of_slip(predictions["chance"][own].to_numpy(), len(task.classes))
    rows = predictions.merge(present, on=["file", "insect", "task"])
    if rows.empty:
        raise InputError(f"None of the photos of {run.folder} is in that data. Name the run's own table with --data.")
    # A label that has been corrected since is no longer in doubt.
    rows = rows[(rows["label"] == rows["present"]) & (rows["label"] != rows["predicted"])]
    by_photo = rows.sort_values("doubt", ascending=False, kind="stable").groupby(["file", "insect"], sort=False)
    return [_entry(doubted.to_dict("records")) for _, (_, doubted) in zip(range(budget), by_photo, strict=False)]


def chances_of_slip(chances: NDArray[np.float64], classes: int) -> NDArray[np.float64]:
    """For each label, given the chance that the model gave it: how likely it is a slip, and not a hard photo.

    The share of slips is estimated along the way, so that a cleanly labelled task does not crowd out the others.
    """
    share, by_slip = 0.05, (1 - chances) / max(1, classes - 1)
    for _ in range(50):
        slips = share * by_slip / (share * by_slip + (1 - share) * chances + 1e-12)
        share = max(0.001, float(slips.sum()) / max(1, len(slips)))
    return slips


def _entry(rows: list[dict[Any, Any]]) -> Entry:
    reasons = (f"{row['task']} is labelled {row['label']}, which gets {row['chance']:.0%}" for row in rows)
    guesses = {row["task"]: (row["predicted"], row["confidence"]) for row in rows}
    return Entry(rows[0]["item"], guesses, "; ".join(reasons), list(guesses), rows[0]["item"].box)
