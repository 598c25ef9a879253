"""What a model has seen, kept so that `evaluate` and warm starts can tell new data from old.

A model folder gets passed on, so it holds no names, and no pictures: only hashes and `signatures`.
"""

import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.audit.copies import copy_sets, roboflow_source
from mozzie.audit.fingerprints import fingerprints_of
from mozzie.audit.likeness import SIDE, SIGNATURE_WIDTH, has_signature_among, signatures
from mozzie.errors import InputError
from mozzie.files import atomic, digest, write_text
from mozzie.tables.samples import Samples

FORMAT_VERSION = 2  # Format 1 has thumbnails in place of signatures, and no number.
_FILES, _IDS = "seen_files.npz", "seen_ids.json"


class Seen(NamedTuple):
    digests: NDArray[np.str_]
    signatures: NDArray[np.float16]  # [files, SIGNATURE_WIDTH]; none for videos
    ids: set[str]


class Overlap(NamedTuple):
    """Of each row."""

    files: NDArray[np.bool_]  # Its file, or a copy of it, was seen.
    related: NDArray[np.bool_]  # It was not, but its specimen, series or cohort was.


def write_seen(samples: Samples, folder: Path, parents: Sequence[Path] = ()) -> None:
    """Record the samples in a model's folder, and all that the models in the `parents` folders have seen."""
    digests, signed, ids = zip(_seen_in(samples), *map(read_seen, parents), strict=True)
    with atomic(folder / _FILES) as draft, draft.open("wb") as file:
        np.savez_compressed(
            file,
            version=FORMAT_VERSION,
            digests=np.unique(np.concatenate(digests)),
            signatures=np.unique(np.concatenate(signed), axis=0),
        )
    write_text(folder / _IDS, json.dumps(sorted(set().union(*ids))))


def read_seen(folder: Path) -> Seen:
    path = folder / _FILES
    try:
        with np.load(path, allow_pickle=False) as archive:
            version, digests = int(archive.get("version", 1)), archive["digests"]
            if version > FORMAT_VERSION:
                raise InputError(f"{path} is of format {version}, which needs a newer mozzie.")
            signed = archive["signatures"] if version > 1 else signatures(archive["thumbnails"].reshape(-1, SIDE, SIDE))
        path = folder / _IDS
        if not isinstance(ids := json.loads(path.read_bytes()), list):
            raise ValueError(ids)
        return Seen(digests, signed.reshape(-1, SIGNATURE_WIDTH), set(ids))
    except (OSError, ValueError, KeyError, TypeError, EOFError, NotImplementedError, BadZipFile, zlib.error) as error:
        state = "damaged" if path.exists() else "missing"
        raise InputError(
            f"{path} is {state}, so there is no telling what the model was trained on. Copy its folder again."
        ) from error


def seen_digests(folder: Path) -> set[str]:
    """The `file_digest` of each file that the model has seen."""
    return set(read_seen(folder).digests.tolist())


def seen_by(folder: Path, samples: Samples) -> Overlap:
    """Which of the samples the model in the folder has seen."""
    seen, fingerprints = read_seen(folder), fingerprints_of(samples)
    copies = has_signature_among(signatures(fingerprints.thumbnails), seen.signatures)
    return _with_kin(copies | pd.Series(fingerprints.digests).isin(seen.digests).to_numpy(), seen.ids, samples)


def overlap(first: Samples, samples: Samples) -> Overlap:
    """Which of the `samples` a model of the `first` would have seen. With both at hand, crops are found too."""
    both = replace(samples, rows=pd.concat([first.rows, samples.rows], ignore_index=True))
    seen = _seen_in(first)
    sets = copy_sets(fingerprints_of(both), both.rows["path"])
    return _with_kin(sets.to_numpy()[len(first.rows) :] < len(first.rows), seen.ids, samples)


def _seen_in(samples: Samples) -> Seen:
    fingerprints = fingerprints_of(samples)
    signed = signatures(fingerprints.thumbnails[: None if samples.media == "photos" else 0])
    return Seen(fingerprints.digests, signed, {each for ids in _hashed_ids(samples) for each in ids} - {""})


def _with_kin(files: NDArray[np.bool_], seen_ids: set[str], samples: Samples) -> Overlap:
    rows = samples.rows
    related = files | np.any([ids.isin(seen_ids) for ids in _hashed_ids(samples)], axis=0)
    # A group that is named after a file holds copies or a series. Others, such as sites, hold strangers too.
    for kin in rows["unit"], rows["group"].where(rows["group"].isin(rows["file"]), rows["unit"]):
        related = kin.isin(kin[related]).to_numpy()
    return Overlap(files, related & ~files)


def _hashed_ids(samples: Samples) -> list[pd.Series[str]]:
    """Each row's specimen or cohort, and the photo of which it is an export; "" where it has none."""
    rows = samples.rows
    ids = rows["specimen"] if samples.media == "photos" else rows["group"].mask(rows["group"].isin(rows["file"]), "")
    sources = rows["path"].map(roboflow_source)
    return [
        names.map(lambda name: name and digest(name.casefold())[:16])
        for names in (ids, sources.mask(sources != "", "roboflow/" + sources))
    ]
