"""Without ids, shots of one camera that follow each other, with the same labels, are taken to show one insect."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.audit.fingerprints import Fingerprints
from mozzie.tables.grouping import join_groups
from mozzie.tables.notes import counted
from mozzie.tables.samples import Samples

_PAUSE_MINUTES = 5
_MOST_SHOTS_OF_ONE = 30  # A longer series is of several insects.
_MOST_SHOTS_IN_BLOCK = 100  # About. Intervals need many groups, and each cut may divide an insect.
BLOCKS = "split by blocks of time"


def join_series(samples: Samples, fingerprints: Fingerprints, folds: int) -> Samples:
    """Groups keep the name of one of their files, so that no time or camera reaches an output."""
    rows = samples.rows
    if samples.media != "photos" or samples.by_file:
        return samples
    timed = (rows["specimen"] == "") & rows["group"].isin(rows["file"]) & ~np.isnat(fingerprints.times)
    if not timed.any():
        return samples
    # A photo with several boxes has no one label.
    labels = rows[list(samples.classes)].mask(rows["path"].duplicated(keep=False), "", axis=0)
    shots = pd.DataFrame(
        {
            "kind": labels.iloc[:, 0] if samples.classes else "",
            "subject": labels.assign(camera=fingerprints.cameras).groupby([*samples.classes, "camera"]).ngroup(),
            "second": fingerprints.times.astype(np.int64),
            **rows[["file", "path", "group"]],
        }
    ).drop_duplicates("path")
    series = shots[timed[shots.index]].sort_values(["subject", "second", "file"])
    pauses = series["second"].groupby(series["subject"]).diff()
    starts = pauses.isna() | (pauses > 60 * _PAUSE_MINUTES)
    if starts.all():
        return samples

    def grouped(firsts: pd.Series[bool]) -> pd.Series[str]:
        links = rows["path"].map(dict(zip(series["path"], firsts.cumsum().astype("str"), strict=True)))
        return join_groups(rows["group"], links.fillna(rows["path"]))

    groups, numbers = grouped(starts), starts.astype(int).cumsum()
    note = (
        f"With no specimen ids, shots of one camera with the same labels and at most {_PAUSE_MINUTES} minutes apart "
        f"are one group: {numbers.duplicated(keep=False).sum():,} photos form {(numbers.value_counts() > 1).sum():,} "
        "series."
    )
    marks = samples.marks
    if cuts := _cuts(shots.assign(group=groups), numbers, pauses, folds):
        groups, marks = grouped(starts | starts.index.isin(cuts)), (*marks, BLOCKS)
        note += (
            " That leaves too few groups, so long series are cut into unbroken blocks of time, at their longest "
            "pauses. An insect may lie in two blocks."
        )
    note += f" There are {counted(groups.nunique(), 'group')}. A specimen column would take the place of this guess."
    return replace(samples, rows=rows.assign(group=groups), marks=marks, notes=(*samples.notes, note))


def _cuts(shots: pd.DataFrame, numbers: pd.Series[int], pauses: pd.Series[float], folds: int) -> list[int]:
    """The shots that begin a new block, in series that hold so much of their class that folds cannot share it."""
    by_kind = shots.groupby("kind")["group"]
    sizes, spread = by_kind.transform("size"), by_kind.transform("nunique")
    # A short series is likely one insect, and is cut only if nothing could be learnt and tested otherwise.
    starved = shots["group"].nunique() < max(folds, 4) or (spread == 1).mean() > 0.5
    cuts: list[int] = []
    for members in numbers[numbers.duplicated(keep=False)].groupby(numbers).groups.values():
        share = len(members) / sizes[members[0]]
        if (starved or len(members) > _MOST_SHOTS_OF_ONE) and (spread[members[0]] < folds or share > 0.5):
            blocks = min(len(members), max(math.ceil(share * folds), len(members) // _MOST_SHOTS_IN_BLOCK))
            cuts += members[_longest_pauses(pauses[members].to_numpy(), blocks)].tolist()
    return cuts


def _longest_pauses(pauses: NDArray[np.floating], blocks: int) -> list[int]:
    """Where to cut for blocks of about one size. `pauses` has the seconds before each shot."""
    size, cuts = len(pauses) / blocks, []
    for low, high in pairwise((np.arange(blocks) + 0.5) * size):
        near = sorted(range(math.ceil(low), math.ceil(high)), key=lambda at: abs(at - (low + high) / 2))
        cuts.append(max(near, key=lambda at: pauses[at]))
    return cuts
