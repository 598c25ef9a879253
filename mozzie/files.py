"""Atomic writes and content hashes."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mozzie.errors import InputError


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to fill, as a file or a folder. It becomes `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".draft-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            # Two folders cannot swap in one step, so the old one ends up as the draft to delete.
            old = target.rename(draft.with_name(f"{draft.name}.old"))
            draft.rename(target)
            draft = old
        else:
            draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def require_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. --out takes a folder.")


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def digest(*parts: object) -> str:
    """A stable key for plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def is_disk_full(error: BaseException | None) -> bool:
    """Judged by the text, since SQLite, safetensors and Arrow each wrap the system's error in their own."""
    if error is None:
        return False
    signs = "No space left on device", "database or disk is full", "Disk quota exceeded", "not enough space"
    return any(sign in str(error) for sign in signs) or is_disk_full(error.__cause__ or error.__context__)
