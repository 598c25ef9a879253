"""What a model has seen, kept so that `evaluate` and warm starts can tell new data from old."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.audit.copies import fingerprints_of
from mozzie.audit.fingerprints import Fingerprints
from mozzie.files import digest
from mozzie.tables.samples import Samples

_FILES, _IDS = "seen_files.npz", "seen_ids.json"


def write_seen(samples: Samples, folder: Path, parents: Sequence[Path] = ()) -> None:
    """Record the samples in a model's folder, and all that the models in the `parents` folders have seen."""
    known = [fingerprints_of(samples), *map(read_seen, parents)]
    digests, thumbnails = np.concatenate([k.digests for k in known]), np.concatenate([k.thumbnails for k in known])
    Fingerprints(digests, thumbnails).save(folder / _FILES)
    ids = set(_hashed_ids(samples)).union(*(json.loads((parent / _IDS).read_bytes()) for parent in parents))
    (folder / _IDS).write_text(json.dumps(sorted(ids - {""})), encoding="utf-8")


def read_seen(folder: Path) -> Fingerprints:
    return Fingerprints.load(folder / _FILES)


def seen_by(folder: Path, samples: Samples) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The rows whose file, or a copy of it, the model has seen; and the others of a specimen or cohort that it has."""
    files = fingerprints_of(samples).found_in(read_seen(folder))
    units = samples.rows["unit"]
    related = _hashed_ids(samples).isin(json.loads((folder / _IDS).read_bytes())) | units.isin(units[files])
    return files, related.to_numpy() & ~files


def _hashed_ids(samples: Samples) -> pd.Series:
    """Specimens for photos and cohorts for videos. Where a file stands in for its id, there is none."""
    ids = samples.rows["specimen" if samples.media == "photos" else "group"]
    return ids.map(lambda name: digest(name.casefold())[:16]).where(~ids.isin([*samples.rows["file"], ""]), "")
