"""What a model sees in one input, before any rule decides what to answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mozzie.preparation.cropping import Box
from mozzie.scoring.novelty import Offset
from mozzie.scoring.quality import Quality
from mozzie.serving.items import Item


class Observation(NamedTuple):
    item: Item
    status: str  # ok if the network ran; else no_mosquito, several, doubtful or unreadable
    box: Box | None = None
    frames: Sequence[int] = ()
    chances: Sequence[NDArray[np.float64]] = ()  # per task, [frames, classes]; a photo is one frame
    unfamiliar: NDArray[np.float32] | None = None  # [frames]
    embeddings: NDArray[np.float32] | None = None  # [frames, width]
    offset: Offset | None = None  # of a photo
    detail: str = ""
    quality: Quality | None = None  # of a photo's crop
    sides: tuple[int, int] = (0, 0)  # a photo's width and height in pixels
    insect: int | None = None  # its number in its photo, from the top
