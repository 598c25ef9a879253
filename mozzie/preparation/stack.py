"""Arrays that are cached file by file, so that one more file costs one file's work."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched, islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from mozzie.cache import cached_folder, is_whole
from mozzie.environment import cache_dir
from mozzie.files import digest

# Raise this when the same settings start to give other arrays.
_VERSION = 2
_FILES_PER_SHARD = 256  # What a killed command loses at most.
_ARRAY, _INDEX = "array.bin", "index.json"

# One file's items, and a plain value to keep with them.
type Piece = tuple[NDArray[Any], Any]


class Items(Protocol):
    def __getitem__(self, items: Any) -> NDArray[Any]:
        """One item, or an array of them."""


@dataclass(frozen=True)
class Stack:
    """The files' items in a row. They are read when asked for, and not mapped, so that memory stays flat."""

    shards: list[Path]
    places: NDArray[np.intp]  # [items, 2]: the shard, and the position in it
    dtype: str
    shape: tuple[int, ...]  # of one item
    lengths: list[int]  # each file's number of items
    notes: list[Any]

    def __getitem__(self, items: Any) -> NDArray[Any]:
        places = self.places[np.ravel(items)]
        found = np.empty((len(places), *self.shape), self.dtype)
        for shard in np.unique(places[:, 0]).tolist():
            with (self.shards[shard] / _ARRAY).open("rb", buffering=0) as file:
                for at in np.flatnonzero(places[:, 0] == shard).tolist():
                    file.seek(int(places[at, 1]) * found[at].nbytes)
                    file.readinto(found[at].data)
        return found.reshape(*np.shape(items), *self.shape)


def cached_stack(
    subject: str, recipe: object, keys: Sequence[str], make: Callable[[list[int]], Iterable[Piece]]
) -> Stack:
    """A piece for each of `keys`, which name the files' contents. `make` gets the positions of those not yet cached."""
    with _opened(subject, recipe, keys) as (subject, indexes, missing):
        pieces = iter(make(list(missing.values())) if missing else ())
        for some in batched(missing, _FILES_PER_SHARD, strict=False):
            shard = cached_folder(subject, some, lambda folder, some=some: _write(folder, some, pieces))  # type: ignore[misc]
            indexes[shard] = _read_index(shard)
        next(pieces, None)  # ends its progress bar

    found = {
        key: (number, start, length, note)
        for number, index in enumerate(indexes.values())
        for key, start, length, note in zip(
            index["keys"], np.cumsum([0, *index["lengths"]]).tolist(), index["lengths"], index["notes"], strict=False
        )
    }
    files = [found[key] for key in keys]
    places = [(number, start + offset) for number, start, length, _ in files for offset in range(length)]
    layout = max(indexes.values(), key=lambda index: sum(index["lengths"]))
    return Stack(
        list(indexes),
        np.array(places, np.intp).reshape(-1, 2),
        layout["dtype"],
        tuple(layout["shape"]),
        [length for _, _, length, _ in files],
        [note for *_, note in files],
    )


def uncached(subject: str, recipe: object, keys: Sequence[str]) -> list[int]:
    """The positions that `cached_stack` would have to make."""
    with _opened(subject, recipe, keys) as (_, _, missing):
        return list(missing.values())


@contextmanager
def _opened(
    subject: str, recipe: object, keys: Sequence[str]
) -> Iterator[tuple[str, dict[Path, dict[str, Any]], dict[str, int]]]:
    """Under its lock: the stack's own subject, its shards that hold any of `keys`, and the other keys' positions."""
    subject = f"{subject}/{digest(_VERSION, recipe)}"
    wanted = {key: position for position, key in enumerate(keys)}
    indexes: dict[Path, dict[str, Any]] = {}
    with FileLock(cache_dir(subject) / ".lock"):
        for shard in sorted(cache_dir(subject).glob("[!.]*/")):
            if is_whole(shard) and not wanted.keys().isdisjoint((index := _read_index(shard))["keys"]):
                indexes[shard] = index
        known = {key for index in indexes.values() for key in index["keys"]}
        yield subject, indexes, {key: position for key, position in wanted.items() if key not in known}


def _read_index(shard: Path) -> dict[str, Any]:
    return dict(json.loads((shard / _INDEX).read_bytes()))


def _write(folder: Path, keys: Sequence[str], pieces: Iterable[Piece]) -> None:
    index: dict[str, Any] = {"keys": keys, "lengths": [], "notes": [], "dtype": "uint8", "shape": []}
    with (folder / _ARRAY).open("wb") as file:
        for items, note in islice(pieces, len(keys)):
            file.write(items.tobytes())
            index["lengths"].append(len(items))
            index["notes"].append(note)
            if len(items):
                index |= {"dtype": items.dtype.name, "shape": items.shape[1:]}
    (folder / _INDEX).write_text(json.dumps(index), encoding="utf-8")
