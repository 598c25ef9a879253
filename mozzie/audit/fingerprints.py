"""A small fingerprint per file, by which its copies and its series are recognised. These stay in the cache."""

import io
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from mozzie.audit.landmarks import LANDMARK, Landmarks, find_landmarks, sketch_of
from mozzie.audit.likeness import CLOSE_UP_SIDE, SIDE
from mozzie.audit.shelf import shelved
from mozzie.errors import InputError
from mozzie.files import digest, file_digest
from mozzie.media.photos import read_shot
from mozzie.tables.samples import Samples

_RECORD = np.dtype([("digest", "S24"), ("camera", np.uint32), ("time", "M8[s]"), ("thumbnail", np.uint8, (SIDE, SIDE))])


@dataclass(frozen=True)
class Fingerprints:
    digests: NDArray[np.str_]  # [files]; "" for a file that does not read
    thumbnails: NDArray[np.uint8]  # [files, SIDE, SIDE] grey; black for videos
    landmarks: Sequence[Landmarks]
    cameras: NDArray[np.uint32]  # Equal for one camera.
    times: NDArray[np.datetime64]  # When each was taken, or NaT.


def fingerprints_of(samples: Samples) -> Fingerprints:
    """One per row. A file that does not read stops the command."""
    fingerprints, faults = take_fingerprints(samples.rows["path"], samples.media)
    if faults:
        first = min(faults)
        more = f" `mozzie check` lists all {len(faults):,} such files." if len(faults) > 1 else ""
        raise InputError(f"{samples.place(first)}{faults[first]}{more}")
    return fingerprints


def take_fingerprints(paths: pd.Series[str], media: str) -> tuple[Fingerprints, dict[int, str]]:
    """One per path, and by its first position the reason why a file does not read. Unchanged files are read once."""
    codes, files = paths.factorize()
    names, read = list(map(str, files)), _of_photo if media == "photos" else _of_video
    entries = shelved([_state(name, media) for name in names], lambda at: read(Path(names[at])), f"Checking {media}")
    blank = _record().tobytes()
    whole = [blank if isinstance(entry, InputError) else entry for entry in entries]
    records = np.frombuffer(b"".join(entry[: _RECORD.itemsize] for entry in whole), _RECORD)[codes]
    landmarks = [np.frombuffer(entry, LANDMARK, offset=_RECORD.itemsize) for entry in whole]
    firsts = np.unique(codes, return_index=True)[1].tolist()
    faults = {first: str(entry) for first, entry in zip(firsts, entries, strict=True) if isinstance(entry, InputError)}
    digests = records["digest"].astype(str)
    each_row = [landmarks[code] for code in codes.tolist()]
    return Fingerprints(digests, records["thumbnail"], each_row, records["camera"], records["time"]), faults


def close_ups(paths: Sequence[str]) -> NDArray[np.uint8]:
    return np.stack(_pictures(paths, "close-up", lambda path: _square(_grey(path, CLOSE_UP_SIDE), CLOSE_UP_SIDE)))


def sketches(paths: Sequence[str]) -> list[NDArray[np.uint8]]:
    return _pictures(paths, "sketch", lambda path: sketch_of(np.asarray(_grey(path, SIDE))))


def _pictures(paths: Sequence[str], kind: str, draw: Callable[[Path], NDArray[np.uint8]]) -> list[NDArray[np.uint8]]:
    """Larger pictures, which are made only of the photos that seem to have a copy."""

    def make(position: int) -> bytes:
        np.save(buffer := io.BytesIO(), draw(Path(paths[position])))
        return buffer.getvalue()

    pictures = []
    for entry in shelved([_state(path, kind) for path in paths], make):
        if isinstance(entry, InputError):
            raise entry
        pictures.append(np.load(io.BytesIO(entry)))
    return pictures


def _state(path: str, kind: str) -> str:
    """A key that changes whenever the file does."""
    try:
        status = Path(path).stat()
    except OSError:
        return ""
    return digest(path, kind, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _record(content: str = "", camera: str = "", time: object = None, thumbnail: object = 0) -> NDArray[np.void]:
    return np.array((content, zlib.crc32(camera.encode(errors="replace")), time, thumbnail), _RECORD)


def _of_photo(path: Path) -> bytes:
    pixels, camera, time = read_shot(path, min_side=8 * SIDE)
    grey = Image.fromarray(pixels).convert("L")
    record = _record(file_digest(path), camera, time, _square(grey, SIDE))
    return record.tobytes() + find_landmarks(sketch_of(np.asarray(grey))).tobytes()


def _of_video(path: Path) -> bytes:
    from mozzie.media.videos import probe

    probe(path)
    return _record(file_digest(path)).tobytes()


def _grey(path: Path, side: int) -> Image.Image:
    return Image.fromarray(read_shot(path, min_side=8 * side).pixels).convert("L")


def _square(grey: Image.Image, side: int) -> NDArray[np.uint8]:
    return np.asarray(grey.resize((side, side), Image.Resampling.BILINEAR))
