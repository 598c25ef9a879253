"""Sets a linear head to the discriminant of its features, before fine-tuning and after it.

With a few hundred photos that beats a head trained from zero, and an encoder that is then fine-tuned is not pulled
about by a head that knows nothing (Kumar et al. 2022).
"""

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

_SHRINKAGE = 0.5  # of the covariance within classes, towards a sphere


@torch.no_grad()
def set_to_discriminant(head: nn.Linear, features: Tensor, labels: Tensor, weights: Tensor, smoothing: float) -> None:
    """`features` are standardised, and `weights` say how much each row counts."""
    if not len(labels):
        return
    features, weights = features.double(), weights[:, None] / weights.sum()
    members = one_hot(labels, head.out_features) * weights
    shares = members.sum(0).clamp(min=1e-12)
    means = members.T @ features / shares[:, None]
    residuals = features - means[labels]
    within = residuals.T @ (residuals * weights)
    sphere = torch.eye(len(within)) * (within.diagonal().mean() + 1e-6)
    directions = torch.linalg.solve((1 - _SHRINKAGE) * within + _SHRINKAGE * sphere, means.T).T
    biases = shares.log() - (directions * means).sum(1) / 2
    logits = features @ directions.T + biases
    biases[members.sum(0) == 0] = logits.min()  # A class with no row here is never the answer.
    # A discriminant is far too sure of itself. It is scaled to where the training loss wants it.
    fit = minimize_scalar(
        lambda power: float(cross_entropy(logits * np.exp(power), labels, label_smoothing=smoothing)), bounds=(-8, 0)
    )
    scale = np.exp(fit.x)
    head.weight.copy_(scale * directions)
    head.bias.copy_(scale * biases)
