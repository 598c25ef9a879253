"""What a competent user writes from the libraries' tutorials: float32, a DataLoader with workers, albumentations."""

import time
from pathlib import Path

import albumentations
import cv2
import lightning
import numpy as np
import pandas as pd
import torch
from albumentations.pytorch import ToTensorV2
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler

from mozzie.config.settings import Settings
from mozzie.lightning_modules.clip_weights import load_clip
from mozzie.lightning_modules.losses import bidirectional_contrastive_loss
from mozzie.lightning_modules.vectorbrain import VectorBrain
from mozzie.preparation.cropping import cut


class Photos(Dataset):
    def __init__(self, rows: pd.DataFrame, labels: np.ndarray, size: int) -> None:
        self.paths, self.labels = rows["path"].tolist(), labels
        self.boxes = rows[["cx", "cy", "w", "h"]].fillna({"cx": 0.5, "cy": 0.5, "w": 1, "h": 1}).to_numpy()
        self.transform = albumentations.Compose(
            [
                albumentations.LongestMaxSize(size),
                albumentations.PadIfNeeded(size, size),
                albumentations.HorizontalFlip(),
                albumentations.VerticalFlip(),
                albumentations.Affine(scale=(0.9, 1.1), rotate=(-90, 90), p=1),
                albumentations.ColorJitter(0.2, 0.2, 0.2, 0, p=1),
                ToTensorV2(),
            ]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple:
        rgb = cv2.cvtColor(cv2.imread(self.paths[index]), cv2.COLOR_BGR2RGB)
        return self.transform(image=cut(rgb, self.boxes[index]))["image"], self.labels[index]


class Frames(Dataset):
    """Frames that were masked beforehand, as PNG files."""

    def __init__(self, pictures: np.ndarray, labels: np.ndarray, folder: Path) -> None:
        self.paths, self.labels = [str(folder / f"{number}.png") for number in range(len(labels))], labels
        for path, picture in zip(self.paths, pictures, strict=True):
            cv2.imwrite(path, picture)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple:
        return torch.from_numpy(cv2.imread(self.paths[index])).permute(2, 0, 1) / 255, self.labels[index]


class Stock(lightning.LightningModule):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings, self.seconds = settings, []

    def configure_optimizers(self) -> torch.optim.Optimizer:
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(learning, self.settings.learning_rate, weight_decay=self.settings.weight_decay)

    def on_train_epoch_start(self) -> None:
        self.started = time.perf_counter()

    def on_train_epoch_end(self) -> None:
        self.seconds.append(time.perf_counter() - self.started)

    def run(self, data: Photos | Frames) -> list[float]:
        """The seconds of each epoch."""
        first = data.labels[:, 0] + 1
        sampler = WeightedRandomSampler((1 / np.bincount(first)[first]).tolist(), len(data))
        loader = DataLoader(data, self.settings.batch_size, sampler=sampler, num_workers=2, persistent_workers=True)
        silent = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
        lightning.Trainer(max_epochs=self.settings.max_epochs, devices=1, **silent).fit(self.train(), loader)
        return self.seconds


class StockVectorBrain(Stock):
    def __init__(self, settings: Settings, classes: dict[str, list[str]]) -> None:
        super().__init__(settings)
        self.network = VectorBrain(settings, [len(names) for names in classes.values()])
        self.network.to(memory_format=torch.contiguous_format)

    def training_step(self, batch: tuple) -> torch.Tensor:
        pictures, labels = batch
        pairs = zip(self.network(pictures.permute(0, 2, 3, 1)).logits, labels.T, strict=True)
        return sum(cross_entropy(logits, truth, ignore_index=-1) for logits, truth in pairs if (truth >= 0).any())


class StockClip(Stock):
    def __init__(self, settings: Settings, classes: dict[str, list[str]]) -> None:
        super().__init__(settings)
        self.clip, self.tokenizer = load_clip(settings.clip.model, settings.pretrained)
        self.prompts = [settings.clip.prompts_for(name).train[0] for name in next(iter(classes.values()))]
        for tower in self.clip.vision_model, self.clip.text_model:
            tower.requires_grad_(settings.frozen_depth < 1)

    def training_step(self, batch: tuple) -> torch.Tensor:
        pictures, labels = batch[0], batch[1][:, 0]
        tokens = self.tokenizer([self.prompts[label] for label in labels], padding=True, return_tensors="pt")
        output = self.clip(**tokens.to(self.device), pixel_values=pictures)
        return bidirectional_contrastive_loss(output.logits_per_image, labels)
