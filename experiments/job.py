"""One fit, described so that any process can run it, and what it leaves behind. No torch."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from mozzie.config.settings import Settings
from mozzie.datamodules.splits import Roles
from mozzie.preparation.inputs import Inputs
from mozzie.tables.samples import Samples

FINAL = -1  # The fold number of a fit on all groups but a hold-out.
HOLDOUT = "holdout.csv"  # In the run folder: the samples of that hold-out.


@dataclass(frozen=True)
class Shipment:
    """Asks a fit to write a model folder."""

    folder: Path
    detector: Path | None
    samples: Samples
    provenance: dict[str, Any]


@dataclass(frozen=True)
class Job:
    variant: str
    fold: int
    settings: Settings
    inputs: Inputs
    roles: Roles
    out: Path
    warm_start: Path | None = None  # a model folder
    pipeline: Inputs | None = None  # the test photos as the detector crops them
    explain: bool = False
    time_inference: bool = False
    shipment: Shipment | None = None
    tracking: tuple[str, str] | None = field(default=None, repr=False)  # URI, which may hold a password, and run id

    @property
    def seed(self) -> int:
        return self.settings.seed * 1000 + self.fold + 1


@dataclass(frozen=True)
class FoldResult:
    """A fit's folder. It appears whole or not at all."""

    folder: Path

    def exists(self) -> bool:
        return self.folder.is_dir()

    @cached_property
    def summary(self) -> dict[str, Any]:
        """`history`, `validation_accuracy`, `seconds`, `parameters`, `megabytes`, and `milliseconds` if timed."""
        summary: dict[str, Any] = json.loads((self.folder / "summary.json").read_text(encoding="utf-8"))
        return summary

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "predictions.parquet")
