"""Before training: every file must read, and copies must share a group."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.audit.fingerprints import Fingerprints, take_fingerprints
from mozzie.audit.likeness import CLOSE_UP_SIDE, alike_close_up, near_copies
from mozzie.errors import InputError
from mozzie.tables.grouping import join_groups
from mozzie.tables.notes import counted, some
from mozzie.tables.samples import Samples

_CLOSE_UPS_AT_ONCE = 128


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
    sets = copy_sets(fingerprints, rows["path"])
    notes = describe_copies(samples, sets)
    rows["group"] = join_groups(rows["group"], sets)
    if lost := samples.rows["group"].nunique() - rows["group"].nunique():
        notes.append(
            f"Copies stay in one group, which makes {counted(lost, 'group')} fewer: {rows['group'].nunique():,}."
        )
    return replace(samples, rows=rows, notes=(*samples.notes, *notes))


def copy_sets(fingerprints: Fingerprints, paths: pd.Series[str]) -> pd.Series[int]:
    """For each file, the position of the first among itself and its copies."""
    positions = np.arange(len(paths))
    _, firsts, kinds = np.unique(fingerprints.digests, return_index=True, return_inverse=True)
    exact = np.where(fingerprints.digests == "", positions, firsts[kinds])
    if len(fingerprints.thumbnails):
        distinct = np.flatnonzero(exact == positions)
        if pairs := list(_confirmed(distinct[near_copies(fingerprints.thumbnails[distinct])], paths)):
            from scipy.cluster.hierarchy import DisjointSet

            sets = DisjointSet(position for pair in pairs for position in pair)
            for pair in pairs:
                sets.merge(*pair)
            for members in sets.subsets():
                positions[list(members)] = min(members)
    return pd.Series(positions[exact], index=paths.index)


def _confirmed(pairs: NDArray[np.intp], paths: pd.Series[str]) -> Iterator[list[int]]:
    for start in range(0, len(pairs), _CLOSE_UPS_AT_ONCE):
        block = pairs[start : start + _CLOSE_UPS_AT_ONCE]
        files, places = np.unique(block, return_inverse=True)
        close_ups = take_fingerprints(paths.iloc[files].tolist(), "photos", CLOSE_UP_SIDE)[0].thumbnails
        yield from block[alike_close_up(close_ups[places[:, 0]], close_ups[places[:, 1]])].tolist()


def describe_copies(samples: Samples, sets: pd.Series[int], limit: int = 2) -> list[str]:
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
