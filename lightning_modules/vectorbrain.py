"""VectorBrain (fig. 8): a timm backbone whose early, middle and late maps are fused, then a branch per task."""

from typing import Any

import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from mozzie.config.settings import Settings
from mozzie.errors import InputError
from mozzie.lightning_modules.network import BatchNorm, Branch, Classes, Normalise
from mozzie.lightning_modules.timm_network import TimmNetwork
from mozzie.lightning_modules.weights import (
    backbone_config,
    by_timm_name,
    create_backbone,
    freeze,
    frozen_key,
    timm_name,
)


class VectorBrain(TimmNetwork):
    def __init__(self, settings: Settings, classes: Classes) -> None:
        super().__init__(settings)
        own, imagenet = backbone_config(settings.backbone), (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        self.normalise = Normalise(*(imagenet if settings.normalisation == "imagenet" else (own.mean, own.std)))
        self.backbone = create_backbone(settings, features_only=True, out_indices=_taps(settings.backbone))
        channels = self.backbone.feature_info.channels()
        if settings.head_convolution and (head := _head_convolution(settings)):
            # As the backbone's own module, it freezes and learns with the last stage.
            self.backbone.head_convolution, channels[-1] = head, head[0].out_channels
        self.frozen = freeze(self.backbone, self.backbone.feature_info.info, settings)
        self.all_frozen = settings.frozen_depth == 1
        if self.all_frozen:
            self.frozen_key = frozen_key(settings, settings.head_convolution, settings.normalisation)

        self.fused_channels = width = sum(channels) if settings.fusion else channels[-1]
        self.fuse: nn.Module = nn.Identity()
        if settings.head_width:
            width = settings.head_width
            self.fuse = nn.Sequential(BatchNorm(self.fused_channels), *_conv_block(self.fused_channels, width, 1))
        for names in classes.values():
            block = [*_conv_block(width, width, 3), *_conv_block(width, width, 1)] if settings.head_width else []
            embed = nn.Sequential(*block, nn.AdaptiveAvgPool2d(1), nn.Flatten())
            self.branches.append(Branch(embed, width, len(names), settings.dropout))
        self.to(memory_format=torch.channels_last)

    def encode(self, inputs: Tensor) -> Tensor:
        return self._stack_maps(inputs) if self.all_frozen else inputs

    def features(self, encoded: Tensor) -> Tensor:
        stacked = encoded if self.all_frozen else self._stack_maps(encoded)
        fused: Tensor = self.fuse(stacked[..., -self.fused_channels :].permute(0, 3, 1, 2))
        return fused

    def _stack_maps(self, pictures: Tensor) -> Tensor:
        """The early, middle and late maps, pooled to the late one's grid: [N, h, w, channels]."""
        maps = self.backbone(self.normalise(pictures))
        if getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
            maps = [feature_map.permute(0, 3, 1, 2) for feature_map in maps]
        late = self.backbone.head_convolution(maps[-1]) if hasattr(self.backbone, "head_convolution") else maps[-1]
        strides = self.backbone.feature_info.reduction()
        height, width = late.shape[-2:]
        pooled = [
            avg_pool2d(feature_map, strides[-1] // stride, ceil_mode=True)[..., :height, :width]
            for feature_map, stride in zip(maps[:-1], strides, strict=False)
        ]
        return torch.cat([*pooled, late], dim=1).permute(0, 2, 3, 1)

    def explained_layers(self) -> dict[str, nn.Module]:
        if getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
            return {}
        modules = by_timm_name(self.backbone)
        layers = [modules[name.replace(".", "_")] for name in self.backbone.feature_info.module_name()]
        return dict(zip(("early", "middle", "late"), layers, strict=False))


def _conv_block(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    """Depthwise when spatial, which keeps the branches phone-sized."""
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=inputs if kernel > 1 else 1, bias=False)
    return [conv, BatchNorm(outputs), nn.SiLU()]


def _taps(backbone: str) -> list[int]:
    try:
        with torch.device("meta"):
            outline: Any = timm.create_model(timm_name(backbone), features_only=True)
    except RuntimeError as error:
        raise InputError(f"The backbone '{backbone}' gives no feature maps: {error}") from error
    stages = len(outline.feature_info.info)
    return sorted({stages // 4, 2 * stages // 3, stages - 1})


def _head_convolution(settings: Settings) -> Any:
    """The last layer before the classifier in EfficientNet and its kin, which timm's feature maps leave out."""
    with torch.device("meta"):
        outline = timm.create_model(timm_name(settings.backbone))
    if not isinstance(outline, timm.models.EfficientNet):
        return None
    whole = create_backbone(settings)
    return nn.Sequential(whole.conv_head, whole.bn2)
