"""A detector's fit, as a LightningModule under a stock Trainer.

The networks and the loss are ultralytics'. Its trainer is not used: on a CPU, most of that trainer's time goes on
loading, mosaics and validation, and it reaches for the network.
"""

import zipfile
from collections.abc import Iterator
from datetime import timedelta
from itertools import product
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor, nn

from mozzie.errors import InputError
from mozzie.experiments.detectors.job import DetectorJob
from mozzie.experiments.detectors.networks import FasterRcnn, Yolo
from mozzie.experiments.detectors.training_sets import TrainingSet
from mozzie.experiments.hardware import reused_memory, trainer_hardware
from mozzie.experiments.subprocesses import report_step
from mozzie.parallel import in_threads

type Batch = tuple[Tensor, list[Tensor]]  # uint8 [batch, 3, side, side], and each picture's boxes

CHECKPOINT_INTERVAL = timedelta(seconds=20)


class DetectionModule(lightning.LightningModule):
    def __init__(self, network: Yolo | FasterRcnn, pictures: TrainingSet, job: DetectorJob) -> None:
        super().__init__()
        self.network, self.pictures, self.settings, self.seed = network, pictures, job.settings, job.seed
        self.learning_rate = job.settings.learning_rate or (2e-3 if job.is_stock else 4e-3)
        self.steps_per_epoch = -(-pictures.per_epoch // job.settings.batch_size)
        self.steps = job.settings.epochs * self.steps_per_epoch
        network.to(memory_format=torch.channels_last).train().requires_grad_()
        for name, module in network.named_modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 0.1  # ultralytics' 0.03 lags behind a short fit.
            elif name.endswith(".dfl"):
                module.requires_grad_(False)
        self.is_pretrained = job.start == "ImageNet"
        if self.is_pretrained:
            _freeze_first_layers(network.model.backbone)

    def train_dataloader(self) -> Iterator[Batch]:
        """One stream for the whole fit. A batch depends on its step alone, so a resumed fit sees the same ones."""
        yield from in_threads(self._batch, range(self.global_step, self.steps))

    def training_step(self, batch: Batch) -> Tensor:
        images, boxes = batch
        loss = self.network.loss(images / 255, boxes)
        if not loss.isfinite():
            raise InputError("The detector's training diverged. Lower its learning_rate.")
        if (self.global_step + 1) % self.steps_per_epoch == 0:
            report_step()
        return loss

    def configure_optimizers(self) -> Any:
        # At the head's rate a backbone forgets ImageNet, and the longer the fit the more.
        slow = self.learning_rate * 0.1 * min(1, 300 / self.steps) ** 0.5
        pretrained = set(self.network.model.backbone.parameters() if self.is_pretrained else ())
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        groups = [
            {
                "params": [each for each in weights if (each in pretrained, each.ndim > 1) == (old, decays)],
                "lr": slow if old else self.learning_rate,
                "weight_decay": 0.05 * decays,
            }
            for old, decays in product((False, True), repeat=2)
        ]
        # Lightning will not clip the gradients of a fused optimiser in mixed precision.
        fused = self.trainer.precision == "32-true"
        optimizer = torch.optim.AdamW(groups, self.learning_rate, betas=(0.9, 0.99), fused=fused or None)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / (0.05 * self.steps), 1, (self.steps - step) / (0.7 * self.steps))
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _batch(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, 2, step])
        examples = [self.pictures.draw(rng) for _ in range(self.settings.batch_size)]
        images = torch.from_numpy(np.stack([example.picture for example in examples])).permute(0, 3, 1, 2)
        return images, [torch.from_numpy(boxes[(boxes[:, 2:4] > 0).all(1)]).float() for _, boxes in examples]


def _freeze_first_layers(backbone: nn.Module) -> None:
    """Those with the first twentieth of the weights. Their large maps cost the most, and edges are edges."""
    left = 0.05 * sum(map(torch.numel, backbone.parameters()))
    for layer in backbone.modules():
        own = sum(map(torch.numel, layer.parameters(recurse=False)))
        if own and (left := left - own) > 0:
            layer.eval().requires_grad_(False)


def fit(module: DetectionModule, checkpoint: Path) -> None:
    """Train, going on from `checkpoint` if a killed fit left one. The network ends on the CPU, ready to predict."""
    saving = ModelCheckpoint(
        checkpoint.parent, checkpoint.stem, train_time_interval=CHECKPOINT_INTERVAL, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        **trainer_hardware(),
        devices=1,
        plugins=LightningEnvironment(),  # One process, also inside a cluster's job.
        max_steps=module.steps,
        gradient_clip_val=10.0,
        callbacks=[saving],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    with reused_memory():
        trainer.fit(module, ckpt_path=checkpoint if zipfile.is_zipfile(checkpoint) else None)
    module.network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
