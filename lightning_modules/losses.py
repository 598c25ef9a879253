"""The two papers' losses."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


def multi_task_loss(
    logits: Sequence[Tensor], labels: Sequence[Tensor], lambdas: Sequence[float], smoothing: float = 0.0
) -> Tensor:
    """L = sum over tasks of lambda * cross-entropy, each a mean over the rows labelled for that task."""
    terms = [
        weight * cross_entropy(task_logits.float(), task_labels, label_smoothing=smoothing)
        for task_logits, task_labels, weight in zip(logits, labels, lambdas, strict=True)
    ]
    return torch.stack(terms).sum()


def bidirectional_contrastive_loss(similarity: Tensor, labels: Tensor) -> Tensor:
    """L = (L_image->text + L_text->image) / 2 against M, the row-normalised same-class mask.

    `similarity` [B, B] holds image i against the prompt of sample j. With all labels distinct, M is the identity
    and this is CLIP's own loss.
    """
    same_class = (labels[:, None] == labels[None, :]).float()
    mask = same_class / same_class.sum(dim=1, keepdim=True)
    return (cross_entropy(similarity, mask) + cross_entropy(similarity.T, mask)) / 2
