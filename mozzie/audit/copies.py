"""Before training: every file must read, and copies must share a group."""

from dataclasses import replace

import pandas as pd

from mozzie.audit.fingerprints import Fingerprints, take_fingerprints
from mozzie.errors import InputError
from mozzie.tables.grouping import join_groups
from mozzie.tables.notes import counted, some
from mozzie.tables.samples import Samples


def fingerprints_of(samples: Samples) -> Fingerprints:
    """One per row. Save them with a model; `found_in` later tells which files it has seen."""
    fingerprints, faults = take_fingerprints(samples.rows["path"].tolist(), samples.media)
    if faults:
        first = min(faults)
        more = f" `mozzie check` lists all {len(faults):,} such files." if len(faults) > 1 else ""
        raise InputError(f"{samples.place(first)}{faults[first]}{more}")
    return fingerprints


def inspect_files(samples: Samples) -> Samples:
    """The samples with a `digest` column, and with the groups of exact and near copies merged."""
    fingerprints = fingerprints_of(samples)
    rows = samples.rows.assign(digest=fingerprints.digests)
    sets = pd.Series(fingerprints.copy_sets(), index=rows.index)
    notes = describe_copies(samples, sets)
    rows["group"] = join_groups(rows["group"], sets)
    if lost := samples.rows["group"].nunique() - rows["group"].nunique():
        notes.append(
            f"Copies stay in one group, which makes {counted(lost, 'group')} fewer: {rows['group'].nunique():,}."
        )
    return replace(samples, rows=rows, notes=(*samples.notes, *notes))


def describe_copies(samples: Samples, sets: "pd.Series[int]", limit: int = 2) -> list[str]:
    """Sentences on the copies that `sets` marks: first which they are, then those whose labels disagree."""
    copied = sets.duplicated(keep=False)
    if not copied.any():
        return []
    rows = samples.rows[copied]
    names = rows["file"].groupby(sets[copied]).agg(lambda files: " = ".join(files.iloc[:4]))
    sentences = [f"Copies of another file: {len(rows) - len(names):,} ({some(names.tolist(), limit)})."]
    for task in samples.classes:
        spread = rows[task].where(rows[task] != "").groupby(sets[copied]).nunique()
        if torn := names[spread > 1].tolist():
            sentences.append(f"{task} differs between copies: {some(torn, limit)}.")
    return sentences
