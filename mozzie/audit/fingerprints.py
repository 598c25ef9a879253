"""A small fingerprint per file, by which its copies are recognised."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mozzie.audit.likeness import SIDE, near_copies
from mozzie.environment import cache_dir
from mozzie.errors import InputError
from mozzie.files import atomic, digest, file_digest
from mozzie.media.photos import read_photo
from mozzie.parallel import in_threads
from mozzie.terminal import progress

_BATCH = 256


@dataclass(frozen=True)
class Fingerprints:
    digests: NDArray[np.str_]  # [files]; "" for a file that does not read
    thumbnails: NDArray[np.uint8]  # [files, SIDE, SIDE] grey; [0, SIDE, SIDE] for videos

    def save(self, path: Path) -> None:
        """Write a NumPy archive, which holds no pickle and no file names."""
        with atomic(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, digests=self.digests, thumbnails=self.thumbnails)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path, allow_pickle=False) as archive:
                return cls(archive["digests"], archive["thumbnails"].reshape(-1, SIDE, SIDE))
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise InputError(f"Cannot read the fingerprints in {path}: {error}.") from error

    def found_in(self, known: Fingerprints) -> NDArray[np.bool_]:
        """For each of these files, whether it or a near copy is among the `known`."""
        seen = set(known.digests.tolist()) - {""}
        found = np.array([own in seen for own in self.digests.tolist()], dtype=bool)
        found[near_copies(self.thumbnails, known.thumbnails)[:, 0]] = True
        return found


def take_fingerprints(paths: Sequence[str], media: str, side: int = SIDE) -> tuple[Fingerprints, dict[int, str]]:
    """The files' fingerprints, and by position the reason why a file does not read. Unchanged files are read once."""
    digests, faults = [""] * len(paths), {}
    thumbnails = np.zeros((len(paths) if media == "photos" else 0, side, side), dtype=np.uint8)

    def keep(position: int, content: str, thumbnail: bytes) -> None:
        digests[position] = content
        if thumbnail:
            thumbnails[position].flat = np.frombuffer(thumbnail, dtype=np.uint8)

    with closing(sqlite3.connect(cache_dir("fingerprints") / "v1.db", timeout=600)) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS files (state TEXT PRIMARY KEY, digest TEXT, thumbnail BLOB)")
        states, new = [_state(path, media, side) for path in paths], []
        for position, state in enumerate(states):
            if known := cache.execute("SELECT digest, thumbnail FROM files WHERE state = ?", (state,)).fetchone():
                keep(position, *known)
            else:
                new.append(position)
        read = in_threads(lambda position: (position, _read(Path(paths[position]), media, side)), new)
        results = progress(read, f"Checking {media}", len(new)) if new else iter(())
        while batch := list(islice(results, _BATCH)):
            with cache:
                for position, result in batch:
                    if isinstance(result, str):
                        faults[position] = result
                    else:
                        keep(position, *result)
                        cache.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (states[position], *result))
    return Fingerprints(np.array(digests, dtype=str), thumbnails), faults


def _state(path: str, media: str, side: int) -> str:
    """A key that changes whenever the file does."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return digest(path, media, side, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _read(path: Path, media: str, side: int) -> tuple[str, bytes] | str:
    """The digest and the thumbnail, or why there are none."""
    try:
        if media == "photos":
            grey = Image.fromarray(read_photo(path, min_side=8 * side)).convert("L")
            return file_digest(path), grey.resize((side, side), Image.Resampling.BILINEAR).tobytes()
        from mozzie.media.videos import probe

        probe(path)
        return file_digest(path), b""
    except InputError as error:
        return str(error)
