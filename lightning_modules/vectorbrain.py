"""VectorBrain: a timm backbone whose early, middle and late maps are fused, then a branch per task."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, batch_norm

from mozzie.config.settings import Settings
from mozzie.errors import InputError
from mozzie.files import digest
from mozzie.lightning_modules.network import Branch, BranchedNetwork, Normalise
from mozzie.lightning_modules.weights import backbone_config, downloading, input_size


class VectorBrain(BranchedNetwork):
    def __init__(self, settings: Settings, classes: Sequence[int]) -> None:
        super().__init__()
        config = backbone_config(settings.backbone)
        self.normalise = Normalise(config.mean, config.std)
        self.backbone = _create_backbone(settings)
        self.frozen = _freeze(self.backbone, settings.frozen_depth)
        self.pretrained = settings.pretrained or settings.warm_start
        if settings.keeps_statistics and self.pretrained:
            self.frozen += [module for module in self.backbone.modules() if isinstance(module, nn.BatchNorm2d)]
        self.all_frozen = settings.frozen_depth == 1
        if self.all_frozen and settings.pretrained and not settings.warm_start:
            self.frozen_key = digest("timm", settings.backbone)

        channels = self.backbone.feature_info.channels()
        self.fused_channels = width = sum(channels) if settings.fusion else channels[-1]
        self.fuse: nn.Module = nn.Identity()
        if settings.head_width:
            width = settings.head_width
            self.fuse = nn.Sequential(_BatchNorm(self.fused_channels), *_conv_block(self.fused_channels, width, 1))
        for count in classes:
            block = [*_conv_block(width, width, 3), *_conv_block(width, width, 1)] if settings.head_width else []
            embed = nn.Sequential(*block, nn.AdaptiveAvgPool2d(1), nn.Flatten())
            self.branches.append(Branch(embed, width, count, settings.dropout))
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
        strides = self.backbone.feature_info.reduction()
        height, width = maps[-1].shape[-2:]
        pooled = [
            avg_pool2d(feature_map, strides[-1] // stride, ceil_mode=True)[..., :height, :width]
            for feature_map, stride in zip(maps[:-1], strides, strict=False)
        ]
        return torch.cat([*pooled, maps[-1]], dim=1).permute(0, 2, 3, 1)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.frozen:
            module.training = False
        return self

    def new_parameters(self) -> Iterator[nn.Parameter]:
        for part in (self.fuse, self.branches) if self.pretrained else (self,):
            yield from part.parameters()

    def explained_layers(self) -> dict[str, nn.Module]:
        info = self.backbone.feature_info
        if getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
            return {}
        modules = _by_timm_name(self.backbone)
        layers = [modules[name.replace(".", "_")] for name in info.module_name()]
        return dict(zip(("early", "middle", "late"), layers, strict=False))


class _BatchNorm(nn.BatchNorm2d):
    """Uses the running statistics when a batch holds one value per channel, which has no variance."""

    def forward(self, maps: Tensor) -> Tensor:
        if self.training and maps[:, 0].numel() == 1:
            return batch_norm(maps, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(maps)


def _conv_block(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    """Depthwise when spatial, which keeps the branches phone-sized."""
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=inputs if kernel > 1 else 1, bias=False)
    return [conv, _BatchNorm(outputs), nn.SiLU()]


def _create_backbone(settings: Settings) -> Any:
    options: dict[str, Any] = {"features_only": True}
    if backbone_config(settings.backbone).fixed_input_size:
        options["img_size"] = input_size(settings)
    try:
        with torch.device("meta"):
            outline: Any = timm.create_model(settings.backbone, **options)
    except RuntimeError as error:
        raise InputError(f"The backbone '{settings.backbone}' gives no feature maps: {error}") from error
    stages = len(outline.feature_info.info)
    taps = sorted({stages // 4, 2 * stages // 3, stages - 1})
    with downloading(settings.backbone):
        return timm.create_model(settings.backbone, pretrained=settings.pretrained, out_indices=taps, **options)


def _by_timm_name(backbone: nn.Module) -> dict[str, nn.Module]:
    """Modules in running order. timm's feature wrappers turn dots into underscores, or add `model.`."""
    return {name.removeprefix("model.").replace(".", "_"): module for name, module in backbone.named_modules()}


def _freeze(backbone: Any, depth: float) -> list[nn.Module]:
    """Freeze the first `depth` of the backbone's stages, and return the frozen modules."""
    stages = [stage["module"].replace(".", "_") for stage in backbone.feature_info.info]
    count = round(depth * len(stages))
    modules = _by_timm_name(backbone)
    frozen = list(modules.values()) if count else []
    if 0 < count < len(stages):
        last = list(modules[stages[count - 1]].modules())[-1]
        frozen = frozen[: frozen.index(last) + 1]
    for module in frozen:
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(False)
    return frozen
