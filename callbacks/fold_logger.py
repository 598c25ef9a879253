"""Lightning's MLflow logger, writing into the run that a study has opened for a fold."""

import logging
import math
import time
from collections.abc import Mapping
from typing import Any

from lightning.pytorch.loggers import MLFlowLogger
from lightning.pytorch.utilities import rank_zero_only
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException

_SECONDS_BETWEEN_CALLS = 15


class FoldLogger(MLFlowLogger):
    """Logs by epoch and in batches, as a call can cost more than a short epoch. While the server is away the fit goes
    on, and the metrics wait. A resumed fit logs no epoch twice."""

    def __init__(self, tracking_uri: str, run_id: str) -> None:
        super().__init__(tracking_uri=tracking_uri, run_id=run_id)
        self._initialized = True  # The run exists, so nothing need be asked of the server.
        self._waiting: list[Metric] = []
        self._sent = time.monotonic()

    def __reduce__(self) -> tuple[Any, ...]:
        return FoldLogger, (self._tracking_uri, self._run_id)

    def log_hyperparams(self, params: Any) -> None:
        """The study has logged those that apply."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        now, step = int(time.time() * 1000), int(metrics.get("epoch", step or 0))
        is_epochs_end = "train_loss" in metrics
        named = {name: value for name, value in metrics.items() if name != "epoch" or is_epochs_end}
        self._waiting += [Metric(name, value, now, step) for name, value in named.items() if math.isfinite(value)]
        if is_epochs_end and time.monotonic() - self._sent > _SECONDS_BETWEEN_CALLS:
            self._send()

    @rank_zero_only
    def finalize(self, status: str = "success") -> None:
        """The study ends the run, once it has the scores."""
        self._send()

    def _send(self) -> None:
        try:
            logged = self.experiment.get_run(self._run_id).data.metrics.get("epoch", -1)
            self.experiment.log_batch(self._run_id, [metric for metric in self._waiting if metric.step > logged])
            self._waiting = []
        except MlflowException as error:
            logging.getLogger(__name__).warning("MLflow did not take the training curves: %s", error.message)
        self._sent = time.monotonic()
