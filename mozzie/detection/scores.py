"""Scores detections against true boxes. Boxes are fractions, and any class matches any other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mozzie.detection.boxes import Boxes, overlaps

LOWEST_CONFIDENCE = 0.01  # mAP needs the weak detections too.
_OVERLAPS = np.linspace(0.5, 0.95, 10)


def score_boxes(found: Sequence[Boxes], true: Sequence[Boxes], threshold: float) -> dict[str, float]:
    """Precision and recall at `threshold` and an overlap of 0.5, mAP by COCO's 101-point rule, and the median
    picture's counting error."""
    confidence, hits = _ranked_hits(found, true)
    total = max(1, sum(map(len, true)))
    kept = hits[confidence >= threshold, 0]
    areas = []
    for column in hits.T:
        correct = column.cumsum()
        precision = np.append(correct / np.arange(1, len(correct) + 1), 0)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        areas.append(envelope[np.searchsorted(correct / total, np.linspace(0, 1, 101))].mean())
    return {
        "precision": float(kept.sum() / max(1, len(kept))),
        "recall": float(kept.sum() / total),
        "mAP50": float(areas[0]),
        "mAP50-95": float(np.mean(areas)),
        "count_error": float(np.median(count_errors(found, true, threshold))),
    }


def best_threshold(found: Sequence[Boxes], true: Sequence[Boxes]) -> float:
    """The middle of the cut-offs whose F1 is about the best, which is steadier than the best one."""
    confidence, hits = _ranked_hits(found, true)
    cuts = np.linspace(0.05, 0.6, 23)
    kept = confidence >= cuts[:, None]
    f1 = 2 * (kept & hits[:, 0]).sum(1) / np.maximum(1, kept.sum(1) + sum(map(len, true)))
    return round(float(np.median(cuts[f1 >= f1.max() - 0.005])), 3)


def counting_threshold(found: Sequence[Boxes], true: Sequence[Boxes]) -> float:
    """The cut-off at which counts come closest. The best F1 may be had with a fifth too many or too few."""
    cuts = np.linspace(0.05, 0.6, 56)
    # Capped, or a few half-labelled pictures would make all the others count too few.
    errors = [count_errors(found, true, cut).clip(max=0.3).mean() for cut in cuts]
    return round(float(cuts[np.argmin(errors)]), 3)


def count_errors(found: Sequence[Boxes], true: Sequence[Boxes], threshold: float) -> NDArray[np.float64]:
    """How far each picture's count is off, as a share of the true one."""
    counts = np.array([(detections[:, 4] >= threshold).sum() for detections in found])
    right = np.array([len(boxes) for boxes in true])
    return np.asarray(np.abs(counts - right) / np.maximum(right, 1))


def constant_box(true: Sequence[Boxes]) -> Boxes:
    """The median box, as one detection: what can be had without looking at the picture."""
    return np.array([[*np.median(np.vstack(true)[:, :4], axis=0), 1, 0]])


def _ranked_hits(found: Sequence[Boxes], true: Sequence[Boxes]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Falling confidences, and for each whether it claims a true box at each level of overlap."""
    hits = []
    for detections, boxes in zip(found, true, strict=True):
        hit = np.zeros((len(detections), len(_OVERLAPS)), bool)
        free = np.ones((len(_OVERLAPS), len(boxes)), bool)
        for row, overlap in enumerate(overlaps(detections, boxes) if len(boxes) else ()):
            available = overlap * free
            hit[row] = available.max(1) >= _OVERLAPS
            free[hit[row], available.argmax(1)[hit[row]]] = False
        hits.append(hit)
    confidence = np.concatenate([detections[:, 4] for detections in found])
    order = np.argsort(-confidence, kind="stable")
    return confidence[order], np.vstack(hits)[order]
