"""`mozzie check`: what a data set holds, and what is wrong with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from mozzie.audit.confounding import confound
from mozzie.audit.copies import USUAL_FOLDS, copy_sets, describe_copies
from mozzie.audit.fingerprints import take_fingerprints
from mozzie.audit.series import join_series
from mozzie.config.data import DataSettings
from mozzie.config.loading import SHIPPED_FOR, load_experiment
from mozzie.config.view import ViewSettings
from mozzie.parallel import in_threads
from mozzie.tables.columns import Columns
from mozzie.tables.grouping import NO_IDS, join_groups
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.opening import media_of, open_data
from mozzie.tables.samples import Samples, repeats, row_numbers, samples_from
from mozzie.terminal import progress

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
    data: str | Path | Sequence[str | Path],
    *,
    experiment: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Audit:
    """Without `experiment`, the shipped one for the data's kind of media is used."""
    paths = [Path(each) for each in ([data] if isinstance(data, str | Path) else data)]
    settings = load_experiment(experiment or SHIPPED_FOR[media_of(paths[0], overrides)], overrides=overrides).base
    return check_data(paths, settings, folds=settings.folds, view=settings.view)


def check_data(
    data: Path | Sequence[Path], settings: DataSettings, *, folds: int = USUAL_FOLDS, view: ViewSettings | None = None
) -> Audit:
    """Audit DATA. Only a table that cannot be understood raises; all other faults are listed."""
    notes = Notes()
    listings = open_data(data, settings, notes, labelled=False)
    tables = [listing.columns for listing in listings]
    samples = samples_from(listings, settings, notes, labelled=False)
    fingerprints, faults = take_fingerprints(samples.rows["path"], samples.media)
    samples = join_series(replace(samples, notes=()), fingerprints, folds)
    rows = samples.rows
    for sentence in samples.notes:
        notes.say(sentence)
    for each in tables:
        if each.guessed and not any(map(each.has, settings.task_names)):
            notes.doubt(str(each.refusal_of_guesses("labels", each.guessed)))
    for position, fault in faults.items():
        notes.doubt(samples.place(position) + fault)
    if not samples.classes:
        notes.doubt(f"There are no labels for {some(settings.task_names)}.")
    if len(again := rows[repeats(rows)]):
        notes.doubt(f"The file of an earlier row is named again, and not for another box, in row {row_numbers(again)}.")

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
    _note_confounds(tables, samples, notes)
    if samples.media == "videos":
        _note_tracking(samples, [row for row in range(len(rows)) if row not in faults], view or ViewSettings(), notes)

    names = some([data] if isinstance(data, Path) else data)
    files = counted(rows["path"].nunique(), samples.media[:-1])
    boxes = f", with {boxed:,} boxes" if "cx" in rows and (boxed := rows["cx"].count()) else ""
    specimens = f" of {counted(rows['unit'].nunique(), 'specimen')}" if _has_specimens(samples) else ""
    marks = f" ({', '.join(samples.marks)})" if samples.marks else ""
    summary = f"{names}: {files}{specimens} in {counted(groups.nunique(), 'group')}{boxes}{marks}"
    problems, others = ([each for each, doubt in notes.sentences.items() if doubt == kind] for kind in (True, False))
    return Audit(summary, counts, problems, others, len(faults))


def _has_specimens(samples: Samples) -> bool:
    return samples.media == "photos" and NO_IDS not in samples.marks


def _count(samples: Samples, task: str, groups: pd.Series[str]) -> pd.DataFrame:
    labels = samples.rows[task]
    paths = samples.rows["path"]
    counts: dict[str, pd.Series[int]] = {samples.media: paths.groupby(labels).nunique()}
    if samples.media == "photos" and not paths.is_unique:
        counts["boxes"] = samples.rows["cx"].groupby(labels).count()
    if _has_specimens(samples):
        counts["specimens"] = samples.rows["unit"].groupby(labels).nunique()
    counts["groups"] = groups.groupby(labels).nunique()
    order = samples.classes[task] + ([""] if (labels == "").any() else [])
    return pd.DataFrame(counts).loc[order].rename(index={"": "(no label)"})


def _note_tracking(samples: Samples, readable: list[int], view: ViewSettings, notes: Notes) -> None:
    from mozzie.tracking.tracks import find_tracks

    verdicts = in_threads(lambda row: find_tracks(Path(samples.rows["path"].iloc[row]), view, None).verdict, readable)
    plain = []
    for row, verdict in zip(readable, progress(verdicts, "Tracking", len(readable)), strict=True):
        if verdict.status == "ok" and not verdict.left_out:
            plain.append(verdict.steadiness)
        else:
            sentence = f"{samples.place(row)}{samples.rows['file'].iloc[row]}: {verdict.sentence}"
            (notes.say if verdict.status == "ok" else notes.doubt)(sentence)
    if plain:
        videos = counted(len(plain), "video")
        notes.say(f"Tracking is sound in {videos}, with all frames used and a count at least {min(plain):.0%} steady.")


def _note_confounds(tables: Sequence[Columns], samples: Samples, notes: Notes) -> None:
    rows = samples.rows
    ours = {header for each in tables for name in (*samples.classes, "image") for header in each.headers(name)}
    distinct = [each.table.loc[:, ~each.table.columns.duplicated()] for each in tables]
    cells = pd.concat(distinct, keys=range(1, len(tables) + 1)).fillna("")
    cells = cells.reindex(pd.MultiIndex.from_frame(rows[["table", "row"]])).reset_index(drop=True)
    # The boxes of one photo share all but their place, so the photo counts once.
    units = rows["unit"].mask(rows["path"].duplicated(keep=False), rows["path"])
    for header, values in cells.items():
        for task in () if header in ours else samples.classes:
            if not (found := confound(values, rows[task], units)):
                continue
            sentence = (
                f"{task} is confounded with the column '{header}', which alone predicts it with "
                f"{found.score:.0%} balanced accuracy (chance is {found.chance:.0%})."
            )
            if rows["group"].groupby(values).nunique().max() == 1:
                notes.say(f"{sentence} The split keeps each of its values in one group, as it should.")
            else:
                notes.doubt(f"{sentence} If it shows in the pictures, a model may learn that instead; see group_by.")
