"""Each network's own settings, and the table of networks."""

from typing import Literal, NamedTuple

from pydantic import Field

from mozzie.config.base import Frozen
from mozzie.config.training import AnyAugmentation, FitSettings


class HeadSettings(FitSettings):
    """Of a network with a classifying head for each task."""

    label_smoothing: float = Field(0, ge=0, lt=1)


class PictureSettings(FitSettings):
    """Of a network that reads pictures."""

    image_size: int | None = Field(None, ge=16, le=2048)
    augmentation: AnyAugmentation | None = None
    pretrained: bool = True
    first_set: str | None = None
    warm_start: bool = False


class FreezingSettings(PictureSettings):
    """Of a network whose first layers can be frozen, and then run only once."""

    frozen_depth: float = Field(0, ge=0, le=1)
    cached_views: int = Field(0, ge=0)


class EncoderSettings(HeadSettings, PictureSettings):
    """Of one encoder under the heads, be it timm's or a researcher's own."""

    head_width: int = Field(256, ge=0)
    dropout: float = Field(0.2, ge=0, lt=1)


class TimmSettings(EncoderSettings, FreezingSettings):
    backbone: str = "efficientnet_b1.ra4_e3600_r240_in1k"
    keep_statistics: bool | tuple[str, ...] = False  # or the backbones that do

    @property
    def keeps_statistics(self) -> bool:
        listed = self.keep_statistics
        return listed if isinstance(listed, bool) else self.backbone in listed


class FoundationSettings(TimmSettings):
    kept_patches: float = Field(1, gt=0, le=1)
    patch_dropout: float = Field(0, ge=0, lt=1)
    parts: int = Field(0, ge=0, le=256)
    refit_heads: bool = False


class VectorBrainSettings(TimmSettings):
    fusion: bool = True
    head_convolution: bool = False
    normalisation: Literal["backbone", "imagenet"] = "backbone"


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


class ClipNetworkSettings(FreezingSettings):
    clip: ClipSettings = ClipSettings()


class ClipLstmSettings(ClipNetworkSettings):
    lstm_frames: int = Field(8, ge=2)


class ClipVisionSettings(HeadSettings, ClipNetworkSettings):
    pass


class CombinedSettings(HeadSettings, PictureSettings):
    clip: ClipSettings = ClipSettings()


class NetworkKind(NamedTuple):
    settings: type[Frozen]
    # In mozzie.lightning_modules. They are named, not imported, as settings are read without torch.
    network: str
    module: str = "MultiTaskModule"
    media: tuple[str, ...] = ("photos", "videos")


NETWORKS = {
    "foundation": NetworkKind(FoundationSettings, "foundation.Foundation"),
    "vectorbrain": NetworkKind(VectorBrainSettings, "vectorbrain.VectorBrain"),
    "clip": NetworkKind(ClipNetworkSettings, "clip.ClipNetwork", "ContrastiveModule"),
    "clip_lstm": NetworkKind(ClipLstmSettings, "clip.ClipNetwork", "ContrastiveModule", ("videos",)),
    "clip_vision": NetworkKind(ClipVisionSettings, "clip.ClipVisionNetwork"),
    "kinematics": NetworkKind(HeadSettings, "kinematics.KinematicsNetwork", media=("videos",)),
    "combined": NetworkKind(CombinedSettings, "combined.CombinedNetwork", media=("videos",)),
    "yolo": NetworkKind(Frozen, "", "", ("photos",)),  # The detector itself names the class.
}
OWN_NETWORK = NetworkKind(EncoderSettings, "foundation.OwnEncoder")
