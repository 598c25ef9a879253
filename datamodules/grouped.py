"""The DataModule of one fold, for photos and for video frames alike."""

from collections.abc import Sequence

import numpy as np
from lightning.pytorch import LightningDataModule
from numpy.typing import NDArray
from torch.utils.data import DataLoader

from mozzie.config.settings import Settings
from mozzie.datamodules.augmentation import Augmenter
from mozzie.datamodules.batches import Batch, Batches, Draw, draws_in_order
from mozzie.datamodules.epochs import Epochs
from mozzie.datamodules.sampling import draw_epoch
from mozzie.datamodules.splits import Roles, require_disjoint
from mozzie.preparation.inputs import Inputs
from mozzie.preparation.sequences import cut_sequences
from mozzie.preparation.stack import Stack

EVALUATION_BATCH = 32


class GroupedDataModule(LightningDataModule):
    """Serves the prepared inputs by role. It cannot be built on a split that a group straddles.

    `roles` has an entry per file. `encoded` holds the output of the network's frozen part: the plain view first,
    then augmented ones.
    """

    def __init__(
        self, inputs: Inputs, roles: Roles, settings: Settings, seed: int = 0, encoded: Sequence[Stack] = ()
    ) -> None:
        super().__init__()
        require_disjoint(inputs.rows["group"], roles)
        self.inputs, self.settings, self.seed, self.encoded = inputs, settings, seed, encoded
        self._epochs: Epochs | None = None
        labels = inputs.labels()
        if settings.shuffle_labels:
            labels = _shuffle_units(labels, inputs.rows["unit"].to_numpy(), roles, np.random.default_rng(seed))
        self.labels = labels[inputs.row_of_item]
        self.clips = cut_sequences(inputs.row_of_item, settings.clip_frames)
        self.clip_roles = roles[inputs.row_of_item[self.clips[:, 0]]]
        training = self.clips_of("train")
        self.training_clips = training[(self.labels[training[:, 0]] >= 0).any(axis=1)]

    def clips_of(self, role: str) -> NDArray[np.intp]:
        """Item numbers, [clips, frames per clip]."""
        clips: NDArray[np.intp] = self.clips[self.clip_roles == role]
        return clips

    def draws(self, epoch: int) -> list[Draw]:
        """Depends on the seed and the epoch alone, so a resumed fit sees what an unbroken one would."""
        rng = np.random.default_rng([self.seed, epoch])
        plan = self.training_clips[draw_epoch(self.labels[self.training_clips[:, 0], 0], self.settings, rng)]
        return list(map(Draw, plan, rng.integers(2**31, size=len(plan)).tolist(), strict=False))

    def training_batches(self) -> Batches:
        augmentation = self.settings.augmentation
        afresh = augmentation is not None and len(self.encoded) < 2
        return Batches(
            [self.inputs.stack] if afresh or not self.encoded else self.encoded,
            self.labels,
            is_encoded=bool(self.encoded) and not afresh,
            augmenter=Augmenter(augmentation) if augmentation and afresh else None,
        )

    def train_dataloader(self) -> Epochs:
        assert self.trainer is not None
        self._epochs = Epochs(self.training_batches(), self.draws, self.trainer)
        return self._epochs

    def teardown(self, stage: str) -> None:
        if self._epochs:
            self._epochs.close()

    def val_dataloader(self) -> DataLoader[Batch]:
        return self.loader(self.clips_of("val"))

    def loader(self, clips: NDArray[np.intp]) -> DataLoader[Batch]:
        """These clips in order, without augmentation."""
        batches = Batches(self.encoded[:1] or [self.inputs.stack], self.labels, is_encoded=bool(self.encoded))
        return DataLoader(batches, batch_size=None, sampler=draws_in_order(clips, EVALUATION_BATCH))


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
