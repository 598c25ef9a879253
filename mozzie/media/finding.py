"""Lists the media files under a folder."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from mozzie.errors import InputError

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".heic", ".heif", ".avif", ".bmp"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv", ".mxf"}
    | {".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".hevc", ".mjpeg", ".mjpg"}
)
SUFFIXES = {"photos": PHOTO_SUFFIXES, "videos": VIDEO_SUFFIXES}
WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xls", ".ods"})
TABLE_SUFFIXES = WORKBOOK_SUFFIXES | {".csv", ".tsv", ".tab", ".txt"}
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"})


def is_junk(name: str) -> bool:
    """Whether a file or folder is hidden (`.DS_Store`, `._*`) or an operating system's own."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS or name.lower() in ("thumbs.db", "desktop.ini")


def find_media(folder: Path, suffixes: Collection[str] | None, *, skip_locked: bool = False) -> Iterator[Path]:
    """The files at any depth, sorted, with one of the lower-case `suffixes` (None for any)."""
    return _walk(folder, suffixes, frozenset(), skip_locked)


def _walk(folder: Path, suffixes: Collection[str] | None, above: frozenset[Path], skip_locked: bool) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # A link back to a parent.
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        if skip_locked:
            return
        raise InputError(f"Cannot list the folder {folder}: {error.strerror}.") from error
    for entry in entries:
        if is_junk(entry.name):
            continue
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, suffixes, above | {real}, skip_locked)
        elif suffixes is None or path.suffix.lower() in suffixes:
            yield path
