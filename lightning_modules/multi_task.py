"""Masked-label multi-task training (VectorBrain)."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from mozzie.config.data import Task
from mozzie.datamodules.batches import Batch
from mozzie.lightning_modules.classifier import Classifier, Step
from mozzie.lightning_modules.fast_backward import fast_backward
from mozzie.lightning_modules.losses import distillation_loss, multi_task_loss
from mozzie.lightning_modules.network import BranchedNetwork


class MultiTaskModule(Classifier[BranchedNetwork]):
    media = "photos"

    def __init__(self, classes: Mapping[str, Sequence[str]], profile: str | None = "best", **settings: Any) -> None:
        super().__init__(classes, profile, **settings)
        own, smoothing = self.settings.loss, self.settings.label_smoothing
        self.criterion = own.build() if own else nn.CrossEntropyLoss(label_smoothing=smoothing)
        self.lambdas = [self.settings.tasks.get(task, Task()).weight for task in classes]

    def step(self, batch: Batch) -> Step:
        encoded = self.encoded(batch)
        with fast_backward(encoded.device):
            features = self.network.features(encoded)
        answers: dict[int, tuple[Tensor, Tensor]] = {}
        taught_loss: Tensor | float = 0.0
        taught = [] if batch.taught is None else batch.taught.split([len(names) for names in self.classes.values()], 1)
        for task, (branch, labels) in enumerate(zip(self.network.branches, batch.labels.T, strict=True)):
            rows = (labels >= 0).nonzero()[:, 0]
            if taught:
                # The teacher answers for every row, labelled or not.
                logits = branch(features)
                taught_loss += self.lambdas[task] * distillation_loss(logits, taught[task])
                answers |= {task: (logits[rows], labels[rows])} if len(rows) else {}
            elif len(rows):
                # Unlabelled rows go past the branch. With none left it gets no gradient, so the optimiser
                # leaves it alone, weight decay included, and its BatchNorm statistics stay put.
                answers[task] = branch(features if len(rows) == len(features) else features[rows]), labels[rows]
        loss = multi_task_loss(answers.values(), [self.lambdas[task] for task in answers], self.criterion)
        return Step(loss + taught_loss + self.network.penalty(), answers)
