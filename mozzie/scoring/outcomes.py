"""The predictions table, cut into what gets one set of scores: one variant, one task, one level."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from mozzie.scoring.probabilities import probabilities_of
from mozzie.scoring.resampling import Groups

type Classes = Mapping[str, Sequence[str]]
type Vote = bool | Collection[str]  # for all variants, or for these

UNSEEN_SITE = "unseen_site"  # A photo or video, answered by a fit that had nothing from its site.
LEVELS = "image", "specimen", "pipeline", "frame", "video", UNSEEN_SITE
HEADLINE_LEVELS = "image", "video"  # the levels that one quotes
_UNIT_LEVEL = {"image": "specimen", "frame": "video"}
_NO_ANSWER = -1


@dataclass(frozen=True)
class Outcomes:
    """Labelled rows only. Classes are indices into `classes`, and -1 where no answer was given."""

    variant: str
    task: str
    level: str
    classes: list[str]
    rows: pd.DataFrame  # the predictions' own rows; at specimen and video level, the first row of each
    label: np.ndarray
    predicted: np.ndarray
    reported: np.ndarray
    confidence: np.ndarray
    cutoff: np.ndarray
    probabilities: np.ndarray  # (row, class)

    @property
    def correct(self) -> np.ndarray:
        return np.asarray(self.predicted == self.label)

    @cached_property
    def things(self) -> str:
        """What its rows are called."""
        if self.level not in ("frame", *_UNIT_LEVEL.values()) and self.rows["file"].duplicated().any():
            return "insects"
        return "files" if self.level in (UNSEEN_SITE, "pipeline") else f"{self.level}s"

    @property
    def kept(self) -> np.ndarray:
        return np.asarray((self.confidence >= self.cutoff) & (self.predicted != _NO_ANSWER))

    @cached_property
    def groups(self) -> Groups:
        return Groups(self.rows["group"])

    @cached_property
    def identity(self) -> pd.MultiIndex:
        """What makes a row the same row in another variant's outcomes."""
        # A photo's boxes differ in their units.
        columns = ["unit"] if self.level in _UNIT_LEVEL.values() else ["file", "unit", "frame"]
        columns = columns[:2] if self.level == UNSEEN_SITE else columns
        keys = [self.rows[column].fillna(-1) if column == "frame" else self.rows[column] for column in columns]
        return pd.MultiIndex.from_arrays([*keys, self.rows["label"]])

    def only(self, chosen: np.ndarray) -> Outcomes:
        """By mask or by position."""
        names = "label", "predicted", "reported", "confidence", "cutoff", "probabilities"
        return replace(self, rows=self.rows.iloc[chosen], **{name: getattr(self, name)[chosen] for name in names})

    def one_hot(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray(indices[:, None] == np.arange(len(self.classes)))


def outcomes_of(predictions: pd.DataFrame, classes: Classes, *, vote: Vote = False) -> list[Outcomes]:
    """Outcomes at each row's own level, and rolled up from images to specimens and from frames to videos."""
    # Positions are grouped, as grouping the rows would copy the whole table twice.
    keys, found = ["variant", "task", "level"], []
    labelled = predictions[keys].reset_index(drop=True)[(predictions["label"].fillna("") != "").to_numpy(bool)]
    for key, own in labelled.groupby(keys, sort=False):
        variant, task, level = map(str, key)
        rows = predictions.take(own.index.to_numpy())
        # Rolled up as one unit, all the files without one would outvote each other's mistakes.
        rows["unit"] = rows["unit"].astype("string").replace("", None).fillna(rows["file"])
        found.append(_read(variant, task, level, rows, classes[task]))
        votes = vote if isinstance(vote, bool) else variant in vote
        if level in _UNIT_LEVEL:
            found.append(_roll_up(found[-1], _UNIT_LEVEL[level], votes))
        elif level == UNSEEN_SITE and rows["frame"].notna().any():
            found[-1] = _roll_up(found[-1], level, votes)
    variants, tasks = list(dict.fromkeys(each.variant for each in found)), list(classes)
    return sorted(found, key=lambda o: (variants.index(o.variant), tasks.index(o.task), LEVELS.index(o.level)))


def headline(outcomes: Sequence[Outcomes], variant: str) -> dict[str, Outcomes]:
    """A variant's outcomes by task, at the level that one quotes: images for photos, videos for videos."""
    return {each.task: each for each in outcomes if each.variant == variant and each.level in HEADLINE_LEVELS}


def _read(variant: str, task: str, level: str, rows: pd.DataFrame, known: Sequence[str]) -> Outcomes:
    # New data can hold a class that the model never saw. Its rows count, as mistakes.
    classes = [*known, *sorted(set(rows["label"].unique()) - set(known))]
    label, predicted, reported = (
        pd.Index(classes).get_indexer(pd.Index(rows[c])) for c in ("label", "predicted", "reported")
    )
    probabilities = probabilities_of(rows, classes)
    confidence, cutoff = (rows[column].to_numpy(float, na_value=0.0) for column in ("confidence", "cutoff"))
    return Outcomes(variant, task, level, classes, rows, label, predicted, reported, confidence, cutoff, probabilities)


def _roll_up(parts: Outcomes, level: str, vote: bool) -> Outcomes:
    # A specimen whose photos disagree on the label is scored once per label, so that none is dropped.
    key = pd.factorize(parts.rows["unit"])[0] * len(parts.classes) + parts.label
    _, first, unit = np.unique(key, return_index=True, return_inverse=True)
    total = Groups(unit).total
    answers = total(parts.predicted != _NO_ANSWER)
    probabilities = total(parts.probabilities) / answers.clip(min=1)[:, None]
    votes = total(parts.one_hot(parts.predicted))
    # Half a probability never outweighs a vote, so it only breaks ties.
    choice = (votes + probabilities / 2 if vote else probabilities).argmax(axis=1)
    predicted = np.where(answers > 0, choice, _NO_ANSWER)
    applicable = 2 * total(parts.reported != _NO_ANSWER) >= answers
    # A row's cut-off is that of its guess, or infinite if it is withheld. Those that share the unit's guess come first.
    order = np.lexsort([parts.cutoff, parts.predicted != predicted[unit], unit])
    return replace(
        parts.only(first),
        level=level,
        predicted=predicted,
        reported=np.where(applicable, predicted, _NO_ANSWER),
        confidence=probabilities[np.arange(len(choice)), choice],
        cutoff=parts.cutoff[order[np.searchsorted(unit[order], unit[first])]],
        probabilities=probabilities,
    )
