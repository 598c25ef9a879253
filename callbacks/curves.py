"""Training curves to MLflow."""

import math
import time

from lightning.pytorch import Callback, LightningModule, Trainer
from mlflow import MlflowClient
from mlflow.entities import Metric

from mozzie.callbacks.history import History

_SECONDS_BETWEEN_CALLS = 15


class Curves(Callback):
    """Logs in batches, as a call can cost more than a short epoch. A resumed fit logs no epoch twice."""

    def __init__(self, history: History, tracking_uri: str, run_id: str) -> None:
        self.history, self.tracking_uri, self.run_id = history, tracking_uri, run_id
        self._sent = 0.0

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._sent = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if time.monotonic() - self._sent > _SECONDS_BETWEEN_CALLS:
            self.on_train_end(trainer, module)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        client = MlflowClient(self.tracking_uri)
        logged = int(client.get_run(self.run_id).data.metrics.get("epoch", -1)) + 1
        now = int(time.time() * 1000)
        metrics = [
            Metric(name, value, now, int(row["epoch"]))
            for row in self.history.epochs[logged:]
            for name, value in row.items()
            if math.isfinite(value)
        ]
        client.log_batch(self.run_id, metrics)
        self._sent = time.monotonic()
