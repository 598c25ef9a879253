"""A loss and a callback of your own. In this folder: mozzie ablate custom_loss.yaml labels.csv --out runs/focal"""

import lightning
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


class FocalLoss(nn.Module):
    """Gets one task's logits [N, classes] and labels [N], for the rows that are labelled for it."""

    def __init__(self, gamma: float = 2) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        surprise = cross_entropy(logits, labels, reduction="none")
        return ((1 - (-surprise).exp()) ** self.gamma * surprise).mean()


class LogRate(lightning.Callback):
    """What a callback logs reaches MLflow too."""

    def on_train_epoch_end(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        module.log("rate", trainer.optimizers[0].param_groups[0]["lr"])
