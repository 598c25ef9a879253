"""The run folder, and the record that keeps other data or settings out of it."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mozzie.config.answers import from_format_1
from mozzie.config.experiment import flatten
from mozzie.config.settings import Settings
from mozzie.errors import InputError
from mozzie.experiments.job import FoldResult, fold_name, stored
from mozzie.files import digest, file_digest, require_folder, write_text
from mozzie.outputs import adopt

FORMAT_VERSION = 2
_RECORD = "study.json"
OUTPUTS = (
    *("config.yaml", "splits.csv", "predictions.csv", "results.csv", "report.html", "table.md", "table.tex"),
    *("holdout.csv", "detectors.csv", "samples.png"),
    *("best.yaml", "trials.csv", "history.png", "importance.png", "pareto.png"),
)
_WORKING_FILES = "model", "folds", "optuna.db"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path / _RECORD
        self.record: dict[str, Any] = {}
        if self._file.exists():
            with stored(self._file):
                self.record = json.loads(self._file.read_bytes())
                if self.record["format_version"] > FORMAT_VERSION:
                    raise InputError(f"{path} was written by a newer mozzie.")
                if self.record["format_version"] == 1:
                    self._migrate()
        elif taken := [name for name in (*OUTPUTS, *_WORKING_FILES) if (path / name).exists()]:
            raise InputError(f"{path} holds a {taken[0]} that is not from a study. Choose another --out.")

    def _migrate(self) -> None:
        """Format 1 kept no list of its files. Its fits are `outdated`: they stay, but no new fit joins them."""
        adopt([self.path / name for name in OUTPUTS])
        fitted = [folder.name for folder in sorted(self.path.glob("folds/*/"))]
        self.update(format_version=FORMAT_VERSION, outdated=fitted)

    def claim(self, purpose: dict[str, Any], data: str, base: Settings) -> None:
        """Start the record, or check that this is the study that it describes."""
        study = {"purpose": purpose, "data": data, "base": _describe(base)}
        if self.record and (changed := self._what_changed(study)):
            if self._has_results("*"):
                raise InputError(f"{self.path} holds a study with {changed}. Choose another --out.")
            self.record = {}
        if not self.record:
            self.update(format_version=FORMAT_VERSION, id=uuid.uuid4().hex, variants={}, outdated=[], **study)

    def admit(self, name: str, settings: Settings) -> None:
        known, described = self.record["variants"].get(name), _describe(settings)
        if known and (changed := _changed_setting(known, described)):
            if self._has_results(name):
                raise InputError(f"{self.path} holds {name} with {changed}. Rename the variant, or change --out.")
        elif known:
            return
        self.update(variants=self.record["variants"] | {name: described})

    def update(self, **entries: Any) -> None:
        self.record |= entries
        write_text(self._file, json.dumps(self.record, indent=1))

    def result(self, name: str, fold: int) -> FoldResult:
        return FoldResult(self.path / "folds" / name / fold_name(fold))

    def _has_results(self, name: str) -> bool:
        return any(any(self.path.glob(f"folds/{name}/{pattern}")) for pattern in ("*/summary.json", "*.ckpt"))

    def _what_changed(self, study: dict[str, Any]) -> str:
        if self.record["purpose"] != study["purpose"]:
            return "another search space" if self.record["purpose"] and study["purpose"] else "another command"
        setting = _changed_setting(self.record["base"], study["base"])
        return setting or ("other files, labels or splits" if self.record["data"] != study["data"] else "")


def require_free_folder(out: Path) -> None:
    """For a command whose files are named like a study's."""
    require_folder(out)
    if (out / _RECORD).exists():
        raise InputError(f"{out} holds a study, whose files this would overwrite. Choose another --out.")


@contextmanager
def open_run_folder(path: Path) -> Iterator[RunFolder]:
    require_folder(path)
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another command is using {path}. Use --workers to run side by side.") from error
    try:
        folder = RunFolder(path.resolve())
        for draft in (*path.glob(".draft-*"), *path.glob("folds/*/.draft-*")):  # left by a killed command
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
        yield folder
    finally:
        lock.release()


def _describe(settings: Settings) -> dict[str, Any]:
    """The settings, and the contents of the weights and classes that they name."""
    named = [settings.detector.weights, settings.detector.model, settings.first_set if settings.warm_start else None]
    paths = [Path(name) for name in named if name]
    files = [file for path in paths for file in (path, *sorted(path.glob("*.safetensors"))) if file.is_file()]
    contents = [*map(file_digest, files), *(each.code_digest() for each in settings.components)]
    return {"settings": settings.decisive(), "files": digest(contents)}


def _changed_setting(before: dict[str, Any], now: dict[str, Any]) -> str:
    # Read through Settings, so that a key that is newer than the record has its default.
    old, new = flatten(Settings.model_validate(from_format_1(before["settings"])).decisive()), flatten(now["settings"])
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            return f"{key} = {old.get(key)!s:.60}, not {new.get(key)!s:.60}"
    return "other given weights, or other code in a class of yours" if before["files"] != now["files"] else ""
