"""The DataModule of one fold, for photos and for video frames alike."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import LightningDataModule
from numpy.typing import NDArray
from torch.utils.data import DataLoader

from mozzie.config.loading import default_settings
from mozzie.config.settings import Settings
from mozzie.datamodules.augmentation import Augmenter
from mozzie.datamodules.batches import Batch, Batches, Draw, Draws
from mozzie.datamodules.encoding import augments_afresh
from mozzie.datamodules.sampling import draw_epoch, sample_weights, site_weights
from mozzie.datamodules.splits import Roles, require_disjoint
from mozzie.errors import InputError
from mozzie.parallel import cores
from mozzie.preparation.inputs import Inputs
from mozzie.preparation.stack import Items
from mozzie.tables.opening import media_of

_EVALUATION_BATCH = 32
_MOST_WORKERS = 8
_SAMPLE = 4000


class GroupedDataModule(LightningDataModule):
    """Serves prepared inputs by role, with weighted sampling. It cannot be built on a split that a group straddles.

    `roles` has an entry per row of `inputs`. `encoded` holds the output of the network's frozen part: the plain view
    first, then augmented ones. `taught` holds a teacher's logits for each item.
    """

    def __init__(
        self,
        inputs: Inputs,
        roles: Roles,
        settings: Settings,
        seed: int = 0,
        encoded: Sequence[Items] = (),
        taught: NDArray[np.float32] | None = None,
    ) -> None:
        super().__init__()
        require_disjoint(inputs.rows["group"], roles)
        self.inputs, self.roles, self.settings, self.seed = inputs, roles, settings, seed
        self.classes, self.encoded, self.taught = inputs.classes, encoded, taught
        labels = inputs.labels()
        if settings.shuffle_labels:
            labels = _shuffle_units(labels, inputs.rows["unit"].to_numpy(), roles, np.random.default_rng(seed))
        self.labels = labels[inputs.row_of_item]
        self.sequences = inputs.sequences(settings.sequence_length)
        training = self.sequences_of("train")
        self.training = training[(self.labels[training[:, 0]] >= 0).any(axis=1) | (taught is not None)]
        self._first_epoch = 0

    @classmethod
    def from_table(
        cls, table: str | Path | Sequence[str | Path], fold: int = 0, profile: str | None = "best", **settings: Any
    ) -> Self:
        """One fold of a label table or a folder per class, as a study would read, split and prepare it."""
        from mozzie.experiments.datasets import data_paths, open_dataset

        resolved = default_settings(media_of(data_paths(table)[0], settings), profile, settings)
        dataset = open_dataset(table, resolved)
        if fold not in range(len(dataset.folds)):
            raise InputError(f"There is no fold {fold}: the folds are 0 to {len(dataset.folds) - 1}.")
        return cls(dataset.inputs(resolved), dataset.folds[fold], resolved, resolved.seed * 1000 + fold + 1)

    def rows_of(self, role: str) -> pd.DataFrame:
        """A row of the table for each item of this role, in the order of `test_dataloader`."""
        items = self.sequences_of(role).ravel()
        return self.inputs.rows.iloc[self.inputs.row_of_item[items[items >= 0]]]

    def sequences_of(self, role: str) -> NDArray[np.intp]:
        """Item numbers, [sequences, their length]. Unless a network reads several frames together, that is 1."""
        return self.sequences[self.roles[self.inputs.row_of_item[self.sequences[:, 0]]] == role]

    def draws(self, epoch: int, replicas: int = 1) -> list[Draw]:
        """Depends on the seed and the epoch alone, so a resumed fit sees what an unbroken one would."""
        rng = np.random.default_rng([self.seed, epoch])
        plan = self.training[
            draw_epoch(self.labels[self.training[:, 0], 0], self._weights(), self.settings, rng, replicas)
        ]
        return list(map(Draw, plan, rng.integers(2**31, size=len(plan)).tolist(), strict=True))

    def train_dataloader(self) -> DataLoader[Batch]:
        if not len(self.training):
            raise InputError("This fold has no labelled sample to train on.")
        augmentation = self.settings.augmentation if augments_afresh(self.settings, len(self.encoded)) else None
        is_encoded = bool(self.encoded) and not augmentation
        views = self.encoded if is_encoded else [self.inputs.items]
        batches = Batches(
            views, self.labels, is_encoded, Augmenter(augmentation) if augmentation else None, self.taught
        )
        replicas, rank = (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)
        sampler = Draws(lambda epoch: self.draws(epoch, replicas), replicas, rank)
        sampler.set_epoch(self._first_epoch)
        workers = count_workers(self.trainer.strategy.root_device) if self.trainer and augmentation else 0
        # Python's default start method would import torch again in each worker, and run the user's script again.
        forked: dict[str, Any] = {"multiprocessing_context": "fork", "persistent_workers": True, "pin_memory": True}
        return DataLoader(batches, batch_size=None, sampler=sampler, num_workers=workers, **forked if workers else {})

    def val_dataloader(self) -> DataLoader[Batch]:
        # Mixed and as large as training batches, so that a contrastive loss means the same in both.
        mixed = np.random.default_rng(self.seed).permutation(self.sequences_of("val"))
        return self.loader(mixed, self.settings.batch_size)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self.loader(self.sequences_of("test"))

    def predict_dataloader(self) -> DataLoader[Batch]:
        return self.test_dataloader()

    def loader(self, sequences: NDArray[np.intp], size: int | None = None) -> DataLoader[Batch]:
        """These in order, without augmentation. Every device gets them all, so that none is repeated as padding."""
        size = size or max(1, _EVALUATION_BATCH // sequences.shape[1])
        draws = [Draw(sequences[start : start + size]) for start in range(0, len(sequences), size)]
        batches = Batches(self.encoded[:1] or [self.inputs.items], self.labels, bool(self.encoded), taught=self.taught)
        return DataLoader(batches, batch_size=None, sampler=Draws(lambda _: draws))

    def sample_of_training(self) -> Iterator[tuple[Batch, NDArray[np.float64]]]:
        """Training rows as they are, then in their first augmented view if that is cached, with sampling's weights."""
        weights = self._weights()
        # Of a large set, the rare rows are kept: each has the chance that its weight gives it.
        chances = (_SAMPLE * weights / weights.sum()).clip(max=1) if len(weights) > _SAMPLE else np.ones_like(weights)
        some = np.flatnonzero(np.random.default_rng(self.seed).random(len(weights)) < chances)
        for view in self.encoded[:2] or [self.inputs.items]:
            batches = Batches([view], self.labels, bool(self.encoded))
            for part in np.array_split(some, len(some) // _EVALUATION_BATCH + 1):
                yield batches[Draw(self.training[part])], weights[part] / chances[part]

    def _weights(self) -> NDArray[np.float64]:
        """Of each training sequence, by its first task's class, and by its site if asked."""
        settings, items = self.settings, self.training[:, 0]
        if settings.sampling == "uniform":
            return np.ones(len(items))
        if settings.balance_sites and "site" in self.inputs.rows:
            sites = self.inputs.rows["site"].factorize()[0][self.inputs.row_of_item[items]]
            return site_weights(self.labels[items, 0], sites, settings.rebalance)
        return sample_weights(self.labels[items, 0], settings.rebalance)

    def state_dict(self) -> dict[str, Any]:
        """Workers fetch their first batches before Lightning tells the sampler which epoch a resumed fit is in."""
        return {"epoch": self.trainer.fit_loop.epoch_progress.current.processed if self.trainer else 0}  # type: ignore[attr-defined]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._first_epoch = state_dict["epoch"]


def count_workers(device: torch.device) -> int:
    """On a CPU, they would only take cores from the network."""
    usable = device.type == "cuda" and sys.platform == "linux"
    return min(_MOST_WORKERS, cores() - 1, torch.get_num_threads()) if usable else 0


def _shuffle_units(
    labels: NDArray[np.int64], units: NDArray[np.str_], roles: Roles, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Give each specimen or video the labels of another with the same role. Test labels stay true."""
    shuffled = labels.copy()
    for role in "train", "val":
        rows = np.flatnonzero(roles == role)
        _, first, unit = np.unique(units[rows], return_index=True, return_inverse=True)
        shuffled[rows] = labels[rows[rng.permutation(first)]][unit]
    return shuffled
