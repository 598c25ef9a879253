"""What the two LightningModules share: the optimiser, validation and prediction."""

import math
from typing import Any, Protocol

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torchmetrics import MeanMetric
from torchmetrics.classification import MulticlassAccuracy

from mozzie.config.settings import Settings
from mozzie.lightning_modules.network import Answer, Network

WARM_UP_SHARE = 0.1


class Batch(Protocol):
    @property
    def inputs(self) -> Tensor: ...
    @property
    def labels(self) -> Tensor: ...
    @property
    def is_encoded(self) -> bool: ...


class Classifier[Net: Network](LightningModule):
    def __init__(self, network: Net, settings: Settings, classes: dict[str, list[str]]) -> None:
        super().__init__()
        self.network, self.settings = network, settings
        # Checkpoints leave the frozen weights out.
        self.strict_loading = False
        # Under DDP every rank validates on all rows, so that none is repeated as padding; nothing needs syncing.
        self.train_loss = MeanMetric(nan_strategy="disable")
        self.val_losses = nn.ModuleList(MeanMetric(sync_on_compute=False) for _ in classes)
        self.val_accuracies = nn.ModuleList(
            MulticlassAccuracy(len(names), average="micro", sync_on_compute=False, validate_args=False)
            for names in classes.values()
        )

    def loss(self, encoded: Tensor, labels: Tensor) -> Tensor:
        """`labels` is [N, tasks], with -1 where a row has no label."""
        raise NotImplementedError

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.loss(self._encoded(batch), batch.labels)
        self.train_loss.update(loss.detach())
        return loss

    def validation_step(self, batch: Batch) -> None:
        for task, logits in enumerate(self.predict_step(batch).logits):
            labelled = batch.labels[:, task] >= 0
            if labelled.any():
                logits, labels = logits[labelled], batch.labels[labelled, task]
                self.val_accuracies[task].update(logits, labels)  # type: ignore[operator]
                self.val_losses[task].update(cross_entropy(logits, labels, reduction="none"))  # type: ignore[operator]

    def predict_step(self, batch: Batch) -> Answer:
        logits, embeddings = self.network.answer(self._encoded(batch))
        return Answer([tensor.float() for tensor in logits], [tensor.float() for tensor in embeddings])

    def pop_epoch_scores(self) -> dict[str, float]:
        """The epoch's scores, each a mean over the tasks that had labels; the metrics then start afresh."""
        kinds: dict[str, Any] = {
            "train_loss": [self.train_loss],
            "val_loss": self.val_losses,
            "val_accuracy": self.val_accuracies,
        }
        scores = {}
        for name, metrics in kinds.items():
            values = [float(metric.compute()) for metric in metrics if metric.update_called]
            scores[name] = sum(values) / len(values) if values else math.nan
            for metric in metrics:
                metric.reset()
        return scores

    def configure_optimizers(self) -> Any:
        settings = self.settings
        new = set(self.network.new_parameters())
        learning = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        groups = [
            {"params": [parameter for parameter in learning if parameter not in new], "lr": settings.learning_rate},
            {
                "params": [parameter for parameter in learning if parameter in new],
                "lr": settings.learning_rate * settings.head_rate_factor,
            },
        ]
        # With no decay this is plain Adam.
        optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
        if settings.schedule == "constant":
            return optimiser
        steps = int(self.trainer.estimated_stepping_batches)
        warm_up = max(1, round(WARM_UP_SHARE * steps))

        def factor(step: int) -> float:
            if step < warm_up:
                return (step + 1) / warm_up
            return (1 + math.cos(math.pi * (step - warm_up) / max(1, steps - warm_up))) / 2

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        # Lightning's own clipping refuses a fused optimiser under mixed precision.
        if self.settings.gradient_limit:
            nn.utils.clip_grad_norm_(self.parameters(), self.settings.gradient_limit, foreach=True)

    def learned_state(self) -> dict[str, Tensor]:
        """The state without the frozen weights, which a new network gets from the pretrained ones."""
        frozen = {name for name, parameter in self.named_parameters() if not parameter.requires_grad}
        return {name: tensor for name, tensor in self.state_dict().items() if name not in frozen}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = self.learned_state()

    def _encoded(self, batch: Batch) -> Tensor:
        return batch.inputs.float() if batch.is_encoded else self.network.encode(batch.inputs)
