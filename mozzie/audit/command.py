"""`check`: audits a data set as an experiment would read it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mozzie.audit.check import Audit, check_data
from mozzie.config.loading import SHIPPED_FOR, load_experiment
from mozzie.tables.sources import media_of


def check(
    data: str | Path, *, experiment: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> Audit:
    """Without `experiment`, the shipped one for the data's kind of media is used."""
    settings = load_experiment(experiment or SHIPPED_FOR[media_of(Path(data))], overrides=overrides).base
    return check_data(Path(data), settings, folds=settings.folds)
