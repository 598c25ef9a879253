"""What all networks share: a frozen part whose output can be cached, and a part that learns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

type Classes = Mapping[str, Sequence[str]]  # by task


class Answer(NamedTuple):
    """Per task: logits [N, classes] and the features [N, D] that they were read from."""

    logits: list[Tensor]
    embeddings: list[Tensor]


class Network(nn.Module):
    """Each is built from the settings and the classes."""

    # Names the frozen part, so that equal frozen parts share one cache. Empty when nothing is worth caching.
    frozen_key: str = ""
    # The weights that belong to one data set's classes, by how their names start. A warm start leaves them behind.
    heads: tuple[str, ...] = ("branches.",)
    # Whether its heads have a closed form, which `fit_heads` sets them to.
    fits_heads: bool = False

    def encode(self, inputs: Tensor) -> Tensor:
        """The frozen part. Pictures come as RGB [N, H, W, 3] in 0..255."""
        return inputs.float()

    def answer(self, encoded: Tensor) -> Answer:
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Answer:
        return self.answer(self.encode(inputs))

    def new_parameters(self) -> Iterator[nn.Parameter]:
        """Those that start from random values, and so may learn faster than the pretrained ones."""
        return self.parameters()

    def explained_layers(self) -> dict[str, nn.Module]:
        """The layers that the report's heat-maps look at."""
        return {}

    def save_sources(self, folder: Path) -> None:
        """Write into a model's folder whatever building this network offline takes, besides settings and weights."""

    @staticmethod
    def from_sources(folder: Path) -> dict[str, Any]:
        """The settings that build it from there."""
        return {}

    def fit_heads(self, batches: Iterable[tuple[Tensor, Tensor, Tensor]]) -> None:
        """From these encoded inputs, labels and weights."""
        raise NotImplementedError

    def settle(self) -> None:
        """Training is over: compute once whatever no longer depends on the input."""


class Branch(nn.Module):
    """One task's own layers."""

    def __init__(self, embed: nn.Module, width: int, classes: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.embed = embed
        self.classify = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, classes))

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.classify(self.embed(features))
        return logits


class BranchedNetwork(Network):
    """Shared features, then a branch per task."""

    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleList()

    def features(self, encoded: Tensor) -> Tensor:
        raise NotImplementedError

    def penalty(self) -> Tensor | float:
        """Added to the loss."""
        return 0.0

    def answer(self, encoded: Tensor) -> Answer:
        features = self.features(encoded)
        branches = [branch for branch in self.branches if isinstance(branch, Branch)]
        embeddings = [branch.embed(features) for branch in branches]
        return Answer([branch.classify(row) for branch, row in zip(branches, embeddings, strict=True)], embeddings)


class Normalise(nn.Module):
    """RGB [N, H, W, 3] in 0..255 to standardised [N, 3, H, W]. The constants are saved with the weights."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean) * 255.0)
        self.register_buffer("deviation", torch.tensor(deviation) * 255.0)

    def forward(self, pictures: Tensor) -> Tensor:
        # The permuted view is already in channels_last order, the fast layout for convolutions.
        return ((pictures.float() - self.mean) / self.deviation).permute(0, 3, 1, 2)


class BatchNorm(nn.BatchNorm2d):
    """Uses the running statistics when a batch holds one value per channel, which has no variance."""

    def forward(self, maps: Tensor) -> Tensor:
        if self.training and maps[:, 0].numel() == 1:
            return batch_norm(maps, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(maps)
