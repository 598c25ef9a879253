"""What a model's confidence cannot see: inputs, and whole batches, that are unlike those it was trained on."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from mozzie.config.base import Frozen
from mozzie.scoring.novelty import Drift, Offset
from mozzie.scoring.quality import Quality
from mozzie.scoring.taxa import genera_of

# `shifted` is what unknown species or a slight change of the rig look like; `unlike`, another site or camera.
type Likeness = Literal["alike", "shifted", "unlike"]

_FLAGGED = 0.02  # the share of familiar inputs that score above the limit
_NEW_SITE_REACH = 1.6  # times the limit: as far as known species lie at another site
_SHIFTED, _UNLIKE = 0.01, 0.08  # drift
_FEW_CONFIDENT = 0.4  # of a batch, where half of the training data's rows were
_LEAST_BATCH = 5


class Guard(Frozen):
    # The novelty score above which an input is `unfamiliar`, and the same in a batch that is `unlike`.
    limit: float = 1.5
    unlike_limit: float = 1.5
    usual_drift: tuple[float, float] | None = None
    least_quality: Quality = Quality()

    def limited(self, scores: ArrayLike, task: str, classes: Sequence[str]) -> Self:
        """With limits from the novelty `scores` of held-out inputs.

        Genera are still told apart at another site. A model that knows only one has never had to, and would give its
        name to any insect: distance is its only guard, and is not relaxed.
        """
        ordered = np.sort(scores)
        limit = float(ordered[min(len(ordered), int(np.ceil((len(ordered) + 1) * (1 - _FLAGGED)))) - 1])
        genera = genera_of(task, classes)
        return self.model_copy(
            update={"limit": limit, "unlike_limit": limit * (_NEW_SITE_REACH if len(genera) > 1 else 1)}
        )

    def limit_for(self, likeness: Likeness) -> float:
        return self.unlike_limit if likeness == "unlike" else self.limit


class Batch:
    """Gathers what tells whether a batch is like the training data."""

    def __init__(self, guard: Guard) -> None:
        self._guard, self._drift = guard, Drift()
        self._known: set[int] = set()
        self._size = self._strange = self._confident = 0

    def add(self, score: float, offset: Offset | None, specimen: str | None, *, confident: bool) -> None:
        """A specimen's photos, and a photo's copies, are alike in a way of their own. So only the first counts."""
        keys = {hash(key) for key in (specimen, offset and offset.vector.tobytes()) if key}
        if not self._known.isdisjoint(keys):
            return
        self._known |= keys
        self._size += 1
        self._strange += score > self._guard.limit
        self._confident += confident
        if offset:
            self._drift.add(offset)

    @property
    def likeness(self) -> Likeness:
        usual = self._guard.usual_drift
        drift = self._drift.beyond(*usual) if usual else 0.0
        if drift > _UNLIKE or (self._size >= _LEAST_BATCH and 2 * self._strange > self._size):
            return "unlike"
        return "shifted" if drift > _SHIFTED and self._confident < _FEW_CONFIDENT * self._size else "alike"
