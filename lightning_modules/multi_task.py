"""Masked-label multi-task training."""

from torch import Tensor

from mozzie.config.settings import Settings
from mozzie.lightning_modules.classifier import Classifier, labelled_rows
from mozzie.lightning_modules.fast_backward import FastBackward
from mozzie.lightning_modules.losses import multi_task_loss
from mozzie.lightning_modules.network import BranchedNetwork


class MultiTaskModule(Classifier[BranchedNetwork]):
    def __init__(self, network: BranchedNetwork, settings: Settings, classes: dict[str, list[str]]) -> None:
        super().__init__(network, settings, classes)
        self.lambdas = [settings.tasks[task].weight for task in classes]

    def trunk(self, encoded: Tensor) -> tuple[Tensor, ...]:
        with FastBackward():
            return (self.network.features(encoded),)

    def loss_of(self, outputs: tuple[Tensor, ...], labels: Tensor) -> Tensor:
        (features,) = outputs
        logits, targets, lambdas = [], [], []
        for branch, task_labels, weight in zip(self.network.branches, labels.T, self.lambdas, strict=True):
            # Unlabelled rows go past the branch. With none left it gets no gradient, so the optimiser
            # leaves it alone, weight decay included, and its BatchNorm statistics stay put.
            rows, known = labelled_rows(features, task_labels)
            if len(rows):
                logits.append(branch(rows))
                targets.append(known)
                lambdas.append(weight)
        return multi_task_loss(logits, targets, lambdas, self.settings.label_smoothing) + self.network.penalty()
