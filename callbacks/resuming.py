"""What lets a killed fit go on as if nothing had happened."""

import time
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer


class Resumable(Callback):
    """Checkpoints at the end of an epoch once `seconds` have passed, so short fits pay nothing."""

    def __init__(self, path: Path, seconds: float, seed: int) -> None:
        self.path, self.seconds, self.seed = path, seconds, seed
        self._saved = 0.0

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._saved = time.monotonic()

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: object, number: int) -> None:
        # Checkpoints hold no random state, so each epoch's dropout is seeded by its number.
        if number == 0:
            entropy = np.random.SeedSequence([self.seed, trainer.current_epoch, trainer.global_rank])
            torch.manual_seed(int(entropy.generate_state(1)[0]))

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if trainer.strategy.broadcast(not is_last and time.monotonic() - self._saved >= self.seconds):
            draft = self.path.with_suffix(".draft")
            trainer.save_checkpoint(draft)
            if trainer.is_global_zero:
                draft.replace(self.path)
            self._saved = time.monotonic()
