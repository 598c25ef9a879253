"""Whether more labels would help: a linear classifier on frozen features, given more and more of the groups."""

from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import scale

from mozzie.config.settings import Settings
from mozzie.experiments.frozen_part import cache_frozen_part, encode_on_device
from mozzie.experiments.hardware import device
from mozzie.lightning_modules.classifier import build_module
from mozzie.preparation.inputs import Inputs
from mozzie.preparation.stack import Items

_SHARES = 1 / 8, 1 / 4, 1 / 2, 1
_MOST_PHOTOS = 2000
_FOLDS = 5


def learning_curve(inputs: Inputs, settings: Settings) -> list[dict[str, float]]:
    """The first task's out-of-fold `accuracy` by the number of `labels` trained on."""
    rng = np.random.default_rng(settings.seed)
    labels = inputs.labels()[inputs.row_of_item, 0]
    turn = rng.permutation(len(inputs.rows))[inputs.rows["group"].factorize(sort=True)[0]][inputs.row_of_item]
    known = np.flatnonzero(labels >= 0)
    items = np.sort(known[np.argsort(turn[known], kind="stable")[:_MOST_PHOTOS]])
    labels, turn = labels[items], turn[items]
    if len(set(turn)) < 4 * _FOLDS:
        return []
    features = scale(frozen_features(inputs, items, settings).astype(float))
    curve = []
    for share in _SHARES:
        right, sizes = 0, []
        for train, test in GroupKFold(_FOLDS).split(items, groups=turn):
            train = train[turn[train] <= np.quantile(turn[train], share)]
            probe = RidgeClassifier(features.shape[1]) if np.ptp(labels[train]) else DummyClassifier()
            right += np.sum(probe.fit(features[train], labels[train]).predict(features[test]) == labels[test])
            sizes.append(len(train))
        curve.append({"labels": round(np.mean(sizes)), "accuracy": right / len(items)})
    return curve


def frozen_features(inputs: Inputs, items: NDArray[np.intp], settings: Settings) -> NDArray[np.float32]:
    """The pretrained backbone's, [items, width], for these photos. They are cached by file."""
    frozen = settings.model_copy(update={"frozen_depth": 1, "cached_views": 0, "warm_start": False})
    module = build_module(frozen, inputs.classes).to(device()).eval()
    wanted = np.isin(np.arange(len(inputs.rows)), inputs.row_of_item[items])
    notes, keys = list(compress(inputs.notes, wanted)), list(compress(inputs.keys, wanted))
    some = replace(inputs, rows=inputs.rows[wanted], items=_Some(inputs.items, items), notes=notes, keys=keys)
    cached, encode = cache_frozen_part(module, some, frozen), torch.no_grad()(partial(encode_on_device, module))
    parts = (
        torch.from_numpy(cached[0][part]) if cached else encode(torch.from_numpy(some.items[part])).cpu()
        for part in np.array_split(np.arange(len(items)), len(items) // 16 + 1)
    )
    return torch.cat([module.network.summary(part.float()).clone() for part in parts]).numpy()


class _Some:
    def __init__(self, whole: Items, items: NDArray[np.intp]) -> None:
        self._whole, self._items = whole, items

    def __getitem__(self, items: object) -> NDArray[np.generic]:
        return self._whole[self._items[np.asarray(items)]]
