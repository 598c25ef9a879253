"""Masked-label multi-task training."""

from torch import Tensor

from mozzie.config.settings import Settings
from mozzie.lightning_modules.classifier import Classifier
from mozzie.lightning_modules.fast_backward import fast_backward
from mozzie.lightning_modules.losses import multi_task_loss
from mozzie.lightning_modules.network import BranchedNetwork


class MultiTaskModule(Classifier[BranchedNetwork]):
    def __init__(self, network: BranchedNetwork, settings: Settings, classes: dict[str, list[str]]) -> None:
        super().__init__(network, settings, classes)
        self.lambdas = [settings.tasks[task].weight for task in classes]

    def loss(self, encoded: Tensor, labels: Tensor) -> Tensor:
        with fast_backward(encoded.device):
            features = self.network.features(encoded)
        logits, targets, lambdas = [], [], []
        for branch, task_labels, weight in zip(self.network.branches, labels.T, self.lambdas, strict=True):
            # Unlabelled rows go past the branch. With none left it gets no gradient, so the optimiser
            # leaves it alone, weight decay included, and its BatchNorm statistics stay put.
            rows = (task_labels >= 0).nonzero()[:, 0]
            if len(rows):
                logits.append(branch(features if len(rows) == len(features) else features.index_select(0, rows)))
                targets.append(task_labels[rows])
                lambdas.append(weight)
        return multi_task_loss(logits, targets, lambdas, self.settings.label_smoothing) + self.network.penalty()
