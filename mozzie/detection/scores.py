"""Scores detections against true boxes. Boxes are fractions, and any class matches any other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mozzie.detection.boxes import Boxes, overlaps

LOWEST_CONFIDENCE = 0.01  # mAP needs the weak detections too.
_OVERLAPS = np.linspace(0.5, 0.95, 10)


def score_boxes(found: Sequence[Boxes], true: Sequence[Boxes], threshold: float) -> dict[str, float]:
    """Precision and recall at `threshold` and an overlap of 0.5, and mAP by COCO's 101-point rule."""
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
    }


def best_threshold(found: Sequence[Boxes], true: Sequence[Boxes]) -> float:
    """The middle of the cut-offs whose F1 is about the best, which is steadier than the best one."""
    confidence, hits = _ranked_hits(found, true)
    cuts = np.linspace(0.05, 0.6, 23)
    kept = confidence >= cuts[:, None]
    f1 = 2 * (kept & hits[:, 0]).sum(1) / np.maximum(1, kept.sum(1) + sum(map(len, true)))
    return round(float(np.median(cuts[f1 >= f1.max() - 0.005])), 3)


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
