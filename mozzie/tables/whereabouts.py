"""Finds the photos of a table that a review page saved. It may lie in any folder, and names no absolute path."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from mozzie.environment import cache_dir
from mozzie.files import digest, file_digest, write_text
from mozzie.media.finding import PHOTO_SUFFIXES, find_media

PREFIX = "sha256-"  # It also keeps a spreadsheet from taking a checksum for a number.
NOTE = "photos.json"
ADVICE = "Put the table into the folder that `mozzie review` wrote, or into a folder above the photos."


def checksum_of(path: Path) -> str:
    return PREFIX + file_digest(path)


def note_photos(photos: Mapping[str, Path], review: Path) -> None:
    """Note each checksum's file in the review's folder, which can move with the photos, and in the cache."""
    review = review.resolve()
    places = {
        checksum: Path(os.path.relpath(path, review) if path.drive == review.drive else path).as_posix()
        for checksum, path in ((checksum, path.resolve()) for checksum, path in photos.items())
    }
    write_text(review / NOTE, json.dumps(places, indent=0))
    # The cache serves a table in a downloads folder, also after another review has replaced this one.
    absolute = {checksum: str(path.resolve()) for checksum, path in photos.items()}
    write_text(cache_dir("reviews") / f"{digest(absolute)}.json", json.dumps(absolute))


def find_photos(names: Sequence[str], checksums: Sequence[str], folder: Path) -> list[str | None]:
    """The absolute path of each photo of a table in `folder`. A file of the right name with other content is not it."""
    noted: dict[str, list[Path]] = defaultdict(list)
    newest_first = sorted(cache_dir("reviews").glob("*.json"), key=os.path.getmtime, reverse=True)
    for note in folder / NOTE, *newest_first:
        for checksum, place in _read(note):
            noted[checksum].append(note.parent / place)

    @cache
    def below() -> dict[str, list[Path]]:
        files = defaultdict(list)
        for path in find_media(folder, PHOTO_SUFFIXES, skip_locked=True):
            files[path.name].append(path)
        return files

    def candidates(name: str, checksum: str) -> Iterator[Path]:
        yield folder / name
        yield from noted[checksum]
        yield from below()[PurePosixPath(name).name]

    def find(name: str, checksum: str) -> str | None:
        fitting = (path for path in candidates(name, checksum) if path.is_file() and checksum_of(path) == checksum)
        return next((str(path.resolve()) for path in fitting), None)

    return list(map(find, names, checksums, strict=True))


def _read(note: Path) -> Iterable[tuple[str, str]]:
    try:
        return [(checksum, str(place)) for checksum, place in dict(json.loads(note.read_bytes())).items()]
    except OSError, ValueError, TypeError:
        return ()
