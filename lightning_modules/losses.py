"""The two papers' losses, and the one that teaches the phone's model."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div, log_softmax

_TEMPERATURE = 2.0


def multi_task_loss(
    answers: Iterable[tuple[Tensor, Tensor]],
    lambdas: Iterable[float],
    criterion: Callable[[Tensor, Tensor], Tensor] = cross_entropy,
) -> Tensor:
    """VectorBrain, eq. 1 and 2: L = sum over tasks of lambda * cross-entropy, each a mean over its labelled rows."""
    terms = zip(lambdas, answers, strict=True)
    return sum((weight * criterion(logits.float(), labels) for weight, (logits, labels) in terms), torch.zeros(()))


def distillation_loss(logits: Tensor, teachers: Tensor) -> Tensor:
    """How far a student's softened answers are from its teacher's (Hinton et al. 2015)."""
    ours, theirs = (log_softmax(each.float() / _TEMPERATURE, dim=1) for each in (logits, teachers))
    return _TEMPERATURE**2 * kl_div(ours, theirs, reduction="batchmean", log_target=True)


def bidirectional_contrastive_loss(similarity: Tensor, labels: Tensor) -> Tensor:
    """The dengue paper: L = (L_image->text + L_text->image) / 2 against M, the row-normalised same-class mask.

    `similarity` [B, B] holds image i against the prompt of sample j. With all labels distinct, M is the identity
    and this is CLIP's own loss.
    """
    same_class = (labels[:, None] == labels[None, :]).float()
    mask = same_class / same_class.sum(dim=1, keepdim=True)
    return (cross_entropy(similarity, mask) + cross_entropy(similarity.T, mask)) / 2
