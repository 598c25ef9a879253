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
from mozzie.experiments.hardware import autocast
from mozzie.lightning_modules.clip_weights import load_clip
from mozzie.lightning_modules.fast_backward import fast_backward
from mozzie.lightning_modules.losses import bidirectional_contrastive_loss
from mozzie.lightning_modules.vectorbrain import VectorBrain
from mozzie.parallel import cores
from mozzie.preparation.cropping import cut


class Photos(Dataset):
    def __init__(self, rows: pd.DataFrame, labels: np.ndarray, size: int, augment: bool = True) -> None:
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

    def configure_optimizers(self) -> object:
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimiser = torch.optim.AdamW(learning, self.settings.learning_rate, weight_decay=self.settings.weight_decay)
        if self.settings.schedule == "constant":
            return optimiser
        steps = self.trainer.estimated_stepping_batches
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, self.settings.learning_rate, steps, pct_start=0.1, cycle_momentum=False
        )
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_train_epoch_start(self) -> None:
        self.started = time.perf_counter()

    def on_train_epoch_end(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        self.seconds.append(time.perf_counter() - self.started)

    def run(self, data: Photos | Frames) -> list[float]:
        """The seconds of each epoch."""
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
        )
        self._trainer_for(self.settings.max_epochs).fit(self.train(), loader)
        return self.seconds

    @staticmethod
    def _trainer_for(epochs: int) -> lightning.Trainer:
        silent = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
        return lightning.Trainer(max_epochs=epochs, devices=1, **silent)


def _reseed(_: int) -> None:
    """Without this, every worker would draw the same augmentations."""
    worker = torch.utils.data.get_worker_info()
    if isinstance(worker.dataset, Photos):
        worker.dataset.transform.set_random_seed(worker.seed % 2**32)


class StockVectorBrain(Stock):
    def __init__(self, settings: Settings, classes: dict[str, list[str]]) -> None:
        super().__init__(settings)
        self.network = VectorBrain(settings, [len(names) for names in classes.values()])
        self.network.to(memory_format=torch.contiguous_format)

    def training_step(self, batch: tuple) -> torch.Tensor:
        pictures, labels = batch
        pairs = zip(self.network(pictures.permute(0, 2, 3, 1)).logits, labels.T, strict=True)
        return sum(
            cross_entropy(logits, truth, ignore_index=-1, label_smoothing=self.settings.label_smoothing)
            for logits, truth in pairs
            if (truth >= 0).any()
        )

    def predict_step(self, batch: tuple) -> list[torch.Tensor]:
        pictures = batch[0].permute(0, 2, 3, 1)
        pairs = zip(self.network(pictures).logits, self.network(pictures.flip(2)).logits, strict=True)
        return [(plain.softmax(1) + mirrored.softmax(1)) / 2 for plain, mirrored in pairs]

    def probabilities(self, data: Photos) -> list[np.ndarray]:
        """For each task, averaged over the photo and its mirror image."""
        batches = self._trainer_for(1).predict(self, DataLoader(data, self.settings.batch_size))
        return [torch.cat(parts).numpy() for parts in zip(*batches, strict=True)]


class HastenedVectorBrain(StockVectorBrain):
    """The stock recipe on mozzie's kernels, for its accuracy where its own speed is out of reach."""

    def __init__(self, settings: Settings, classes: dict[str, list[str]]) -> None:
        super().__init__(settings, classes)
        self.network.to(memory_format=torch.channels_last)

    def training_step(self, batch: tuple) -> torch.Tensor:
        with autocast(self.settings), fast_backward(self.device):
            return super().training_step((batch[0].contiguous(memory_format=torch.channels_last), batch[1]))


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
