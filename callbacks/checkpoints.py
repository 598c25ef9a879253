"""What lets a killed fit go on as if nothing had happened."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from mozzie.files import atomic
from mozzie.parallel import exit_with_parent


class TimedCheckpoint(ModelCheckpoint):
    """At the end of an epoch, once `seconds` have passed. Lightning's own interval saves in mid-epoch, from where a
    fit would not see the same batches again."""

    def __init__(self, path: Path, seconds: float) -> None:
        super().__init__(path.parent, path.stem, save_on_train_epoch_end=True, enable_version_counter=False)
        self.seconds, self._saved = seconds, time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if trainer.strategy.broadcast(not is_last and time.monotonic() - self._saved >= self.seconds):
            super().on_train_epoch_end(trainer, pl_module)
            self._saved = time.monotonic()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """It has none but its path, which changes when the run folder moves."""


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own copies the file in from the temporary folder, so that a kill can leave half of one."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as draft, draft.open("wb") as file:
            torch.save(checkpoint, file)


class SeedEachEpoch(Callback):
    """Checkpoints hold no random state, so each epoch's dropout is seeded by its number."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: object, number: int) -> None:
        if number == 0:
            entropy = np.random.SeedSequence([self.seed, trainer.current_epoch, trainer.global_rank])
            torch.manual_seed(int(entropy.generate_state(1)[0]))


class EndWithParent(Callback):
    """The processes of a fit on several devices must not train on after their command is killed."""

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        exit_with_parent()
