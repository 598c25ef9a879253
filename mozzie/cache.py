"""Cache entries: folders that appear whole, and are built again when they are found damaged."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from mozzie.environment import cache_dir
from mozzie.files import atomic, digest, file_digest

_CONTENTS = ".contents.json"
_LARGEST_HASHED = 20_000_000  # bytes. A larger file is known by its size, as reading it would cost more than it saves.


def cached_folder(subject: str, key: object, build: Callable[[Path], object]) -> Path:
    """The entry under `key`. `build` fills an empty folder, and is called only if no process has done so."""
    folder = cache_dir(subject) / digest(key)
    with FileLock(folder.with_suffix(".lock")):
        if not _is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
            with atomic(folder) as draft:
                draft.mkdir()
                build(draft)
                (draft / _CONTENTS).write_text(json.dumps(_contents(draft)), encoding="utf-8")
    return folder


def _is_whole(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / _CONTENTS).read_bytes()) == _contents(folder))
    except FileNotFoundError, ValueError:
        return False


def _contents(folder: Path) -> dict[str, str | int]:
    sizes = {path: path.stat().st_size for path in folder.iterdir() if path.name != _CONTENTS}
    return {path.name: size if size > _LARGEST_HASHED else file_digest(path) for path, size in sizes.items()}
