"""Whether an exported file answers as the trained model does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

type Check = dict[str, Any]

_FLOAT_GAP = 1e-3
_SMALL_AGREEMENT = 0.98
# Rounded weights may tip an answer whose two likeliest classes are this close, and that is no fault of the export.
_TOSS_UP = 0.1


def check_classifier(
    file: Path, trained: Sequence[NDArray[Any]], exported: Sequence[NDArray[Any]], *, rounded: bool = False
) -> Check:
    """Both give logits, [samples, classes] for each task."""
    same, decided, gaps = [], [], []
    for theirs, ours in zip(trained, exported, strict=True):
        theirs, ours = softmax(theirs, axis=1), softmax(ours, axis=1)
        same.append(theirs.argmax(1) == ours.argmax(1))
        decided.append(np.diff(np.sort(theirs)[:, -2:])[:, 0] > _TOSS_UP)
        gaps.append(np.abs(theirs - ours).max())
    gap, contradicted = float(np.max(gaps)), float(np.mean(np.array(decided) & ~np.array(same)))
    passed = np.isfinite(gap) and contradicted <= 1 - _SMALL_AGREEMENT if rounded else gap <= _FLOAT_GAP
    return _check(file, len(trained[0]), float(np.mean(same)), gap, bool(passed))


def check_detector(
    file: Path, trained: NDArray[Any], exported: NDArray[Any], threshold: float, passing: float
) -> Check:
    """Both give [samples, candidates, 5]: boxes as fractions, then a confidence that counts from its threshold."""
    clear = np.abs(trained[..., 4] - threshold) > _FLOAT_GAP
    flipped = (trained[..., 4] >= threshold) != (exported[..., 4] >= passing)
    same = ~flipped.any(1)
    ours: NDArray[Any] = trained[..., :4]
    theirs: NDArray[Any] = exported[..., :4]
    gap = float(np.abs(ours - theirs).max())
    return _check(file, len(trained), float(same.mean()), gap, gap <= _FLOAT_GAP and not (flipped & clear).any())


def _check(file: Path, samples: int, agreement: float, gap: float, passed: bool) -> Check:
    return {
        "file": file.name,
        "megabytes": round(file.stat().st_size / 1e6, 2),
        "samples": samples,
        "same_answers": agreement,
        "largest_gap": gap,
        "passed": passed,
    }
