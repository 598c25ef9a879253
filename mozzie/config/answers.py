"""Settings that say when a model answers."""

from pydantic import Field

from mozzie.config.base import Frozen
from mozzie.config.data import Texts


class AnswerSettings(Frozen):
    calibrate: bool = True
    # The share of answers that may be wrong.
    max_error: float = Field(0.05, gt=0, lt=1)
    # The least confidence for an answer. It replaces all that `max_error` would choose.
    cutoff: float | None = Field(None, ge=0, le=1)
    # Complex -> its species, beside the usual ones. An empty list takes one of those away.
    complexes: dict[str, Texts] = {}
    max_omitted: float = Field(0.1, ge=0, lt=1)
    vote: bool = False
