"""`mozzie check`: what a data set holds, and what is wrong with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mozzie.audit.confounding import confound
from mozzie.audit.copies import copy_sets, describe_copies
from mozzie.audit.fingerprints import take_fingerprints
from mozzie.config.data import DataSettings
from mozzie.config.loading import SHIPPED_FOR, load_experiment
from mozzie.tables.columns import Columns
from mozzie.tables.grouping import join_groups
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.opening import media_of, open_data
from mozzie.tables.samples import Samples, samples_from

_USUAL_FOLDS = 5
_MOST_CLASSES_SHOWN = 100


@dataclass(frozen=True)
class Audit:
    summary: str
    counts: dict[str, pd.DataFrame]  # Task -> files, specimens and groups by class
    problems: list[str]
    notes: list[str]
    unreadable: int  # How many files would stop a run.

    def render(self) -> str:
        parts = [self.summary]
        for task, counts in self.counts.items():
            parts.append(counts.rename_axis(index=None, columns=task).to_string(max_rows=_MOST_CLASSES_SHOWN))
        for title, sentences in (("Notes", self.notes), (counted(len(self.problems), "problem"), self.problems)):
            if sentences:
                parts.append("\n".join([f"{title}:", *(f"- {sentence}" for sentence in sentences)]))
        return "\n\n".join(parts if self.problems else [*parts, "No problems found."])


def check(
    data: str | Path, *, experiment: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> Audit:
    """Without `experiment`, the shipped one for the data's kind of media is used."""
    settings = load_experiment(experiment or SHIPPED_FOR[media_of(Path(data))], overrides=overrides).base
    return check_data(Path(data), settings, folds=settings.folds)


def check_data(data: Path, settings: DataSettings, *, folds: int = _USUAL_FOLDS) -> Audit:
    """Audit DATA. Only a table that cannot be understood raises; all other faults are listed."""
    notes = Notes()
    listings = open_data(data, settings, notes, labelled=False)
    samples, columns = samples_from(listings, settings, notes, labelled=False), listings[0].columns
    rows = samples.rows
    fingerprints, faults = take_fingerprints(rows["path"].tolist(), samples.media)
    for position, fault in faults.items():
        notes.doubt(samples.place(position) + fault)
    if not samples.classes:
        notes.doubt(f"There are no labels for {some(settings.task_names)}.")
    if len(again := rows.loc[rows["path"].duplicated(), "row"]):
        notes.doubt(f"The file of an earlier row is named again in row {some(again.tolist())}.")

    sets = copy_sets(fingerprints, rows["path"])
    groups = join_groups(rows["group"], sets)
    for number, sentence in enumerate(describe_copies(samples, sets, limit=10)):
        (notes.doubt if number else notes.say)(sentence)
    if lost := rows["group"].nunique() - groups.nunique():
        notes.doubt(f"Copies lie in different groups. A run merges these, and has {counted(lost, 'group')} fewer.")
    if groups.nunique() < folds:
        notes.doubt(f"Too few groups for {folds} folds: {groups.nunique()}.")
    counts = {task: _count(samples, task, groups) for task in samples.classes}
    for task, table in counts.items():
        if len(rare := table.index[table["groups"].between(2, folds - 1)].intersection(samples.classes[task])):
            notes.say(f"{task}: {some(rare)} cannot be tested in each of {folds} folds, for lack of groups.")
    _note_confounds(columns, samples, notes)

    specimens = f" of {counted(rows['unit'].nunique(), 'specimen')}" if _has_specimens(samples) else ""
    marks = f" ({', '.join(samples.marks)})" if samples.marks else ""
    summary = (
        f"{data}: {counted(len(rows), samples.media[:-1])}{specimens} in {counted(groups.nunique(), 'group')}{marks}"
    )
    problems, others = ([each for each, doubt in notes.sentences.items() if doubt == kind] for kind in (True, False))
    return Audit(summary, counts, problems, others, len(faults))


def _has_specimens(samples: Samples) -> bool:
    return samples.media == "photos" and "no specimen ids" not in samples.marks


def _count(samples: Samples, task: str, groups: pd.Series[str]) -> pd.DataFrame:
    labels = samples.rows[task]
    counts: dict[str, pd.Series[int]] = {samples.media: labels.value_counts()}
    if _has_specimens(samples):
        counts["specimens"] = samples.rows["unit"].groupby(labels).nunique()
    counts["groups"] = groups.groupby(labels).nunique()
    order = samples.classes[task] + ([""] if (labels == "").any() else [])
    return pd.DataFrame(counts).loc[order].rename(index={"": "(no label)"})


def _note_confounds(columns: Columns, samples: Samples, notes: Notes) -> None:
    rows = samples.rows
    label_headers = {header for task in samples.classes for header in columns.headers(task)}
    for header, values in columns.table.reset_index(drop=True).items():
        for task in () if header in label_headers else samples.classes:
            if not (found := confound(values, rows[task], rows["unit"])):
                continue
            sentence = (
                f"{task} is confounded with the column '{header}', which alone predicts it with "
                f"{found.score:.0%} balanced accuracy (chance is {found.chance:.0%})."
            )
            if rows["group"].groupby(values).nunique().max() == 1:
                notes.say(f"{sentence} The split keeps each of its values in one group, as it should.")
            else:
                notes.doubt(f"{sentence} If it shows in the pictures, a model may learn that instead; see group_by.")
