"""Runs of consecutive frames, for networks that read several at once."""

import numpy as np
from numpy.typing import NDArray


def cut_sequences(row_of_item: NDArray[np.intp], length: int) -> NDArray[np.intp]:
    """Item numbers [clips, length]: each file's items in order, its last clip padded with -1."""
    position = np.arange(len(row_of_item)) - np.searchsorted(row_of_item, row_of_item)
    clip = np.cumsum(position % length == 0) - 1
    clips = np.full((clip.max(initial=-1) + 1, length), -1)
    clips[clip, position % length] = np.arange(len(row_of_item))
    return clips
