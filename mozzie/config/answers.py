"""Settings that say when a model answers."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from mozzie.config.base import Frozen
from mozzie.config.data import Texts
from mozzie.terminal import warn


class AnswerSettings(Frozen):
    calibrate: bool = True
    # The share of answers that may be wrong.
    max_error: float = Field(0.05, gt=0, lt=1)
    # The least confidence for an answer. It replaces all that `max_error` would choose.
    cutoff: float | None = Field(None, ge=0, le=1)
    # Complex -> its species, beside the usual ones. An empty list takes one of those away.
    complexes: dict[str, Texts] = {}
    vote: bool = False


def from_format_1(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Every stored config has `max_omitted`, but only one that changed it has lost anything."""
    if str(stored.get("max_omitted", 0.1)) != "0.1":
        warn("max_omitted no longer has an effect. Set max_error, the share of answers that may be wrong.")
    return {key: value for key, value in stored.items() if key != "max_omitted"}
