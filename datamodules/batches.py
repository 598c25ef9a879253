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


class Draw(NamedTuple):
    """All that fixes a batch, whichever worker builds it."""

    clips: NDArray[np.intp]  # item numbers [clips, frames per clip]; -1 pads a short clip
    seed: int


def draws_in_order(clips: NDArray[np.intp], items: int, seed: int = 0) -> list[Draw]:
    """Each clip once, in batches of about this many items."""
    step = max(1, items // clips.shape[1])
    plan = [clips[start : start + step] for start in range(0, len(clips), step)]
    return list(map(Draw, plan, np.random.default_rng(seed).integers(2**31, size=len(plan)).tolist(), strict=False))


class Batches(Dataset[Batch]):
    """Builds the whole batch of a `Draw`. `views` are alternative stacks of the same items."""

    def __init__(
        self,
        views: Sequence[Stack],
        labels: NDArray[np.int64],
        *,
        is_encoded: bool = False,
        augmenter: Augmenter | None = None,
    ) -> None:
        self.views, self.labels, self.is_encoded, self.augmenter = views, labels, is_encoded, augmenter

    def __getitem__(self, draw: Draw) -> Batch:
        clips, seed = draw
        chosen = np.random.default_rng(seed).integers(len(self.views), size=len(clips))
        inputs = np.concatenate([self.views[view].array[clip] for view, clip in zip(chosen, clips, strict=True)])
        if self.augmenter:
            inputs = self.augmenter(inputs, seed, clips.shape[1])
        items = clips.reshape(-1, 1)
        labels = np.where(items >= 0, self.labels[items[:, 0]], -1)
        return Batch(torch.from_numpy(inputs), torch.from_numpy(labels), self.is_encoded)
