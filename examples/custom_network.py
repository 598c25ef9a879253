"""A network of your own. In this folder: mozzie train custom_network.yaml labels.csv --variant small --out runs/a"""

from itertools import pairwise

from torch import Tensor, nn


class SmallNet(nn.Module):
    """Normalised pictures [N, 3, H, W] in, feature maps out. mozzie pools them, and adds a masked head per task."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([3, width, 2 * width, 4 * width, 8 * width]):
            self.layers.extend([nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()])

    def forward(self, pictures: Tensor) -> Tensor:
        return self.layers(pictures)
