"""The settings of one variant: everything that one fit depends on."""

from typing import Literal, Self

from pydantic import Field, model_validator

from mozzie.config.answers import AnswerSettings
from mozzie.config.base import Frozen
from mozzie.config.data import DataSettings
from mozzie.config.detection import DetectorSettings
from mozzie.config.view import ViewSettings


class Augmentation(Frozen):
    flip: bool = False
    rotate: float = Field(0, ge=0, le=180)  # degrees, either way
    zoom: float = Field(0, ge=0, lt=1)
    colour: float = Field(0, ge=0, lt=1)  # brightness, contrast and saturation
    tint: float = Field(0, ge=0, lt=1)  # a gain per channel, as another white balance gives


class Prompts(Frozen):
    train: tuple[str, ...] = Field(min_length=1)
    inference: str


class ClipSettings(Frozen):
    model: str = "timm/vit_base_patch32_clip_224.openai"
    prompts: dict[str, Prompts] = {}
    template: str = "a recording of {} mosquitoes"
    train_inference_prompts: bool = True
    max_tokens: int = Field(20, ge=3)
    freeze_text: bool = False
    targets: Literal["same_class", "diagonal"] = "same_class"
    learned_temperature: bool = True
    normalise: bool = True

    def prompts_for(self, name: str) -> Prompts:
        given = {key.casefold(): prompts for key, prompts in self.prompts.items()}
        filled = self.template.replace("{}", name)
        prompts = given.get(name.casefold(), Prompts(train=(filled,), inference=filled))
        if self.train_inference_prompts and prompts.inference not in prompts.train:
            return Prompts(train=(*prompts.train, prompts.inference), inference=prompts.inference)
        return prompts


class Settings(AnswerSettings, DataSettings):
    """docs/configuration.md describes each key."""

    # Folds
    seed: int = Field(0, ge=0, lt=2**31)
    folds: int = Field(5, ge=2)
    max_folds: int | None = Field(None, ge=1)
    validation_share: float = Field(0.15, gt=0, le=0.5)
    splits_from: str | None = None
    searched: tuple[str, ...] = ()

    # Inputs
    image_size: int | None = Field(None, ge=16, le=2048)
    crop: bool = True
    detector: DetectorSettings = DetectorSettings()
    score_pipeline: bool = True
    compare_detectors: tuple[str, ...] = ()
    view: ViewSettings = ViewSettings()
    augmentation: Augmentation | None = None
    cached_views: int = Field(0, ge=0)
    sampling: Literal["weighted", "balanced", "uniform"] = "weighted"
    rebalance: float = Field(1.0, ge=0, le=1)
    shuffle_labels: bool = False
    max_tasks: int | None = Field(None, ge=1)

    # Network
    network: Literal["vectorbrain", "clip", "clip_lstm", "clip_vision", "kinematics", "yolo"] = "vectorbrain"
    backbone: str = "efficientnet_b1.ra4_e3600_r240_in1k"
    pretrained: bool = True
    first_set: str | None = None
    warm_start: bool = False
    frozen_depth: float = Field(0, ge=0, le=1)
    keep_statistics: bool | tuple[str, ...] = False  # or the backbones that do
    fusion: bool = True
    head_width: int = Field(256, ge=0)
    dropout: float = Field(0.2, ge=0, lt=1)
    clip: ClipSettings = ClipSettings()
    lstm_frames: int = Field(8, ge=2)

    # Optimisation
    learning_rate: float = Field(1e-3, gt=0)
    head_rate_factor: float = Field(1, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    gradient_limit: float | None = Field(None, gt=0)
    schedule: Literal["constant", "cosine"] = "cosine"
    label_smoothing: float = Field(0, ge=0, lt=1)
    batch_size: int = Field(32, ge=2)
    accumulate: int = Field(1, ge=1)
    max_epochs: int = Field(25, ge=1)
    zero_shot: bool = False
    monitor: Literal["val_accuracy", "val_loss", "train_loss"] | None = None
    patience: int = Field(10, ge=1)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    # Running
    devices: int = Field(1, ge=1)
    checkpoint_seconds: float = Field(120, ge=0)
    explain: bool = True

    @model_validator(mode="after")
    def _network_fits_inputs(self) -> Self:
        if (self.network == "kinematics") != (self.media == "videos" and self.view.mask == "kinematics"):
            raise ValueError("`network: kinematics` and `view.mask: kinematics` go together, on videos")
        if (self.network, self.media) in {("yolo", "videos"), ("clip_lstm", "photos")}:
            raise ValueError(f"the network {self.network} cannot read {self.media}")
        if self.network in ("clip", "clip_lstm") and len(self.task_names[: self.max_tasks]) > 1:
            raise ValueError("CLIP learns one task: add `max_tasks: 1`")
        return self

    @property
    def clip_frames(self) -> int:
        """How many consecutive inputs the network reads together."""
        return self.lstm_frames if self.network == "clip_lstm" else 1

    @property
    def keeps_statistics(self) -> bool:
        listed = self.keep_statistics
        return listed if isinstance(listed, bool) else self.backbone in listed

    def decisive(self) -> dict[str, object]:
        """The settings that a fold's result depends on. The others may change when a study resumes."""
        free = {"max_folds", "checkpoint_seconds", "explain", "slice_by", "compare_detectors"}
        return self.model_dump(mode="json", exclude=free | (set() if self.warm_start else {"first_set"}))
