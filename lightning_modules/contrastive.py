"""CLIP, trained with the supervised bidirectional contrastive loss."""

import torch
from torch import Tensor

from mozzie.lightning_modules.classifier import Classifier, labelled_rows
from mozzie.lightning_modules.clip import ClipNetwork
from mozzie.lightning_modules.losses import bidirectional_contrastive_loss


class ContrastiveModule(Classifier[ClipNetwork]):
    def trunk(self, encoded: Tensor) -> tuple[Tensor, ...]:
        return self.network.embed_images(encoded), self.network.embed_prompts()

    def loss_of(self, outputs: tuple[Tensor, ...], labels: Tensor) -> Tensor:
        frames, prompts = outputs
        images, classes = labelled_rows(frames, labels[:, 0])  # the rest pads short clips
        texts = prompts.index_select(0, self.network.draw_prompts(classes))
        if self.settings.clip.targets == "diagonal":
            classes = torch.arange(len(classes), device=classes.device)
        return bidirectional_contrastive_loss(self.network.similarity(images, texts), classes)
