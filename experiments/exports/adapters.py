"""Our networks behind the inputs and outputs that an exported file must have."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from mozzie.experiments.exports import app
from mozzie.serving.card import Card

# The app resizes without antialiasing, which training never does. So it is asked for a larger picture, and the graph
# averages that down.
OVERSAMPLING = 2
_NEVER = -1e4


class NamedOutputs(nn.Module):
    def __init__(self, network: nn.Module, card: Card) -> None:
        super().__init__()
        self.network, self.names = network, [f"logits_{task.name}" for task in card.tasks]

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        logits, embeddings = self.network(inputs)
        return dict(zip(self.names, logits, strict=True)) | {"embeddings": embeddings[0]}


class AppClassifier(nn.Module):
    """ImageNet-normalised [1, 3, H, W] in; one task's calibrated logits, in the app's class order, out."""

    def __init__(self, network: nn.Module, card: Card, task: str, classes: Sequence[str]) -> None:
        super().__init__()
        self.network, self.task = network, [each.name for each in card.tasks].index(task)
        ours = card.tasks[self.task]
        chosen = torch.tensor([[float(name == own) for own in ours.classes] for name in classes])
        self.reorder = nn.Linear(len(ours.classes), len(classes))
        self.reorder.weight.data, self.reorder.bias.data = chosen / ours.temperature, _NEVER * (1 - chosen.sum(1))
        self.mean, self.deviation = (nn.Buffer(torch.tensor(values) * 255) for values in (app.MEAN, app.DEVIATION))

    def forward(self, inputs: Tensor) -> Tensor:
        pictures = avg_pool2d(inputs, OVERSAMPLING).permute(0, 2, 3, 1) * self.deviation + self.mean
        logits: Tensor = self.reorder(self.network(pictures).logits[self.task])
        return logits


class AppDetector(nn.Module):
    """BGR [1, 640, 640, 3] in; [1, N, 6] out. Confidence is rescaled so that our threshold falls on the app's."""

    def __init__(self, network: nn.Module, side: int, threshold: float) -> None:
        super().__init__()
        self.network, self.side = network, side
        self.odds = app.CONFIDENCE / (1 - app.CONFIDENCE) * (1 - threshold) / threshold
        self.swap = nn.Buffer(torch.eye(3).flip(0))

    def forward(self, inputs: Tensor) -> Tensor:
        rgb, factor = (inputs @ self.swap).permute(0, 3, 1, 2), math.ceil(app.FRAME / self.side)
        if factor * self.side != app.FRAME:
            rgb = interpolate(rgb, factor * self.side, mode="bilinear")
        candidates = self.network(avg_pool2d(rgb, factor)).transpose(1, 2)
        chance = candidates[..., 4:].amax(-1, keepdim=True)
        confidence = self.odds * chance / (self.odds * chance + 1 - chance)
        return torch.cat([candidates[..., :4] / self.side, confidence, confidence * 0], dim=-1)
