"""A finder for photos without boxes: the usual detector, trained on guessed boxes. It sees no labels."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mozzie.cache import cached_folder
from mozzie.config.detection import DetectorSettings
from mozzie.detection.detector_card import GUESSED, read_info
from mozzie.detection.examples import Annotated
from mozzie.experiments.detectors.job import RECIPE, DetectorJob, run_job
from mozzie.media.photos import photo_size

_SAMPLE = 12  # Photos that decide whether a finder is needed, and the fewest that one is learnt from.
_DRAWS_PER_GUESS = 32  # A guess costs as much as this many training pictures,
_MOST_GUESSES = 400  # and more than these add little.
# A crop's insect fills this share of its area. Cropping a small picture only enlarges it, and must gain more.
_FILLED, _FILLED_IF_SMALL, _SMALL_PHOTO = 0.55, 0.25, 320
_LEAST_RECALL = 0.6


class Finding(NamedTuple):
    folder: Path | None  # None where photos are better left whole.
    reason: str


def learn_finder(
    rows: pd.DataFrame, settings: DetectorSettings, pretrained: bool = True, *, from_crops: bool = False
) -> Finding:
    """Learn from a sample of the rows' photos, by `path` and `digest`.

    Photos that are crops already gain nothing by a finder. One that is learnt `from_crops` serves for sheets.
    """
    if not pretrained:
        return Finding(None, "pretrained=false rules out the encoder that guesses them")
    # Digests are as good as random, so the first few are a fair sample, whatever the table's order.
    photos = rows.drop_duplicates("digest").sort_values("digest")
    photos = photos[: int(np.clip(settings.epochs * settings.tiles // _DRAWS_PER_GUESS, 4 * _SAMPLE, _MOST_GUESSES))]
    if len(photos) < _SAMPLE:
        return Finding(None, f"a finder is learnt from {_SAMPLE} photos or more")
    paths, digests = [Path(path).absolute() for path in photos["path"]], photos["digest"].tolist()
    folder = cached_folder(
        "guesses",
        [RECIPE, digests, from_crops],
        lambda draft: (draft / "boxes.json").write_text(json.dumps(_guesses(paths, from_crops))),
    )
    guesses = json.loads((folder / "boxes.json").read_bytes())
    if "boxes" not in guesses:
        return Finding(None, guesses["reason"])
    items = [
        Annotated(path=path, digest=digest, boxes=[(box[0], box[1], box[2], box[3], 0)])
        for path, digest, box in zip(paths, digests, guesses["boxes"], strict=True)
        if np.isfinite(box).all()
    ]
    held = max(3, len(items) // 8)
    job = DetectorJob(
        source="photos", settings=settings, pretrained=True, trained_on=GUESSED, train=items[held:], val=items[:held]
    )
    finder = run_job(job)
    if read_info(finder).scores["val_recall"] < _LEAST_RECALL:
        return Finding(None, "a finder that was learnt from the photos missed too many insects")
    return Finding(finder, f"a finder was learnt from {len(items)} of the photos")


def _guesses(paths: list[Path], from_crops: bool) -> dict[str, Any]:
    from mozzie.experiments.detectors.guessing import BoxGuesser

    guesser, sample = BoxGuesser(), paths[:_SAMPLE]
    areas = guesser.rough_boxes(sample)[:, 2:].prod(1)
    if np.isnan(areas).mean() > 0.5:
        return {"reason": "no single insect stands out in the photos"}
    small = np.median([max(photo_size(path)) for path in sample]) <= _SMALL_PHOTO
    if not from_crops and np.nanquantile(areas, 0.3) >= (_FILLED_IF_SMALL if small else _FILLED):
        return {"reason": "the insects fill the photos already"}
    boxes = guesser.boxes(paths)
    if np.isnan(boxes[:, 0]).mean() > 0.5:
        return {"reason": "no single insect stands out in the photos"}
    return {"boxes": boxes.tolist()}
