"""Runs a network's frozen part once over the inputs, for every fold and variant that shares that part."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from mozzie.config.settings import Settings
from mozzie.datamodules.augmentation import Augmenter
from mozzie.datamodules.batches import Batches, draws_in_order
from mozzie.preparation.inputs import Inputs
from mozzie.preparation.sequences import cut_sequences
from mozzie.preparation.stack import Piece, Stack, cached_stack

_ITEMS_PER_STEP = 16
# A large set has variety of its own, and gets fewer augmented views so that the cache stays small.
_MOST_AUGMENTED_ITEMS = 40_000


def count_views(inputs: Inputs, settings: Settings) -> int:
    """How many augmented views are cached, beside the plain one."""
    affordable = math.ceil(_MOST_AUGMENTED_ITEMS / len(inputs.row_of_item))
    return min(settings.cached_views, affordable) if settings.augmentation else 0


def encode_views(inputs: Inputs, settings: Settings, encode: Callable[[Tensor], Tensor], key: object) -> list[Stack]:
    """The plain view, then the augmented ones. Nothing here sees a label or learns from the data."""
    clips = cut_sequences(inputs.row_of_item, settings.clip_frames)
    labels = inputs.labels()[inputs.row_of_item]

    def pieces(view: int) -> Iterator[Piece]:
        augmenter = Augmenter(settings.augmentation) if view and settings.augmentation else None
        batches = Batches([inputs.stack], labels, augmenter=augmenter)
        for draw in draws_in_order(clips, _ITEMS_PER_STEP, seed=view):
            with torch.no_grad():
                encoded = encode(batches[draw].inputs[torch.from_numpy(draw.clips.ravel() >= 0)])
            limit = torch.finfo(torch.float16).max
            yield encoded.float().clamp(-limit, limit).half().cpu().numpy(), None

    def view_key(view: int) -> object:
        return [inputs.stack.key, key, view and [view, settings.augmentation, settings.clip_frames]]

    views = range(1 + count_views(inputs, settings))
    return [cached_stack("encoded", view_key(view), partial(pieces, view)) for view in views]
