"""What a competent user writes from the libraries' tutorials: float32, a DataLoader with workers, albumentations.

With `tuned`, it is what a good engineer makes of that.
"""

import random
import sys
from pathlib import Path

import albumentations
import cv2
import lightning
import numpy as np
import pandas as pd
import timm
import torch
from albumentations.pytorch import ToTensorV2
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler
from torchvision.transforms import Normalize

from mozzie.config.settings import Settings
from mozzie.experiments.hardware import trainer_hardware
from mozzie.lightning_modules.clip_weights import load_clip
from mozzie.lightning_modules.losses import bidirectional_contrastive_loss
from mozzie.lightning_modules.vectorbrain import VectorBrain
from mozzie.parallel import cores
from mozzie.preparation.cropping import cut


class Photos(Dataset):
    def __init__(
        self, rows: pd.DataFrame, labels: np.ndarray, size: int, augment: bool = True, crops: np.ndarray | None = None
    ) -> None:
        self.crops = crops
        self.paths, self.labels = rows["path"].tolist(), labels
        self.boxes = rows[["cx", "cy", "w", "h"]].fillna({"cx": 0.5, "cy": 0.5, "w": 1, "h": 1}).to_numpy()
        square = [
            albumentations.LongestMaxSize(size, interpolation=cv2.INTER_AREA),
            albumentations.PadIfNeeded(size, size),
        ]
        changes = [
            albumentations.HorizontalFlip(),
            albumentations.VerticalFlip(),
            albumentations.Affine(scale=(0.9, 1.1), rotate=(-90, 90), p=1),
            albumentations.ColorJitter(0.2, 0.2, 0.2, 0, p=1),
        ]
        self.transform = albumentations.Compose([*square, *(changes if augment else []), ToTensorV2()])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple:
        if self.crops is not None:
            return self.transform(image=self.crops[index])["image"], self.labels[index]
        rgb = cv2.cvtColor(cv2.imread(self.paths[index]), cv2.COLOR_BGR2RGB)
        return self.transform(image=cut(rgb, self.boxes[index]))["image"], self.labels[index]


class Frames(Dataset):
    """Frames that were masked beforehand: PNG files in `folder`, or without one, in memory."""

    def __init__(self, pictures: np.ndarray, labels: np.ndarray, folder: Path | None = None) -> None:
        self.pictures, self.labels, self.folder = pictures, labels, folder
        for number, picture in enumerate(pictures if folder else ()):
            cv2.imwrite(f"{folder}/{number}.png", picture)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple:
        picture = cv2.imread(f"{self.folder}/{index}.png") if self.folder else self.pictures[index]
        return torch.from_numpy(picture).permute(2, 0, 1) / 255, self.labels[index]


class Stock(lightning.LightningModule):
    def __init__(self, settings: Settings, tuned: bool) -> None:
        super().__init__()
        self.settings, self.tuned = settings, tuned
        self.layout = torch.channels_last if tuned else torch.contiguous_format

    def configure_optimizers(self) -> object:
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimiser = torch.optim.AdamW(
            learning, self.settings.learning_rate, weight_decay=self.settings.weight_decay, fused=self.tuned or None
        )
        if self.settings.schedule == "constant":
            return optimiser
        steps = self.trainer.estimated_stepping_batches
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, self.settings.learning_rate, steps, pct_start=0.1, cycle_momentum=False
        )
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def run(self, data: Photos | Frames, *callbacks: lightning.Callback) -> Stock:
        first = data.labels[:, 0] + 1
        sampler = WeightedRandomSampler((1 / np.bincount(first)[first]).tolist(), len(data))
        loader = DataLoader(
            data,
            self.settings.batch_size,
            sampler=sampler,
            num_workers=min(8, cores()),
            persistent_workers=True,
            pin_memory=torch.cuda.is_available(),
            worker_init_fn=_reseed,
            multiprocessing_context="fork" if sys.platform == "linux" else None,
        )
        self._trainer_for(self.settings.max_epochs, callbacks).fit(self.train(), loader)
        return self

    def _trainer_for(self, epochs: int, callbacks: tuple = ()) -> lightning.Trainer:
        silent = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
        hardware = trainer_hardware("auto" if self.tuned else "float32")
        return lightning.Trainer(max_epochs=epochs, devices=1, callbacks=list(callbacks), **silent, **hardware)

    def on_after_batch_transfer(self, batch: tuple, _: int) -> tuple:
        return batch[0].contiguous(memory_format=self.layout), batch[1]


def _reseed(_: int) -> None:
    """Without this, every worker would draw the same augmentations."""
    worker = torch.utils.data.get_worker_info()
    if isinstance(worker.dataset, Photos):
        worker.dataset.transform.set_random_state(np.random.default_rng(worker.seed), random.Random(worker.seed))


class StockClassifier(Stock):
    """`forward` gives each task's logits."""

    def training_step(self, batch: tuple) -> torch.Tensor:
        pictures, labels = batch
        return sum(
            cross_entropy(logits, truth, ignore_index=-1, label_smoothing=self.settings.label_smoothing)
            for logits, truth in zip(self(pictures), labels.T, strict=False)
            if (truth >= 0).any()
        )

    def predict_step(self, batch: tuple) -> list[torch.Tensor]:
        pairs = zip(self(batch[0]), self(batch[0].flip(3)), strict=True)
        return [(plain.softmax(1) + mirrored.softmax(1)) / 2 for plain, mirrored in pairs]

    def probabilities(self, data: Photos) -> list[np.ndarray]:
        """For each task, averaged over the photo and its mirror image."""
        batches = self._trainer_for(1).predict(self, DataLoader(data, self.settings.batch_size))
        return [torch.cat(parts).float().numpy() for parts in zip(*batches, strict=True)]


class StockVectorBrain(StockClassifier):
    def __init__(self, settings: Settings, classes: dict[str, list[str]], tuned: bool = False) -> None:
        super().__init__(settings, tuned)
        self.network = VectorBrain(settings, classes)
        self.network.to(memory_format=self.layout)

    def forward(self, pictures: torch.Tensor) -> list[torch.Tensor]:
        return self.network(pictures.permute(0, 2, 3, 1)).logits


class StockFoundation(StockClassifier):
    """timm's model with a linear layer for the first task, and as many of its blocks frozen as in mozzie's."""

    def __init__(self, settings: Settings, classes: dict[str, list[str]], tuned: bool = False) -> None:
        super().__init__(settings, tuned)
        count = len(next(iter(classes.values())))
        self.network = timm.create_model(
            settings.backbone, settings.pretrained, num_classes=count, img_size=settings.image_size
        )
        self.normalise = Normalize(self.network.pretrained_cfg["mean"], self.network.pretrained_cfg["std"])
        self.network.requires_grad_(False)
        learning = self.network.blocks[round(settings.frozen_depth * len(self.network.blocks)) :]
        for part in learning, self.network.norm, self.network.head:
            part.requires_grad_()

    def forward(self, pictures: torch.Tensor) -> list[torch.Tensor]:
        return [self.network(self.normalise(pictures / 255))]


class StockClip(Stock):
    def __init__(self, settings: Settings, classes: dict[str, list[str]], tuned: bool = False) -> None:
        super().__init__(settings, tuned)
        self.clip, self.tokenizer = load_clip(settings.clip.model, settings.pretrained)
        self.prompts = [settings.clip.prompts_for(name).train[0] for name in next(iter(classes.values()))]
        for tower in self.clip.vision_model, self.clip.text_model:
            tower.requires_grad_(settings.frozen_depth < 1)

    def training_step(self, batch: tuple) -> torch.Tensor:
        pictures, labels = batch[0], batch[1][:, 0]
        tokens = self.tokenizer([self.prompts[label] for label in labels], padding=True, return_tensors="pt")
        output = self.clip(**tokens.to(self.device), pixel_values=pictures)
        return bidirectional_contrastive_loss(output.logits_per_image, labels)
