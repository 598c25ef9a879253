"""CLIP, trained with the supervised bidirectional contrastive loss (the dengue paper)."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from mozzie.datamodules.batches import Batch
from mozzie.lightning_modules.classifier import Classifier, Step
from mozzie.lightning_modules.losses import bidirectional_contrastive_loss

if TYPE_CHECKING:
    from mozzie.lightning_modules.clip import ClipNetwork  # noqa: F401  transformers takes seconds to import.


class ContrastiveModule(Classifier["ClipNetwork"]):
    media = "videos"

    def __init__(self, classes: Mapping[str, Sequence[str]], profile: str | None = "best", **settings: Any) -> None:
        super().__init__(classes, profile, **settings)
        self.criterion = self.settings.loss.build() if self.settings.loss else bidirectional_contrastive_loss

    def step(self, batch: Batch) -> Step:
        network, labelled = self.network, batch.labels[:, 0] >= 0
        images, labels = network.embed_images(self.encoded(batch))[labelled], batch.labels[labelled, 0]
        similarity = network.similarity(images, network.embed_prompts())
        pairs = torch.arange(len(labels), device=labels.device) if self.settings.clip.targets == "diagonal" else labels
        loss = self.criterion(similarity[:, network.draw_prompts(labels)], pairs)
        # The inference prompts come first, a class each.
        return Step(loss, {0: (similarity[:, : len(network.prompt_counts)], labels)})
