"""One encoder's pooled features under the masked multi-task heads: a pretrained one, or a researcher's own."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers.patch_dropout import PatchDropout
from timm.models import VisionTransformer
from torch import Tensor, nn

from mozzie.config.components import Component
from mozzie.config.settings import Settings
from mozzie.errors import InputError
from mozzie.lightning_modules.network import Answer, BatchNorm, Branch, BranchedNetwork, Classes, Normalise
from mozzie.lightning_modules.parts import Parts, most_attended, shown_patches
from mozzie.lightning_modules.probing import set_to_discriminant
from mozzie.lightning_modules.timm_network import TimmNetwork
from mozzie.lightning_modules.weights import backbone_config, create_backbone, freeze, frozen_key, input_size

_STATISTICS = 4  # of a whole picture, each as wide as a token
_PARTS_WORTH = 10  # All parts together count as much as this many of those.


class _Residual(nn.Module):
    """A hidden layer that adds nothing at first, so that the head starts as a linear one."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.expand, self.reduce = nn.Linear(width, hidden), nn.Linear(hidden, width, bias=False)
        nn.init.zeros_(self.reduce.weight)

    def forward(self, features: Tensor) -> Tensor:
        changed: Tensor = features + self.reduce(nn.functional.gelu(self.expand(features)))
        return changed


class _PooledNetwork(BranchedNetwork):
    def pooled(self, encoded: Tensor) -> Tensor:
        """[N, width]."""
        raise NotImplementedError

    def add_heads(self, settings: Settings, classes: Classes) -> None:
        side = input_size(settings)
        with torch.no_grad():
            width = self.eval().pooled(self.encode(torch.zeros(2, side, side, 3))).shape[1]
        self.standardise = BatchNorm(width, affine=False)
        for names in classes.values():
            hidden = _Residual(width, settings.head_width) if settings.head_width else nn.Identity()
            self.branches.append(Branch(hidden, width, len(names), settings.dropout))

    def features(self, encoded: Tensor) -> Tensor:
        return self._standardised(self.pooled(encoded))

    def answer(self, encoded: Tensor) -> Answer:
        """The embeddings are the encoder's own, which know more than these classes."""
        pooled = self.pooled(encoded)
        features = self._standardised(pooled)
        return Answer([branch(features) for branch in self.branches], [self.embedding(pooled)] * len(self.branches))

    def embedding(self, pooled: Tensor) -> Tensor:
        return pooled

    def _standardised(self, pooled: Tensor) -> Tensor:
        standard: Tensor = self.standardise(pooled.float()[..., None, None]).flatten(1)
        return standard


class Foundation(_PooledNetwork, TimmNetwork):
    """A vision transformer runs block by block, so that its frozen blocks run once. Other encoders run whole."""

    heads = "branches.", "standardise.", "parts."

    def __init__(self, settings: Settings, classes: Classes) -> None:
        super().__init__(settings)
        config = backbone_config(settings.backbone)
        self.normalise = Normalise(config.mean, config.std)
        self.backbone = backbone = create_backbone(settings, num_classes=0)
        self.is_transformer = type(backbone) is VisionTransformer and backbone.has_class_token
        self.frozen = freeze(backbone, getattr(backbone, "feature_info", [{"module": ""}]), settings)
        self.all_frozen = settings.frozen_depth == 1
        depth = len(backbone.blocks) if self.is_transformer else 1
        self.frozen_blocks = min(round(settings.frozen_depth * depth), depth - 1)  # Pooling needs the last one's input.
        self.parts = Parts(settings.parts, backbone.embed_dim) if settings.parts and self.is_transformer else None
        self.patch_dropout = PatchDropout(settings.patch_dropout, getattr(backbone, "num_prefix_tokens", 0))
        if self.all_frozen or self.frozen_blocks:
            pooling = "parts" if self.parts and self.all_frozen else "attentive"
            self.frozen_key = frozen_key(settings, settings.frozen_depth, settings.kept_patches, pooling)
        self.add_heads(settings, classes)
        # Features that mean something from the start are standardised by `fit_heads`, not batch by batch.
        self.fits_heads = settings.pretrained or settings.warm_start or self.all_frozen
        self.frozen += [self.standardise] * self.fits_heads

    def encode(self, inputs: Tensor) -> Tensor:
        if self.all_frozen:
            return self._run(inputs, 0)
        return self._blocks(self._tokens(inputs), 0, self.frozen_blocks) if self.frozen_blocks else inputs

    def pooled(self, encoded: Tensor) -> Tensor:
        return self._with_parts(self._described(encoded))

    def summary(self, encoded: Tensor) -> Tensor:
        """Without the patches that the parts are made from."""
        return encoded[:, : _STATISTICS * self.backbone.embed_dim] if self.is_transformer else encoded

    def embedding(self, pooled: Tensor) -> Tensor:
        """The class token and the mean patch. They take in the whole picture, so they tell of another site."""
        return pooled[:, : 2 * self.backbone.embed_dim] if self.is_transformer else pooled

    @torch.no_grad()
    def fit_heads(self, batches: Iterable[tuple[Tensor, Tensor, Tensor]]) -> None:
        settings = self.settings
        kept_as = torch.float16 if self.parts else torch.float32  # Thousands of photos' patches take a gigabyte.
        found = ((self._described(encoded).to("cpu", kept_as), *others) for encoded, *others in batches)
        described, *others = zip(*found, strict=True)
        labels, weights = (torch.cat(each) for each in others)
        device, whole = self.normalise.mean.device, self.summary(described[0]).shape[1]
        if self.parts:
            with torch.autocast("cpu", enabled=False):
                self.parts.fit([each[:, whole:] for each in described])
        pooled = torch.cat([self._with_parts(each.to(device).float()) for each in described])
        del described
        spread, mean = torch.var_mean(pooled, 0, correction=0)
        spread[whole:] *= settings.parts / _PARTS_WORTH
        self.standardise.load_state_dict({"running_mean": mean, "running_var": spread}, strict=False)
        pooled = self._standardised(pooled)
        branch: Any
        for branch, own in zip(self.branches, labels.T, strict=True):
            known, head = own >= 0, branch.classify[1]
            features = branch.embed(pooled).float().cpu()[known]
            with torch.autocast("cpu", enabled=False):
                set_to_discriminant(head, features, own[known], weights[known], settings.label_smoothing, whole)

    def explained_layers(self) -> dict[str, nn.Module]:
        """The last block that still has every patch."""
        return {"saliency": self.backbone.blocks[self._thinning_block].norm1} if self.is_transformer else {}

    @property
    def _thinning_block(self) -> int:
        return max(0, len(self.backbone.blocks) // 2 - 1)

    def _described(self, encoded: Tensor) -> Tensor:
        return encoded if self.all_frozen else self._run(encoded, self.frozen_blocks)

    def _with_parts(self, described: Tensor) -> Tensor:
        if not self.parts:
            return described
        whole = self.summary(described)
        return torch.cat([whole, self.parts(described[:, whole.shape[1] :])], dim=1)

    def _run(self, hidden: Tensor, start: int) -> Tensor:
        """From block `start` on: the picture's statistics, and then the patches that its parts are made from."""
        if not self.is_transformer:
            pooled: Tensor = self.backbone(self.normalise(hidden))
            return pooled
        backbone, last = self.backbone, len(self.backbone.blocks) - 1
        hidden = hidden if start else self._tokens(hidden)
        before = self._blocks(hidden if self.all_frozen else self.patch_dropout(hidden), start, last)
        tokens, prefix = backbone.norm(backbone.blocks[last](before)).float(), backbone.num_prefix_tokens
        patches, attention = tokens[:, prefix:], _attention(backbone.blocks[last], before)[:, prefix:]
        shown = [shown_patches(patches, attention)] if self.parts else []
        return torch.cat([tokens[:, 0], patches.mean(1), *attentive_statistics(patches, attention), *shown], dim=1)

    def _tokens(self, pictures: Tensor) -> Tensor:
        backbone = self.backbone
        tokens: Tensor = backbone.norm_pre(backbone._pos_embed(backbone.patch_embed(self.normalise(pictures))))
        return tokens

    def _blocks(self, hidden: Tensor, start: int, stop: int) -> Tensor:
        backbone = self.backbone
        for depth in range(start, stop):
            before, hidden = hidden, backbone.blocks[depth](hidden)
            if depth == self._thinning_block and self.settings.kept_patches < 1:
                hidden = self._thinned(hidden, _attention(backbone.blocks[depth], before))
        return hidden

    def _thinned(self, tokens: Tensor, attention: Tensor) -> Tensor:
        """The patches that the class token looks at most. They show the insect, and the others its background."""
        prefix = self.backbone.num_prefix_tokens
        count = max(1, round(self.settings.kept_patches * (tokens.shape[1] - prefix)))
        kept, _ = most_attended(tokens[:, prefix:], attention[:, prefix:], count)
        return torch.cat([tokens[:, :prefix], kept], dim=1)


def _attention(block: Any, tokens: Tensor) -> Tensor:
    """The class token's, to each token, over all heads: [N, tokens]."""
    attention = block.attn
    tokens = block.norm1(tokens)
    query = attention.qkv(tokens[:, 0]).unflatten(-1, (3, attention.num_heads, -1))[:, 0]
    # One query goes back through the keys' projection, which spares projecting every token.
    to_keys = attention.qkv.weight.unflatten(0, (3, attention.num_heads, -1))[1]
    reach = (query.transpose(0, 1) @ to_keys).permute(1, 2, 0)
    shares: Tensor = ((tokens @ reach).float() * attention.scale).softmax(1).mean(-1)
    return shares


def attentive_statistics(patches: Tensor, attention: Tensor) -> tuple[Tensor, Tensor]:
    """The patches' mean and standard deviation, weighted by attention (Okabe et al. 2018).

    The weights leave the background out, and the deviation keeps marks too small to move a mean, such as a leg's bands.
    """
    weights = (attention / attention.sum(1, keepdim=True))[..., None]
    mean = (weights * patches).sum(1)
    return mean, ((weights * (patches - mean[:, None]).square()).sum(1) + 1e-4).sqrt()


class OwnEncoder(_PooledNetwork):
    """A researcher's module: ImageNet-normalised [N, 3, H, W] in; features, maps or tokens out."""

    def __init__(self, settings: Settings, classes: Classes) -> None:
        super().__init__()
        assert isinstance(settings.network, Component)
        self.normalise = Normalise(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        self.backbone, self.pretrained = settings.network.build(), settings.pretrained
        if not isinstance(self.backbone, nn.Module):
            raise InputError(f"The network {settings.network.class_path} must be a torch.nn.Module.")
        self.add_heads(settings, classes)

    def pooled(self, encoded: Tensor) -> Tensor:
        features = self.backbone(self.normalise(encoded).contiguous())
        if not isinstance(features, Tensor) or features.ndim not in (2, 3, 4):
            raise InputError("A network must return features [N, D], tokens [N, T, D] or maps [N, D, H, W].")
        return features if features.ndim == 2 else features.mean(1 if features.ndim == 3 else (2, 3))

    def new_parameters(self) -> Iterator[nn.Parameter]:
        return self.branches.parameters() if self.pretrained else self.parameters()
