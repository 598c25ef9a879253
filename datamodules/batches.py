"""Batches, cut from cached inputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset, DistributedSampler

from mozzie.datamodules.augmentation import Augmenter
from mozzie.preparation.stack import Items


class Batch(NamedTuple):
    inputs: Tensor  # RGB [N, H, W, 3] in 0..255
    labels: Tensor  # [N, tasks]; -1 where there is no label
    items: Tensor  # [N]: positions in the DataModule's `inputs`; -1 pads a short sequence
    is_encoded: bool = False  # the inputs have been through the network's frozen part
    taught: Tensor | None = None  # a teacher's logits, all tasks' side by side


class Draw(NamedTuple):
    """All that fixes a batch, whichever worker builds it."""

    sequences: NDArray[np.intp]  # item numbers [sequences, their length]
    seed: int = 0


class Draws(DistributedSampler[Draw]):
    """An epoch's draws, dealt out to the devices. Lightning leaves a DistributedSampler as it is."""

    def __init__(self, of_epoch: Callable[[int], list[Draw]], replicas: int = 1, rank: int = 0) -> None:
        super().__init__(of_epoch(0), replicas, rank)  # type: ignore[arg-type]
        self.of_epoch = of_epoch

    def __iter__(self) -> Iterator[Draw]:
        yield from self.of_epoch(self.epoch)[self.rank :: self.num_replicas]


@dataclass
class Batches(Dataset[Batch]):
    """Builds the whole batch of a `Draw`."""

    views: Sequence[Items]  # alternative forms of the same items
    labels: NDArray[np.int64]
    is_encoded: bool = False
    augmenter: Augmenter | None = None
    taught: NDArray[np.float32] | None = None

    def __getitem__(self, draw: Draw) -> Batch:
        sequences, seed = draw
        views = np.random.default_rng(seed).integers(len(self.views), size=len(sequences))
        sequences, views = sequences[np.argsort(views, kind="stable")], np.sort(views)
        used = np.unique(views).tolist()
        inputs = np.concatenate([self.views[view][sequences[views == view].ravel()] for view in used])
        if self.augmenter:
            inputs = self.augmenter(inputs, [seed], sequences.shape[1])
        items = sequences.ravel()
        labels = np.where(items[:, None] >= 0, self.labels[items], -1)
        taught = None if self.taught is None else torch.from_numpy(self.taught[items])
        return Batch(
            torch.from_numpy(inputs), torch.from_numpy(labels), torch.from_numpy(items), self.is_encoded, taught
        )
