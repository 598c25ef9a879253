"""Two small YOLOs of our own, from ultralytics' parts. Import this only where `networks` may be imported."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from ultralytics.nn.modules import Conv, Detect
from ultralytics.utils.loss import v8DetectionLoss

from mozzie.errors import InputError, did_you_mean
from mozzie.lightning_modules.weights import downloading

# For videos. Their animals take a few pixels of a small tile, where YOLO11n's deep levels have nothing to see.
TILE_YOLO: dict[str, Any] = {
    "nc": 1,
    "backbone": [
        [-1, 1, "Conv", [16, 3, 2]],
        [-1, 1, "Conv", [32, 3, 2]],
        [-1, 1, "Conv", [48, 3, 2]],
        [-1, 1, "Bottleneck", [48]],
        [-1, 1, "Conv", [64, 3, 2]],
        [-1, 1, "Bottleneck", [64]],
    ],
    "head": [
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 3], 1, "Concat", [1]],
        [-1, 1, "Conv", [32, 1, 1]],
        [[-1], 1, "Detect", ["nc"]],
    ],
}
_FINE, _COARSE = 48, 96  # Channels at strides 8 and 16.


class Neck(nn.Module):
    """Feature maps at strides 8, 16 and 32 -> maps at 8 and 16 that know what the deeper ones saw."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        self.deep = nn.Sequential(Conv(channels[2], _COARSE), Conv(_COARSE, _COARSE, 3))
        self.coarse = nn.Sequential(Conv(channels[1] + _COARSE, _COARSE), Conv(_COARSE, _COARSE, 3))
        self.fine = nn.Sequential(Conv(channels[0] + _COARSE, _FINE), Conv(_FINE, _FINE, 3))
        self.down = Conv(_FINE, _COARSE, 3, 2)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        coarse = self.coarse(torch.cat([maps[1], interpolate(self.deep(maps[2]), scale_factor=2)], 1))
        fine = self.fine(torch.cat([maps[0], interpolate(coarse, scale_factor=2)], 1))
        return [fine, coarse + self.down(fine)]


class BackboneYolo(nn.Module):
    """A timm backbone under YOLO's head and loss, with the interface of ultralytics' `DetectionModel`."""

    end2end = False

    def __init__(self, name: str, classes: int, reg_max: int, pretrained: bool) -> None:
        super().__init__()
        if not timm.is_model(name) or ":" in name:
            raise InputError(
                f"There is no detector '{name}'. Name yolov5, yolov8 or yolo11 with a size (n, s, m, l or x), as in "
                f"yolo11n, a timm backbone, or a .pt file.{did_you_mean(name, timm.list_models())}"
            )
        with downloading(name):
            backbone: Any = timm.create_model(name, pretrained, features_only=True, out_indices=(-3, -2, -1))
        channels, strides = (backbone.feature_info.get(key) for key in ("num_chs", "reduction"))
        if strides != [8, 16, 32]:
            raise InputError(f"{name} cannot carry a detector: it has no feature maps at strides 8, 16 and 32.")
        head = Detect(classes, reg_max, ch=(_FINE, _COARSE))
        head.stride = torch.tensor([8.0, 16.0])
        self.model = nn.Sequential(backbone, Neck(channels), head)
        self.mean, self.deviation = (
            nn.Buffer(torch.tensor(backbone.pretrained_cfg[key]).view(3, 1, 1)) for key in ("mean", "std")
        )
        self.yaml = {"timm": name, "reg_max": reg_max}

    @property
    def backbone(self) -> nn.Module:
        return self.model[0]

    def forward(self, images: Tensor) -> Any:
        return self.model((images - self.mean) / self.deviation)

    def init_criterion(self) -> v8DetectionLoss:
        return v8DetectionLoss(self)
