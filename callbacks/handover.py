"""Gets the history out of the processes of a multi-device fit."""

import json
from pathlib import Path

from lightning.pytorch import Callback, LightningModule, Trainer

from mozzie.callbacks.history import History
from mozzie.files import write_text
from mozzie.parallel import exit_with_parent


class Handover(Callback):
    """Lightning's spawned processes return their weights, but not their callbacks' state."""

    def __init__(self, history: History, path: Path) -> None:
        self.history, self.path = history, path

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        exit_with_parent()

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero:
            write_text(self.path, json.dumps(self.history.epochs))

    def collect(self) -> None:
        self.history.epochs = json.loads(self.path.read_text(encoding="utf-8"))
        self.path.unlink()
