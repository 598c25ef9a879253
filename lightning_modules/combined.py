"""Trails and movement statistics together."""

import torch
from torch import Tensor, nn

from mozzie.config.settings import Settings
from mozzie.lightning_modules.clip import ClipVisionNetwork
from mozzie.lightning_modules.kinematics import lasso, standardised
from mozzie.lightning_modules.network import Branch, Classes
from mozzie.tracking.views import STATISTICS

_COUNT = len(STATISTICS)


class CombinedNetwork(ClipVisionNetwork):
    """One linear head on the statistics and on frozen CLIP's features of a picture of trails.

    In training, each row shows only one of the two. Otherwise the hundreds of picture features would fit the few
    videos alone. The answer is thus the sum of two classifiers' logits.
    """

    def __init__(self, settings: Settings, classes: Classes) -> None:
        super().__init__(settings.model_copy(update={"frozen_depth": 1}), classes)
        self.width: int = self.config.vision_config.hidden_size
        self.frozen_key = self.frozen_key and f"{self.frozen_key}-combined"
        self.standardise = nn.BatchNorm1d(_COUNT + self.width, affine=False, momentum=None)
        self.branches = nn.ModuleList(
            Branch(nn.Identity(), _COUNT + self.width, len(each)) for each in classes.values()
        )
        for parameter in self.branches.parameters():
            nn.init.zeros_(parameter)

    def encode(self, inputs: Tensor) -> Tensor:
        """The statistics come in the first pixels of the top row; see `video_inputs`."""
        red, green, blue = inputs[:, 0, :_COUNT].float().unbind(-1)
        pictures = torch.cat([torch.zeros_like(inputs[:, :1]), inputs[:, 1:]], dim=1)
        return torch.cat([red + green / 2**8 + blue / 2**16, self.image.encode(pictures).float()], dim=1)

    def features(self, encoded: Tensor) -> Tensor:
        statistics, picture = standardised(self.standardise, encoded).split([_COUNT, self.width], dim=1)
        picture = picture / self.width**0.5  # So that one learning rate suits both.
        if self.training:
            odd = torch.arange(len(encoded), device=encoded.device)[:, None] % 2
            statistics, picture = statistics * odd, picture * (1 - odd)
        return torch.cat([statistics, picture], dim=1)

    def penalty(self) -> Tensor | float:
        return lasso(self.branches, _COUNT) / 2
