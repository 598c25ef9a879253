"""One fit, described so that any process can run it, and what it leaves behind. No torch."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from mozzie.config.settings import Settings
from mozzie.datamodules.splits import Roles
from mozzie.errors import InputError
from mozzie.preparation.inputs import Inputs
from mozzie.scoring.ruling import Ruling
from mozzie.tables.samples import Samples

# Folds count from 0. Below that come the fit on all groups but a hold-out, and then the fits without some sites.
FINAL = -1
HOLDOUT = "holdout.csv"  # In the run folder: the samples of that hold-out.


def number_site_folds(folds: Sequence[Roles]) -> dict[int, Roles]:
    """A number also says how many there are, since another `site_folds` deals the sites out in another way."""
    return {-1000 * len(folds) - number: roles for number, roles in enumerate(folds, 1)}


def fold_name(fold: int) -> str:
    count, number = divmod(-fold, 1000)
    return str(fold) if fold >= 0 else "final" if fold == FINAL else f"sites-{number}-of-{count}"


@dataclass(frozen=True)
class ModelTarget:
    """Asks a fit to write a model folder."""

    folder: Path
    detector: Path | None
    samples: Samples
    card: dict[str, Any]  # the fields that the fit itself cannot know
    ruling: Ruling | None = None  # None for a model that only starts another


@dataclass(frozen=True)
class Job:
    variant: str
    fold: int
    settings: Settings
    inputs: Inputs
    roles: Roles
    out: Path
    warm_start: Path | None = None  # a model folder
    teacher: Job | None = None  # on the same rows and roles
    may_teach: bool = False  # whether another variant learns from this one
    pipeline: Inputs | None = None  # the test photos as the detector crops them
    explain: bool = False
    time_inference: bool = False
    model_target: ModelTarget | None = None
    log: Path | None = None
    mlflow_run: tuple[str, str] | None = field(default=None, repr=False)  # URI, which may hold a password, and run id
    shows_progress: bool = False

    @property
    def seed(self) -> int:
        return (self.settings.seed * 1000 + self.fold + 1) % 2**32


@dataclass(frozen=True)
class FoldResult:
    """A fit's folder. It appears whole or not at all."""

    folder: Path

    def exists(self) -> bool:
        return self.folder.is_dir()

    @cached_property
    def summary(self) -> dict[str, Any]:
        """`history`, `validation_accuracy`, `seconds`, `parameters`, `megabytes`, and `milliseconds` if timed."""
        with stored(self.folder / "summary.json") as path:
            return dict(json.loads(path.read_bytes()))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        with stored(self.folder / "predictions.parquet") as path:
            return pd.read_parquet(path)


@contextmanager
def stored(path: Path) -> Iterator[Path]:
    """For reading a file of a run folder."""
    try:
        yield path
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        is_fits = path.parent.parent.parent.name == "folds"
        advice = (
            f"Delete {path.parent}, and that fit runs again." if is_fits else "Restore it, or choose another --out."
        )
        raise InputError(f"{path} is missing or damaged. {advice}") from error
