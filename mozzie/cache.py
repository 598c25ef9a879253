"""The cache: entries that appear whole, are built again when found damaged, and go when long unused."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mozzie.environment import cache_dir
from mozzie.errors import InputError
from mozzie.files import atomic, digest, file_digest

_CONTENTS = ".contents.json"
_LARGEST_HASHED = 20_000_000  # bytes. A larger file is known by its size, as reading it would cost more than it saves.
_USUAL_LIMIT = 10.0  # GB
_LOCKS = "locks"


def cached_folder(subject: str, key: object, build: Callable[[Path], object]) -> Path:
    """The entry under `key`. `build` fills an empty folder, and is called only if no process has done so."""
    folder = cache_dir(subject) / digest(key)
    with FileLock(folder.with_suffix(".lock")):
        if not is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
            with atomic(folder) as draft:
                draft.mkdir()
                build(draft)
                (draft / _CONTENTS).write_text(json.dumps(_contents(draft)), encoding="utf-8")
    return folder


def is_whole(folder: Path) -> bool:
    """Asking counts as a use."""
    try:
        os.utime(folder / _CONTENTS)
        return bool(json.loads((folder / _CONTENTS).read_bytes()) == _contents(folder))
    except FileNotFoundError, ValueError:
        return False


@contextmanager
def in_use() -> Iterator[None]:
    """Nothing is removed while any command is in this block. The last to leave trims the cache."""
    limit = _limit()
    marker = cache_dir(_LOCKS) / f"user-{uuid.uuid4().hex}"
    with ExitStack() as held:
        with FileLock(cache_dir(_LOCKS) / "trimming"):
            held.enter_context(FileLock(marker))
        yield
    _trim(limit)


def usage(*, clear: bool = False) -> dict[str, float]:
    """The cache's gigabytes by subject, and its `limit`. With `clear`, it is emptied first."""
    if clear and not _trim(0):
        raise InputError("Another command is using the cache. Clear it when that has ended.")
    sizes = {subject.name: _size(subject) / 1e9 for subject in sorted(cache_dir("").glob("*/"))}
    return {name: size for name, size in sizes.items() if size} | {"limit": _limit() / 1e9}


def _limit() -> float:
    try:
        return 1e9 * float(os.environ.get("MOZZIE_CACHE_GB") or _USUAL_LIMIT)
    except ValueError as error:
        raise InputError("MOZZIE_CACHE_GB must be a number of gigabytes, such as 10.") from error


def _trim(limit: float) -> bool:
    """Remove what killed commands left, and then the entries longest unused. False if another command is running."""
    root = cache_dir("")
    with FileLock(cache_dir(_LOCKS) / "trimming"):
        for marker in cache_dir(_LOCKS).glob("user-*"):
            try:
                with FileLock(marker, blocking=False):
                    pass
            except Timeout:
                return False
            marker.unlink(missing_ok=True)
        # Only ours, by their names: MOZZIE_CACHE may name a folder that holds other things too.
        named = "[0-9a-f]" * len(digest())
        for draft in (*root.glob(f"*/.draft-*-{named}/"), *root.glob(f"*/{named}/.draft-*/")):
            shutil.rmtree(draft)
        entries = [*root.glob(f"*/{named}/{named}/"), *root.glob(f"*/{named}/")]
        entries = [entry for entry in entries if not (entry / ".lock").exists()]  # That one holds a stack's shards.
        entries += root.glob("fingerprints/v[0-9].db")
        total = 0
        for entry in sorted(entries, key=_last_used, reverse=True):
            if (total := total + _size(entry)) > limit:
                (shutil.rmtree if entry.is_dir() else os.unlink)(entry)
                entry.with_suffix(".lock").unlink(missing_ok=True)
    return True


def _last_used(entry: Path) -> float:
    stamp = entry / _CONTENTS if entry.is_dir() else entry
    return stamp.stat().st_mtime if stamp.exists() else 0


def _size(entry: Path) -> int:
    return sum(path.stat().st_size for path in (entry, *entry.rglob("*")) if path.is_file())


def _contents(folder: Path) -> dict[str, str | int]:
    sizes = {path: path.stat().st_size for path in folder.iterdir() if path.name != _CONTENTS}
    return {path.name: size if size > _LARGEST_HASHED else file_digest(path) for path, size in sizes.items()}
