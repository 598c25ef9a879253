"""One fold under a stock Trainer: python examples/plain_trainer.py labels.csv"""

import sys

import lightning
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

from mozzie.datamodules import GroupedDataModule
from mozzie.lightning_modules import MultiTaskModule


def main(table: str, pretrained: bool = True, image_size: int = 224, max_steps: int = 500) -> dict[str, float]:
    data = GroupedDataModule.from_table(table, fold=0, image_size=image_size, batch_size=16)
    model = MultiTaskModule(data.classes, backbone="resnet18.a1_in1k", pretrained=pretrained, learning_rate=3e-4)
    best = ModelCheckpoint(monitor="val_accuracy", mode="max")
    trainer = lightning.Trainer(max_steps=max_steps, callbacks=[EarlyStopping("val_loss"), best])
    trainer.fit(model, data)
    (scores,) = trainer.test(MultiTaskModule.load_from_checkpoint(best.best_model_path), data)
    return dict(scores)


if __name__ == "__main__":
    main(sys.argv[1])
