"""A command replaces only what mozzie wrote and nobody has changed since, and never one of its own inputs."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from mozzie.environment import cache_dir
from mozzie.errors import InputError
from mozzie.files import digest, file_digest, write_text

LEDGER = ".mozzie-files.json"  # Beside the files, so that it moves with them: each one's name and digest.
_BEING_WRITTEN = ""


@contextmanager
def replacing(targets: Iterable[Path], inputs: Iterable[Path] = ()) -> Iterator[None]:
    """Refuse at once if writing these files would lose anything. The block then writes them, or some of them."""
    folders: dict[Path, list[str]] = defaultdict(list)
    taken = {path.resolve() for path in inputs}
    for target in targets:
        if target.resolve() in taken:
            raise InputError(f"{target} is also read or written by this command. Choose another name.")
        taken.add(target.resolve())
        folders[target.parent].append(target.name)
    for folder, names in folders.items():
        ledger = _read(folder)
        for path in (folder / name for name in names):
            if path.exists() and not _is_ours(path, ledger):
                raise InputError(
                    f"{path} was not written by mozzie, or was changed since, and would be lost. "
                    "Move it, or choose another name."
                )
    new = [folder for folder in folders if not folder.exists()]
    for folder, names in folders.items():
        # A killed command records nothing, and its next run must still know its files.
        _record(folder, dict.fromkeys(names, _BEING_WRITTEN))
    try:
        yield
    finally:
        for folder, names in folders.items():
            _record(folder, {name: file_digest(folder / name) if (folder / name).is_file() else None for name in names})
        for folder in sorted(new, reverse=True):
            if folder.exists() and not any(folder.iterdir()):
                folder.rmdir()


def adopt(targets: Iterable[Path]) -> None:
    """Count these files as mozzie's own, where a run folder's record says that they are."""
    for target in filter(Path.is_file, targets):
        _record(target.parent, {target.name: file_digest(target)})


def written_in(folder: Path) -> set[str]:
    """The names of the files that mozzie wrote here, which a command must not take for input."""
    return set(_read(folder))


def _is_ours(path: Path, ledger: Mapping[str, str]) -> bool:
    return path.is_file() and path.name in ledger and ledger[path.name] in (_BEING_WRITTEN, file_digest(path))


def _read(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / LEDGER).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return {}


def _record(folder: Path, digests: Mapping[str, str | None]) -> None:
    with FileLock(cache_dir("locks") / digest(folder.resolve())):
        ledger = {name: value for name, value in {**_read(folder), **digests}.items() if value is not None}
        if ledger:
            write_text(folder / LEDGER, json.dumps(ledger, indent=0))
        else:
            (folder / LEDGER).unlink(missing_ok=True)
