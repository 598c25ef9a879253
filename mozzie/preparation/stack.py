"""An array in the cache: written once, in pieces, and then mapped from disk."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from mozzie.environment import cache_dir
from mozzie.files import atomic, digest

# Raise this when the same settings start to give other inputs.
_VERSION = 1

# Some rows of the array, and a plain value to keep with them.
type Piece = tuple[NDArray[Any], Any]


@dataclass(frozen=True)
class Stack:
    folder: Path

    @property
    def key(self) -> str:
        return self.folder.name

    @cached_property
    def index(self) -> dict[str, Any]:
        """`dtype`, `shape` (of a row), and for each piece its `lengths` and `notes`."""
        index: dict[str, Any] = json.loads((self.folder / "index.json").read_text(encoding="utf-8"))
        return index

    @cached_property
    def array(self) -> NDArray[Any]:
        shape = sum(self.index["lengths"]), *self.index["shape"]
        if not shape[0]:
            return np.empty(shape, self.index["dtype"])
        return np.memmap(self.folder / "array.bin", self.index["dtype"], "r", shape=shape).view(np.ndarray)

    def __reduce__(self) -> tuple[type[Stack], tuple[Path]]:
        """Workers get the path, not the contents."""
        return Stack, (self.folder,)


def cached_stack(subject: str, key: object, pieces: Callable[[], Iterable[Piece]]) -> Stack:
    """The stack under `key`. `pieces` is called only if no process has built it."""
    folder = cache_dir(subject) / digest(_VERSION, key)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with atomic(folder) as draft:
                draft.mkdir()
                index: dict[str, Any] = {"lengths": [], "notes": []}
                with (draft / "array.bin").open("wb") as file:
                    for rows, note in pieces():
                        file.write(rows.tobytes())
                        index |= {"dtype": rows.dtype.name, "shape": rows.shape[1:]}
                        index["lengths"].append(len(rows))
                        index["notes"].append(note)
                (draft / "index.json").write_text(json.dumps(index), encoding="utf-8")
    return Stack(folder)
