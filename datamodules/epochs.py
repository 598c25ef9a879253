"""A fit's training batches, as one stream that is cut into epochs."""

import sys
from collections.abc import Callable, Iterator
from itertools import islice

import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader

from mozzie.datamodules.batches import Batch, Batches, Draw
from mozzie.parallel import cores

_MOST_WORKERS = 8


def count_workers(device: torch.device) -> int:
    """On a CPU, they would only take cores from the network."""
    return min(_MOST_WORKERS, cores() - 1, torch.get_num_threads()) if device.type == "cuda" else 0


class Epochs:
    """Workers run on into the next epoch. On a GPU, a small set's epoch is shorter than their start."""

    def __init__(self, batches: Batches, draws: Callable[[int], list[Draw]], trainer: Trainer) -> None:
        self.batches, self.draws, self.trainer = batches, draws, trainer
        self._length = len(draws(0)) // trainer.world_size
        self._stream: Iterator[Batch] | None = None

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        # As a generator, this runs at the first batch, by when a resumed fit knows its epoch.
        if self._stream is None:
            self._stream = iter(self._loader())
        yield from islice(self._stream, self._length)

    def close(self) -> None:
        """Ends the workers."""
        self._stream = None

    def _loader(self) -> DataLoader[Batch]:
        trainer = self.trainer
        epochs = range(trainer.current_epoch, trainer.max_epochs or 0)
        draws = (draw for epoch in epochs for draw in self.draws(epoch)[trainer.global_rank :: trainer.world_size])
        workers = count_workers(trainer.strategy.root_device) if self.batches.augmenter else 0
        return DataLoader(
            self.batches,
            batch_size=None,
            sampler=draws,
            num_workers=workers,
            # A spawned worker would import torch all over again.
            multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        )
