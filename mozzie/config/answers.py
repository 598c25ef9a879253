"""Settings that say when a model answers."""

from pydantic import Field

from mozzie.config.base import Frozen


class AnswerSettings(Frozen):
    calibrate: bool = True
    cutoff: float | None = Field(None, ge=0, le=1)
    max_omitted: float = Field(0.1, ge=0, lt=1)
    vote: bool = False
