"""Batches, cut from a cached stack of inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from mozzie.datamodules.augmentation import Augmenter
from mozzie.preparation.stack import Stack


class Batch(NamedTuple):
    inputs: Tensor
    labels: Tensor  # [N, tasks]; -1 where there is no label
    is_encoded: bool  # the inputs have been through the network's frozen part


class Batches(Dataset[Batch]):
    """Each element is a whole batch, fixed by its item numbers and seed, whichever worker builds it.

    `views` are alternative stacks of the same items. Item -1 pads a short clip.
    """

    def __init__(
        self,
        views: Sequence[Stack],
        labels: NDArray[np.int64],
        plan: Sequence[NDArray[np.intp]],
        *,
        is_encoded: bool = False,
        augmenter: Augmenter | None = None,
        seeds: Sequence[int] | None = None,
    ) -> None:
        self.views, self.labels, self.plan = views, labels, plan
        self.is_encoded, self.augmenter, self.seeds = is_encoded, augmenter, seeds or [0] * len(plan)

    def __len__(self) -> int:
        return len(self.plan)

    def __getitem__(self, number: int) -> Batch:
        clips, seed = self.plan[number], self.seeds[number]
        chosen = np.random.default_rng(seed).integers(len(self.views), size=len(clips))
        inputs = np.concatenate([self.views[view].array[clip] for view, clip in zip(chosen, clips, strict=True)])
        if self.augmenter:
            inputs = self.augmenter(inputs, seed, clips.shape[1])
        items = clips.reshape(-1, 1)
        labels = np.where(items >= 0, self.labels[items[:, 0]], -1)
        tensor = torch.from_numpy(inputs)
        return Batch(tensor.float() if self.is_encoded else tensor, torch.from_numpy(labels), self.is_encoded)
