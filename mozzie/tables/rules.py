"""Where a task has no answer: a male has no abdomen status. The same rules serve labels and predictions."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mozzie.tables.spelling import plain

# Task -> other task -> that one's classes for which the first has no answer.
type Rules = Mapping[str, Mapping[str, tuple[str, ...] | list[str]]]


def not_applicable(labels: Mapping[str, ArrayLike], rules: Rules) -> dict[str, NDArray[np.bool_]]:
    """For each task in `labels` (one class name each, or arrays of them), where the rules leave it no answer."""
    names = {task: np.asarray(values, dtype=str) for task, values in labels.items()}
    ruled_out = {task: np.zeros(values.shape, dtype=bool) for task, values in names.items()}
    for task in names.keys() & rules.keys():
        for other in names.keys() & rules[task].keys():
            listed = {plain(name) for name in rules[task][other]}
            found = [name for name in set(names[other].ravel().tolist()) if plain(name) in listed]
            ruled_out[task] |= np.isin(names[other], found)
    return ruled_out


def apply_rules(labels: Mapping[str, ArrayLike], rules: Rules) -> dict[str, NDArray[np.str_]]:
    """`labels` with "" wherever a task has no answer."""
    return {task: np.where(blank, "", labels[task]) for task, blank in not_applicable(labels, rules).items()}
