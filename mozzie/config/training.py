"""Settings of the split, of what a batch holds, and of the optimiser and the Trainer."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from mozzie.config.base import Frozen
from mozzie.config.components import Arguments, Component


class SplitSettings(Frozen):
    seed: int = Field(0, ge=0, lt=2**31)
    folds: int = Field(5, ge=2)
    validation_share: float = Field(0.15, gt=0, le=0.5)
    splits_from: str | None = None
    searched: tuple[str, ...] = ()
    site_folds: int = Field(4, ge=0, lt=1000)  # At most this many more fits, each without some of the sites.


class Augmentation(Frozen):
    flip: bool = False
    rotate: float = Field(0, ge=0, le=180)  # degrees, either way
    zoom: float = Field(0, ge=0, lt=1)
    colour: float = Field(0, ge=0, lt=1)  # brightness, contrast and saturation
    tint: float = Field(0, ge=0, lt=1)  # a gain per channel, as another white balance gives
    degrade: float = Field(0, ge=0, le=1)  # the chance of each of blur, a lower resolution and JPEG compression


def _whose(value: object) -> str:
    is_ours = isinstance(value, Augmentation) or (isinstance(value, dict) and "class_path" not in value)
    return "built in" if is_ours else "own"


type AnyAugmentation = Annotated[
    Annotated[Augmentation, Tag("built in")] | Annotated[Component, Tag("own")], Discriminator(_whose)
]


class FitSettings(Frozen):
    """What every network that Lightning trains has."""

    sampling: Literal["weighted", "balanced", "uniform"] = "weighted"
    rebalance: float = Field(1.0, ge=0, le=1)
    balance_sites: bool = False
    shuffle_labels: bool = False

    loss: Component | None = None
    optimizer: Component | None = None
    learning_rate: float = Field(1e-3, gt=0)
    head_rate_factor: float = Field(1, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    gradient_limit: float | None = Field(None, gt=0)
    schedule: Literal["constant", "cosine"] = "cosine"
    batch_size: int = Field(32, ge=2)
    accumulate: int = Field(1, ge=1)
    max_epochs: int = Field(25, ge=1)
    zero_shot: bool = False
    monitor: Literal["val_accuracy", "val_loss", "train_loss"] | None = None
    patience: int = Field(10, ge=1)
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"

    devices: int = Field(1, ge=1)
    checkpoint_seconds: float = Field(120, ge=0)
    callbacks: tuple[Component, ...] = ()
    logger: Component | None = None
    trainer: Arguments = {}
