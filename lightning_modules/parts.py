"""Pools a transformer's patches part by part, so that a thorax is compared with thoraxes and a leg with legs.

No part is labelled: the parts are the clusters of the training photos' patches.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

_SHOWN_PATCHES = 64  # At 224 px, the quarter that holds the insect.
_SHARPNESS = 20  # on cosines
_CLUSTERED_PATCHES = 20_000
_ROUNDS = 10


def most_attended(patches: Tensor, attention: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each photo's `count` patches with the most attention, and that attention, in falling order."""
    weights, places = attention.detach().topk(count)
    return patches.gather(1, places[..., None].expand(-1, -1, patches.shape[2])), weights


def shown_patches(patches: Tensor, attention: Tensor) -> Tensor:
    """The most attended patches, each as its direction and then the logarithm of its weight, in one row a photo.

    These depend on no other photo, so they can be cached.
    """
    shown, weights = most_attended(patches, attention, min(_SHOWN_PATCHES, patches.shape[1]))
    directions = normalize(shown, dim=2)
    # The last has no weight, so an answer does not jump where rounding swaps it for the next.
    return torch.cat([directions, (weights - weights[:, -1:] + 1e-12).log()[..., None]], dim=2).flatten(1)


class Parts(nn.Module):
    prototypes: Tensor

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.register_buffer("prototypes", normalize(torch.randn(count, width), dim=1))

    def forward(self, shown: Tensor) -> Tensor:
        """For each part, the mean of the patches that look most like it: [N, parts * width]."""
        directions, log_weights = self._split(shown)
        likeness = (directions @ self.prototypes.T).float()
        means = (_SHARPNESS * likeness + log_weights).softmax(1).transpose(1, 2) @ directions
        scaled: Tensor = means.float().flatten(1) * directions.shape[2] ** 0.5  # to the size of a token's values
        return scaled

    def fit(self, batches: Sequence[Tensor]) -> None:
        """Spherical k-means, from patches drawn by their weights."""
        generator, drawn = torch.Generator().manual_seed(0), []
        for shown in batches:
            directions, log_weights = self._split(shown.float())
            weights = log_weights.softmax(1).flatten()
            picks = torch.multinomial(weights, _CLUSTERED_PATCHES // len(batches) + 1, True, generator=generator)
            drawn.append(directions.flatten(0, 1)[picks])
        patches = torch.cat(drawn)
        prototypes = patches[torch.linspace(0, len(patches) - 1, len(self.prototypes)).long()]
        for _ in range(_ROUNDS):
            members = one_hot((patches @ prototypes.T).argmax(1), len(prototypes)).float()
            prototypes = normalize(members.T @ patches + prototypes, dim=1)  # One with no member stays where it is.
        self.prototypes.copy_(prototypes)

    def _split(self, shown: Tensor) -> tuple[Tensor, Tensor]:
        patches = shown.unflatten(1, (-1, self.prototypes.shape[1] + 1))
        return patches[..., :-1], patches[..., -1:]
