"""Finds the files that a table names, also when it was written on another computer."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from mozzie.media.finding import find_media

ABSOLUTE = r"/|~|[A-Za-z]:/|\w+://"
type Parts = tuple[str, ...]


class FileFinder:
    def __init__(self, folder: Path, suffixes: Collection[str]) -> None:
        self.folder, self.suffixes = folder, suffixes
        self._listings: dict[str, tuple[str, dict[str, str]]] = {}

    def literal(self, written: str) -> tuple[str, bool]:
        """The absolute path that the cell spells, and whether a file is there. Each folder is listed once."""
        parent, slash, name = written.replace("\\", "/").rpartition("/")
        if (parent := parent + slash) not in self._listings:
            self._listings[parent] = self._list(parent)
        folder, names = self._listings[parent]
        found = names.get(name) or names.get(_composed(name))
        return folder + (found or name), found is not None

    def search(self, written: str) -> list[str]:
        """The files under the folder that the cell could mean, whatever its case, suffix or leading folders.

        All of one path must match the end of the other, so `a/1.jpg` is never taken for `b/1.jpg`.
        """
        written = written.replace("\\", "/")
        wanted = path_parts(written)
        matches: dict[int, list[str]] = defaultdict(list)
        for own, path in self._by_name.get(wanted[-1], ()) if wanted else ():
            shared = min(len(own), len(wanted))
            if own[-shared:] == wanted[-shared:] and (len(own) >= len(wanted) or re.match(ABSOLUTE, written)):
                matches[shared + (own == wanted)].append(path)
        return matches[max(matches)] if matches else []

    def _list(self, parent: str) -> tuple[str, dict[str, str]]:
        # macOS stores an accent apart from its letter, and other systems together with it.
        spellings = [self.folder / form for form in (parent, _composed(parent), unicodedata.normalize("NFD", parent))]
        folder = os.path.normpath(next(filter(os.path.isdir, spellings), spellings[0]))
        try:
            names = [entry.name for entry in os.scandir(folder) if not entry.is_dir()]
        except OSError:
            names = []
        composed = {_composed(name): name for name in names}
        return folder.rstrip(os.sep) + os.sep, composed | {name: name for name in names}

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[Parts, str]]]:
        files = defaultdict(list)
        for path in find_media(self.folder, self.suffixes, skip_locked=True):
            relative = path.relative_to(self.folder)
            for parts in (path_parts(relative.as_posix()), path_parts(relative.with_suffix("").as_posix())):
                files[parts[-1]].append((parts, str(path)))
        return files


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def path_parts(path: str) -> Parts:
    return tuple(part for part in _composed(path).casefold().replace("\\", "/").split("/") if part not in ("", "."))
