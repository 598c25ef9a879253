"""CLIP, trained with the supervised bidirectional contrastive loss."""

import torch
from torch import Tensor

from mozzie.lightning_modules.classifier import Classifier
from mozzie.lightning_modules.clip import ClipNetwork
from mozzie.lightning_modules.losses import bidirectional_contrastive_loss


class ContrastiveModule(Classifier[ClipNetwork]):
    def loss(self, encoded: Tensor, labels: Tensor) -> Tensor:
        real = labels[:, 0] >= 0  # the rest pads short clips
        images, classes = self.network.embed_images(encoded)[real], labels[real, 0]
        texts = self.network.embed_prompts()[self.network.draw_prompts(classes)]
        if self.settings.clip.targets == "diagonal":
            classes = torch.arange(len(classes), device=classes.device)
        return bidirectional_contrastive_loss(self.network.similarity(images, texts), classes)
