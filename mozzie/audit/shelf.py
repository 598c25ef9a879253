"""A cache of many small entries in one file. A damaged entry, or a damaged file, is made again."""

import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import batched
from pathlib import Path

from mozzie.environment import cache_dir
from mozzie.errors import InputError
from mozzie.parallel import in_threads
from mozzie.terminal import progress

_BATCH = 256


def shelved(keys: Sequence[str], make: Callable[[int], bytes], task: str = "") -> list[bytes | InputError]:
    """The entry under each key. `make` gets the position of one that is lacking; its faults are returned, not kept."""
    path = cache_dir("fingerprints") / "v2.db"
    path.touch()  # The cache keeps what was used last.
    try:
        return _entries(path, keys, make, task)
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_BUSY):
            raise
        path.unlink(missing_ok=True)
        return _entries(path, keys, make, task)


def _entries(path: Path, keys: Sequence[str], make: Callable[[int], bytes], task: str) -> list[bytes | InputError]:
    def attempt(position: int) -> tuple[int, bytes | InputError]:
        try:
            return position, make(position)
        except InputError as error:
            return position, error

    entries: dict[int, bytes | InputError] = {}
    with closing(sqlite3.connect(path, timeout=600)) as shelf:
        shelf.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, entry BLOB, checksum INTEGER)")
        for position, key in enumerate(keys):
            match shelf.execute("SELECT entry, checksum FROM entries WHERE key = ?", (key,)).fetchone():
                case (bytes(entry), checksum) if checksum == _checksum(key, entry):
                    entries[position] = entry
        new = [position for position in range(len(keys)) if position not in entries]
        made = in_threads(attempt, new)
        for batch in batched(progress(made, task, len(new)) if task and new else made, _BATCH, strict=False):
            entries.update(batch)
            rows = [(keys[at], each, _checksum(keys[at], each)) for at, each in batch if isinstance(each, bytes)]
            with shelf:
                shelf.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
    return [entries[position] for position in range(len(keys))]


def _checksum(key: str, entry: bytes) -> int:
    return zlib.crc32(entry, zlib.crc32(key.encode()))
