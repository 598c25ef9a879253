"""The settings of one variant: everything that one fit depends on. docs/configuration.md describes each key."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from mozzie.config.answers import AnswerSettings
from mozzie.config.base import Frozen
from mozzie.config.components import Component
from mozzie.config.data import DataSettings
from mozzie.config.detection import DetectorSettings
from mozzie.config.networks import (
    NETWORKS,
    OWN_NETWORK,
    ClipLstmSettings,
    ClipVisionSettings,
    FoundationSettings,
    NetworkKind,
    VectorBrainSettings,
)
from mozzie.config.training import SplitSettings
from mozzie.config.view import ViewSettings
from mozzie.errors import did_you_mean

# These may change when a study resumes: no fold's result depends on them.
_FREE = {"max_folds", "site_folds", "checkpoint_seconds", "logger", "explain", "slice_by", "compare_detectors"}
_FREE |= {"max_error", "complexes"}


class PhotoSettings(Frozen):
    crop: bool = True
    score_pipeline: bool = True
    compare_detectors: tuple[str, ...] = ()
    # An experiment file names a variant here.
    teacher: Settings | None = None
    unlabelled: str | None = None


class VideoSettings(Frozen):
    view: ViewSettings = ViewSettings()


MEDIA: dict[str, type[Frozen]] = {"photos": PhotoSettings, "videos": VideoSettings}


class StudySettings(AnswerSettings, SplitSettings, DataSettings):
    """What applies whatever the media and the network."""

    network: str | Component = "vectorbrain"
    detector: DetectorSettings = DetectorSettings()
    max_folds: int | None = Field(None, ge=1)
    max_tasks: int | None = Field(None, ge=1)
    explain: bool = True

    @field_validator("network", mode="before")
    @classmethod
    def _is_known(cls, network: Any) -> Any:
        if isinstance(network, str) and "." not in network and network not in NETWORKS:
            raise ValueError(
                f"choose from {', '.join(NETWORKS)}, or give a class_path.{did_you_mean(network, NETWORKS)}"
            )
        return network if isinstance(network, str) and network in NETWORKS else Component.model_validate(network)


class Settings(
    StudySettings,
    PhotoSettings,
    VideoSettings,
    FoundationSettings,
    VectorBrainSettings,
    ClipLstmSettings,
    ClipVisionSettings,
):
    """The keys of all groups side by side, as files and `--set` give them."""

    @model_validator(mode="after")
    def _network_fits_inputs(self) -> Self:
        if self.media not in self.kind.media:
            raise ValueError(f"the network {self.network} cannot read {self.media}")
        for name in "kinematics", "combined":
            if (self.network == name) != (self.media == "videos" and self.view.mask == name):
                raise ValueError(f"`network: {name}` and `view.mask: {name}` go together, on videos")
        if self.network == "combined" and self.augmentation:
            raise ValueError("`network: combined` takes no augmentation, which would garble its statistics")
        if self.kind.module == "ContrastiveModule" and len(self.task_names[: self.max_tasks]) > 1:
            raise ValueError("CLIP learns one task: add `max_tasks: 1`")
        return self

    @property
    def kind(self) -> NetworkKind:
        return NETWORKS[self.network] if isinstance(self.network, str) else OWN_NETWORK

    @property
    def applicable(self) -> set[str]:
        """The keys that make a difference to this variant."""
        keys = {*StudySettings.model_fields, *MEDIA[self.media].model_fields, *self.kind.settings.model_fields}
        needs = {"first_set": self.warm_start, "patience": self.monitor, "unlabelled": self.teacher}
        return keys - {key for key, needed in needs.items() if not needed}

    @property
    def sequence_length(self) -> int:
        """How many consecutive inputs the network reads together."""
        return self.lstm_frames if self.kind.settings is ClipLstmSettings else 1

    @property
    def components(self) -> list[Component]:
        parts = self.network, self.loss, self.optimizer, self.augmentation, *self.callbacks
        return [part for part in parts if isinstance(part, Component)]

    def decisive(self) -> dict[str, Any]:
        """The settings that a fold's result depends on, with those that say what the others apply to."""
        values = self.model_dump(mode="json", include=self.applicable - _FREE)
        return values | ({"teacher": self.teacher.decisive()} if self.teacher else {})


PhotoSettings.model_rebuild()
Settings.model_rebuild()
