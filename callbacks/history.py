"""Scores by epoch, and early stopping on them."""

import math
import time
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch import Tensor


class History(Callback):
    """Records each epoch. With a `monitor`, stops after `patience` epochs without gain, and keeps the best weights."""

    def __init__(self, monitor: str | None, patience: int) -> None:
        self.monitor, self.patience = monitor, patience
        self.epochs: list[dict[str, float]] = []
        self.best_weights: dict[str, Tensor] = {}
        self._started = 0.0

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self._started = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        scores = module.pop_epoch_scores()
        if not math.isfinite(scores["train_loss"]):
            raise FloatingPointError("The training loss is not finite. Lower learning_rate.")
        self.epochs.append({"epoch": len(self.epochs), **scores, "seconds": time.perf_counter() - self._started})
        if self.monitor:
            waited = trainer.strategy.broadcast(len(self.epochs) - 1 - self._best_epoch(self.monitor))
            if not waited:
                self.best_weights = {name: value.to("cpu", copy=True) for name, value in module.learned_state().items()}
            trainer.should_stop = waited >= self.patience

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        module.load_state_dict(self.best_weights, strict=False)

    def state_dict(self) -> dict[str, Any]:
        return {"epochs": self.epochs, "best_weights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.epochs, self.best_weights = state["epochs"], state["best_weights"]

    def _best_epoch(self, monitor: str) -> int:
        sign = -1 if monitor.endswith("accuracy") else 1
        # Without validation labels there is nothing to choose by, and the latest epoch stands.
        scored = [(sign * row[monitor], epoch) for epoch, row in enumerate(self.epochs) if not math.isnan(row[monitor])]
        return min(scored)[1] if scored else len(self.epochs) - 1
