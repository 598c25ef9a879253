"""Sets a linear head to the discriminant of its features, before fine-tuning and after it.

With a few hundred photos that beats a head trained from zero, and an encoder that is then fine-tuned is not pulled
about by a head that knows nothing (Kumar et al. 2022).
"""

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot


@torch.no_grad()
def set_to_discriminant(
    head: nn.Linear, features: Tensor, labels: Tensor, weights: Tensor, smoothing: float, rank: int
) -> None:
    """`features` are standardised, and `weights` say how much each row counts.

    The covariance within classes is averaged with a sphere: that of as much variance in `rank` directions.
    """
    if not len(labels):
        return
    weights = (weights[:, None] / weights.sum()).float()
    members = one_hot(labels, head.out_features) * weights
    shares = members.sum(0).clamp(min=1e-12)
    means = members.T @ features / shares[:, None]
    variance = weights[:, 0] @ features.norm(dim=1).square() - shares @ means.square().sum(1)
    sphere = variance.clamp(min=0) / rank + 1e-3

    # The covariance is never written out: with parts it would take a gigabyte.
    def spread(flat: np.ndarray) -> np.ndarray:
        directions = torch.from_numpy(flat).float().view_as(means)
        residuals = features @ directions.T - (means @ directions.T)[labels]
        return np.asarray(((weights * residuals).T @ features + sphere * directions).numpy()).ravel() / 2

    covariance = LinearOperator((means.numel(),) * 2, spread, dtype=np.float32)
    directions = torch.from_numpy(cg(covariance, means.flatten().numpy(), rtol=1e-4, maxiter=300)[0]).view_as(means)
    biases = shares.log() - (directions * means).sum(1) / 2
    logits = features @ directions.T + biases
    biases[members.sum(0) == 0] = logits.min()  # A class with no row here is never the answer.
    # A discriminant is far too sure of itself. It is scaled to where the training loss wants it.
    fit = minimize_scalar(
        lambda power: float(cross_entropy(logits.double() * np.exp(power), labels, label_smoothing=smoothing)),
        bounds=(-8, 0),
    )
    scale = np.exp(fit.x)
    head.weight.copy_(scale * directions)
    head.bias.copy_(scale * biases)
