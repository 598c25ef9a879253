"""Before training: every file must read, and copies and series of shots must share a group."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.audit.fingerprints import Fingerprints, close_ups, fingerprints_of, sketches
from mozzie.audit.landmarks import alignment, alike_when_aligned
from mozzie.audit.likeness import alike_close_up, near_copies
from mozzie.audit.pairing import likely_pairs
from mozzie.audit.series import join_series
from mozzie.audit.shelf import shelved
from mozzie.files import digest
from mozzie.parallel import in_threads
from mozzie.tables.grouping import join_groups
from mozzie.tables.notes import counted, some
from mozzie.tables.samples import Samples

USUAL_FOLDS = 5
_PAIRS_AT_ONCE = 128
_ROBOFLOW = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|tiff?|webp|heic|avif))?[._-]rf[._-][0-9a-z]{16,}.*")
_AUGMENTED = re.compile(r"(.+?)(?:[ _-]+(?:aug(?:mented)?|[hv]?flip(?:ped)?|rot(?:ated)?)[ _-]?\d*)+")


def inspect_files(samples: Samples, folds: int = USUAL_FOLDS) -> Samples:
    """The samples with a `digest` column, and with the groups of copies and of series merged."""
    fingerprints = fingerprints_of(samples)
    samples = join_series(samples, fingerprints, folds)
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
    """For each row, the position of the first among itself and its copies."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    contents = np.where(fingerprints.digests == "", paths.to_numpy(str), fingerprints.digests)
    # In the order of their content, so that neither the order of rows nor their names change what is found.
    _, distinct, kinds = np.unique(contents, return_index=True, return_inverse=True)
    by_content = distinct[_alike(fingerprints, distinct, paths.iloc[distinct].tolist())]
    everyone = np.arange(len(paths))
    pairs = np.vstack([np.column_stack([everyone, distinct[kinds]]), by_content, *_by_name(paths)])
    sets = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(paths),) * 2), directed=False)[1]
    return pd.Series(np.unique(sets, return_index=True)[1][sets], index=paths.index)


def roboflow_source(path: str) -> str:
    """The name of the photo of which Roboflow made this one, or ""."""
    return match[1] if (match := _ROBOFLOW.fullmatch(PurePath(path).stem.casefold())) else ""


def _by_name(paths: pd.Series[str]) -> Iterator[tuple[int, int]]:
    """Pairs of rows whose names show one to be made from the other, or both from a third."""
    files = [PurePath(path) for path in paths.tolist()]
    sources = [roboflow_source(file.name) for file in files]
    exported = {source: position for position, source in enumerate(sources) if source}
    stems = {(file.parent, file.stem.casefold()): position for position, file in enumerate(files)}
    for position, (file, source) in enumerate(zip(files, sources, strict=True)):
        if (name := source or file.stem.casefold()) in exported:
            yield position, exported[name]
        # Only beside its original, as `trap_aug_12` may be of August.
        if (match := _AUGMENTED.fullmatch(file.stem.casefold())) and (file.parent, match[1]) in stems:
            yield position, stems[file.parent, match[1]]


def _alike(fingerprints: Fingerprints, chosen: NDArray[np.intp], paths: list[str]) -> NDArray[np.intp]:
    """[pairs, 2] positions among the `chosen` photos, whose `paths` these are, that show the same picture."""
    landmarks = [fingerprints.landmarks[position] for position in chosen]

    def search() -> Iterator[list[int]]:
        for block in _blocks(near_copies(fingerprints.thumbnails[chosen])):
            files, places = np.unique(block, return_inverse=True)
            pictures = close_ups([paths[file] for file in files])
            yield from block[alike_close_up(pictures[places[:, 0]], pictures[places[:, 1]])].tolist()
        for block in _blocks(likely_pairs(landmarks)):
            maps = {(ours, theirs): alignment(landmarks[ours], landmarks[theirs]) for ours, theirs in block.tolist()}
            aligned = {pair: affine for pair, affine in maps.items() if affine is not None}
            needed = list({file for pair in aligned for file in pair})
            drawn = dict(zip(needed, sketches([paths[file] for file in needed]), strict=True))
            cases = [(drawn[ours], drawn[theirs], affine) for (ours, theirs), affine in aligned.items()]
            verdicts = in_threads(lambda case: alike_when_aligned(*case), cases)
            yield from (list(pair) for pair, alike in zip(aligned, verdicts, strict=True) if alike)

    key = digest("copies", fingerprints.digests[chosen].tolist())
    (entry,) = shelved([key], lambda _: np.array(list(search()), np.int64).tobytes())
    if not isinstance(entry, bytes):
        raise entry
    return np.frombuffer(entry, np.int64).reshape(-1, 2)


def _blocks(pairs: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    return (pairs[start : start + _PAIRS_AT_ONCE] for start in range(0, len(pairs), _PAIRS_AT_ONCE))


def describe_copies(samples: Samples, sets: pd.Series[int], limit: int = 2) -> list[str]:
    """Sentences on the copies that `sets` marks: first which they are, then those whose labels disagree."""
    files = samples.rows["file"].groupby(samples.rows["path"]).transform("first")
    copied = files.groupby(sets).transform("nunique") > 1
    if not copied.any():
        return []
    rows, files, sets = samples.rows[copied], files[copied], sets[copied]
    names = files.groupby(sets).agg(lambda same: " = ".join(same.unique()[:4]))
    sentences = [f"Copies of another file: {files.nunique() - len(names):,} ({some(names.tolist(), 2)})."]
    for task in samples.classes:
        # A crop of a photo with several boxes may well lack a class.
        spread = rows[task].where((rows[task] != "") & ~files.duplicated(keep=False)).groupby(sets).nunique()
        if torn := names[spread > 1].tolist():
            sentences.append(f"{task} differs between copies: {some(torn, limit)}.")
    return sentences
