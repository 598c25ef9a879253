"""Runs a network's frozen part once over each file, for every fold, variant and study that shares that part."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mozzie.config.components import Component
from mozzie.config.settings import Settings
from mozzie.datamodules.augmentation import Augmenter
from mozzie.parallel import in_threads
from mozzie.preparation.inputs import Inputs
from mozzie.preparation.stack import Piece, Stack, cached_stack, uncached
from mozzie.terminal import progress

type Encode = Callable[[Tensor], Tensor]

_ITEMS_PER_STEP = 128 if torch.cuda.device_count() else 16
# A large set has variety of its own, and gets fewer augmented views, so that the time and the cache stay small.
_MOST_AUGMENTED_ITEMS = 40_000
_MOST_BYTES = 6e9


def count_views(inputs: Inputs, settings: Settings, encode: Encode) -> int:
    """How many views are cached, the plain one included; none where even that would not fit."""
    with torch.no_grad():
        size = 2 * encode(torch.from_numpy(inputs.items[[0]])).numel() * len(inputs.row_of_item)
    augmented = min(settings.cached_views, math.ceil(_MOST_AUGMENTED_ITEMS / len(inputs.row_of_item)))
    return min(1 + augmented * bool(settings.augmentation), int(_MOST_BYTES // size))


def augments_afresh(settings: Settings, views: int) -> bool:
    """With this many cached. Where only the plain one fitted, a frozen encoder is not run again in every epoch."""
    is_large_and_frozen = views == 1 and settings.cached_views > 0 and settings.frozen_depth == 1
    return bool(settings.augmentation) and views < 2 and not is_large_and_frozen


def encode_views(inputs: Inputs, settings: Settings, encode: Encode, key: object, views: int) -> list[Stack]:
    """The plain view, then the augmented ones. Nothing here sees a label, or any file but the one at hand."""
    starts = np.searchsorted(inputs.row_of_item, np.arange(len(inputs.rows) + 1))
    rows_per_step = max(1, _ITEMS_PER_STEP * len(inputs.rows) // len(inputs.row_of_item))
    augmentation = settings.augmentation

    def pictures(view: int, rows: tuple[int, ...]) -> list[NDArray[np.uint8]]:
        items = [np.arange(starts[row], starts[row + 1]) for row in rows]
        plain = np.split(inputs.items[np.concatenate(items)], np.cumsum([len(each) for each in items])[:-1])
        if not view or not augmentation:
            return plain
        augmenter, seeds = Augmenter(augmentation), ([int(inputs.keys[row], 16), view] for row in rows)
        return [augmenter(each, seed, settings.sequence_length) for each, seed in zip(plain, seeds, strict=True)]

    def pieces(view: int, rows: list[int]) -> Iterator[Piece]:
        steps = list(batched(rows, rows_per_step, strict=False))
        for files in progress(in_threads(partial(pictures, view), steps), f"Encoding, view {view + 1}", len(steps)):
            if not len(batch := torch.from_numpy(np.concatenate(files))):
                yield from ((each, None) for each in files)
                continue
            with torch.no_grad():
                encoded = torch.cat([encode(part) for part in batch.split(_ITEMS_PER_STEP)])
            limit = torch.finfo(torch.float16).max
            halves = encoded.float().clamp(-limit, limit).half().cpu()
            yield from ((each.numpy(), None) for each in halves.split([len(each) for each in files]))

    return [
        cached_stack("encoded", _recipe(settings, key, view), inputs.keys, partial(pieces, view))
        for view in range(views)
    ]


def count_unencoded(inputs: Inputs, settings: Settings, key: object, views: int) -> int:
    """The items that `encode_views` would not find in the cache, over all views."""
    rows = (uncached("encoded", _recipe(settings, key, view), inputs.keys) for view in range(views))
    return sum(int(np.isin(inputs.row_of_item, each).sum()) for each in rows)


def _recipe(settings: Settings, key: object, view: int) -> object:
    augmentation = settings.augmentation
    code = augmentation.code_digest() if isinstance(augmentation, Component) else ""
    return [key, view and [view, [augmentation and augmentation.model_dump(), code, settings.sequence_length]]]
