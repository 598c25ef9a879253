"""What the two LightningModules share: their settings, the optimiser, logging and prediction."""

import math
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, NamedTuple

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torchmetrics.classification import MulticlassAccuracy

from mozzie.config.loading import default_settings
from mozzie.config.settings import Settings
from mozzie.datamodules.batches import Batch
from mozzie.datamodules.grouped import GroupedDataModule
from mozzie.errors import InputError
from mozzie.lightning_modules.network import Network

WARM_UP_SHARE = 0.1


class Step(NamedTuple):
    loss: Tensor
    answers: dict[int, tuple[Tensor, Tensor]]  # by task: the logits and labels of the rows that are labelled for it


class Prediction(NamedTuple):
    items: Tensor  # positions in the DataModule's `inputs`
    logits: dict[str, Tensor]  # by task, [N, classes]
    embeddings: dict[str, Tensor]  # by task, the features that they were read from


class Classifier[Net: Network](LightningModule):
    """`classes` lists each task's class names. `settings` are those of docs/configuration.md. Any that is not given
    comes from the shipped experiment's `profile`, or with None, is the bare default."""

    media: str  # whose experiment that is
    network: Net

    def __init__(self, classes: Mapping[str, Sequence[str]], profile: str | None = "best", **settings: Any) -> None:
        super().__init__()
        self.classes = {task: list(names) for task, names in classes.items()}
        self.settings = default_settings(settings.pop("media", self.media), profile, settings)
        if not any(kind.__name__ == self.settings.kind.module for kind in type(self).__mro__):
            raise InputError(f"The network {self.settings.network} is trained by {self.settings.kind.module}.")
        self.save_hyperparameters(hyperparameters(self.settings, self.classes))
        self.network = resolve_name(f"{__package__}.{self.settings.kind.network}")(self.settings, self.classes)
        # Every device validates on all rows, so nothing needs syncing.
        self.accuracies = nn.ModuleList(
            MulticlassAccuracy(len(names), average="micro", sync_on_compute=False, validate_args=False)
            for names in classes.values()
        )
        # For checkpoints that only this very set-up will open.
        self.saves_frozen_weights = True
        self._has_learnt = False
        # `from_pretrained` hands its modules over in evaluation mode, which `fit` would leave them in.
        self.train()

    def step(self, batch: Batch) -> Step:
        """The loss of a batch that has some label. Training, validation and testing all use this one."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        """Each task's logits, for RGB pictures [N, H, W, 3] in 0..255."""
        return dict(zip(self.classes, self.network(inputs).logits, strict=True))

    def on_train_start(self) -> None:
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, GroupedDataModule) and not self._has_learnt:
            with self.trainer.precision_plugin.forward_context():
                self.fit_heads(data)
        self._has_learnt = True

    def fit_heads(self, data: GroupedDataModule) -> None:
        """In closed form, for networks that have one, on the features that the training rows have now."""
        if not self.network.fits_heads:
            return
        modes = {module: module.training for module in self.modules()}
        self.network.eval().fit_heads(
            (self.encoded(batch._replace(inputs=batch.inputs.to(self.device))), batch.labels, torch.tensor(weights))
            for batch, weights in data.sample_of_training()
        )
        for module, mode in modes.items():
            module.training = mode

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.step(batch).loss
        self.log("train_loss", loss, True, on_step=False, on_epoch=True, sync_dist=True, batch_size=len(batch.items))
        return loss

    def on_train_epoch_end(self) -> None:
        if not self.trainer.callback_metrics.get("train_loss", torch.zeros(())).isfinite():
            raise FloatingPointError("The training loss is not finite. Lower learning_rate.")

    def validation_step(self, batch: Batch) -> None:
        self._evaluate(batch, "val")

    def on_validation_epoch_end(self) -> None:
        self._log_accuracy("val")

    def test_step(self, batch: Batch) -> None:
        self._evaluate(batch, "test")

    def on_test_epoch_end(self) -> None:
        self._log_accuracy("test")

    def predict_step(self, batch: Batch) -> Prediction:
        real = batch.items >= 0
        logits, embeddings = (
            {task: tensor[real].float() for task, tensor in zip(self.classes, part, strict=True)}
            for part in self.network.answer(self.encoded(batch))
        )
        return Prediction(batch.items[real], logits, embeddings)

    def encoded(self, batch: Batch) -> Tensor:
        """The batch after the network's frozen part."""
        return batch.inputs.float() if batch.is_encoded else self.network.encode(batch.inputs)

    def configure_optimizers(self) -> Any:
        settings, own = self.settings, self.settings.optimizer
        rate = own.init_args.get("lr", settings.learning_rate) if own else settings.learning_rate
        factors: dict[float, list[nn.Parameter]] = {}
        new = {*self.network.new_parameters(), *(set(self.parameters()) - set(self.network.parameters()))}
        for parameter in filter(lambda each: each.requires_grad, self.parameters()):
            factors.setdefault(settings.head_rate_factor if parameter in new else 1, []).append(parameter)
        groups = [{"params": parameters, "lr": rate * factor} for factor, parameters in factors.items()]
        # A fused optimiser unscales float16's gradients itself, too late for any clipping. Lightning refuses its own.
        fused = self.trainer.precision != "16-mixed" and not self.trainer.gradient_clip_val
        # With no decay this is plain Adam.
        optimiser = (
            own.build(groups) if own else torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=fused)
        )
        if settings.schedule == "constant" or not 0 < (steps := self.trainer.estimated_stepping_batches) < math.inf:
            return optimiser
        warm_up = max(1, round(WARM_UP_SHARE * steps))

        def factor(step: int) -> float:
            if step < warm_up:
                return (step + 1) / warm_up
            return (1 + math.cos(math.pi * (step - warm_up) / max(1, steps - warm_up))) / 2

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        if self.settings.gradient_limit:
            nn.utils.clip_grad_norm_(self.parameters(), self.settings.gradient_limit)

    def learned_state(self) -> dict[str, Tensor]:
        """The state without the frozen weights."""
        frozen = {name for name, parameter in self.named_parameters() if not parameter.requires_grad}
        return {name: tensor for name, tensor in self.state_dict().items() if name not in frozen}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not self.saves_frozen_weights:
            checkpoint["state_dict"] = self.learned_state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._has_learnt = True
        if not self.saves_frozen_weights:
            checkpoint["state_dict"] = self.state_dict() | checkpoint["state_dict"]

    def _evaluate(self, batch: Batch, stage: str) -> None:
        if (batch.labels >= 0).any():
            loss, answers = self.step(batch)
            self.log(f"{stage}_loss", loss, prog_bar=True, batch_size=len(batch.items))
            for task, (logits, labels) in answers.items():
                self.accuracies[task].update(logits, labels)  # type: ignore[operator]

    def _log_accuracy(self, stage: str) -> None:
        """The mean over the tasks that had labels."""
        metrics: Any = self.accuracies
        if scores := [metric.compute() for metric in metrics if metric.update_called]:
            self.log(f"{stage}_accuracy", torch.stack(scores).mean(), prog_bar=True)
        for metric in metrics:
            metric.reset()


def hyperparameters(settings: Settings, classes: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Plain values from which a module is built again, whatever a later release's profiles are."""
    keys = {*settings.kind.settings.model_fields, "media", "network", "view", "max_tasks"} & settings.applicable
    weights = {name: {"weight": task.weight} for name, task in settings.tasks.items() if name in classes}
    values = settings.model_dump(mode="json", include=keys - {"callbacks", "logger", "trainer", "first_set"})
    return {"classes": dict(classes), "profile": None, **values, "tasks": weights}


def build_module(settings: Settings, classes: Mapping[str, Sequence[str]]) -> Classifier[Any]:
    module: Classifier[Any] = resolve_name(f"{__package__}:{settings.kind.module}")(
        **hyperparameters(settings, classes)
    )
    return module
