"""Finds insects of any size in a photo, with a network that sees one small square.

It looks at the whole photo, and then at ever finer tiles for as long as it has found nothing, or only small things.
Each small find is then checked in a close-up, where the network is surest and its boxes are tightest. Boxes are in
the photo's pixels.
"""

from typing import TYPE_CHECKING

import numpy as np

from mozzie.detection.boxes import Boxes, Picture, one_box_each, overlaps, transformed, window

if TYPE_CHECKING:
    from mozzie.detection.detector import Finder

CLOSE_UP_FILL = 0.6  # The share of a close-up's side that the insect takes.
_STEP = 2.5  # How much finer each level of tiles is than the last.
_LEVELS, _LEVELS_IF_EMPTY = 4, 3
_SMALL = 0.22  # Of the network's side. Among insects this small it misses some.
_WORTH_A_LOOK = 0.06
_MOST_LOOKS = 500
_SPECK = 0.25  # Of the length of the surest insects. What is shorter is dirt or a lost leg.
_FEWEST_PIXELS = 16


def search(finder: Finder, rgb: Picture, thorough: bool) -> Boxes:
    """Detections of any confidence, best first. Unless `thorough`, it ends once it can tell one insect from several."""
    side, longer, threshold = finder.image_size, max(rgb.shape[:2]), finder.info.threshold
    found = _checked(finder, rgb, finder.detect_whole(rgb, _WORTH_A_LOOK))
    for level in range(1, _LEVELS):
        sure, span = found[found[:, 4] >= threshold], side * _STEP**level
        share = np.median(_lengths(sure)) / longer if len(sure) else 0
        seen_well = share * span / _STEP >= _SMALL * side
        # One insect of an unusually small size is likely to have company.
        settled = not thorough and (len(sure) > 1 or share > finder.info.share / 2)
        if seen_well or settled or span > _STEP * longer or (not len(sure) and level >= _LEVELS_IF_EMPTY):
            break
        fresh = finder.detect_tiles(rgb, min(span, longer), _WORTH_A_LOOK)
        fresh = fresh[(overlaps(fresh, sure, of_smaller=True) < 0.5).all(1) & (_lengths(fresh) >= _FEWEST_PIXELS)]
        found = np.vstack([found, _checked(finder, rgb, fresh)])
        found = one_box_each(found)
    if len(found):
        surest = found[found[:, 4] >= 0.8 * found[0, 4]]
        found = found[_lengths(found) >= _SPECK * np.median(_lengths(surest))]
    return found


def _checked(finder: Finder, rgb: Picture, found: Boxes) -> Boxes:
    """Each detection as its close-up shows it. One that this moves far gets another."""
    found = found[found[:, 4] >= 0.2 * found[:, 4].max(initial=0)][:_MOST_LOOKS]
    checked = found.copy()
    for before, after in zip(found, checked, strict=True):
        for _ in range(2):
            if max(after[2:4]) >= CLOSE_UP_FILL * max(rgb.shape[:2]):
                break
            last = after.copy()
            after[:] = _close_up(finder, rgb, last)
            if after[4] < _WORTH_A_LOOK or overlaps(last[None], after[None])[0, 0] > 0.6:
                break
        after[4] = before[4] ** 0.25 * after[4] ** 0.75
    return one_box_each(checked)


def _close_up(finder: Finder, rgb: Picture, detection: Boxes) -> Boxes:
    view, corner = window(rgb, detection[:2], max(detection[2:4]) / CLOSE_UP_FILL)
    seen = transformed(finder.detect_whole(view, 0.01), 1, corner)
    same = seen[overlaps(detection[None], seen, of_smaller=True)[0] > 0.5]
    return same[0] if len(same) else detection * (1, 1, 1, 1, 0, 1)


def _lengths(boxes: Boxes) -> Boxes:
    return np.asarray(boxes[:, 2:4].max(1))
