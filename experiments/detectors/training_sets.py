"""What a detector learns from: photos, cards of tiny insects, frames with boxes, or videos alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mozzie.detection.boxes import transformed, zoomed
from mozzie.detection.detector_card import DetectorInfo
from mozzie.detection.examples import (
    Annotated,
    Example,
    Views,
    draw_photo,
    draw_tile,
    fitted,
    load_views,
    read_example,
    spread_over,
)
from mozzie.detection.pasting import Paster, zoom_for
from mozzie.experiments.detectors.job import DetectorJob
from mozzie.media.photos import photo_size
from mozzie.parallel import in_threads

_MEMORY = 600e6  # Bytes of training pictures. A larger data set is sampled.
_DRAWS_PER_PHOTO = 6  # Nor is more read than a fit would look at this often.
_MOST_VALIDATED = 150
_TINY = 10  # Pixels. Where the typical insect is shorter in a whole photo, photos are cut into tiles,
_LENGTH_IN_TILES = 24  # at the scale that gives it this length.


class TrainingSet(NamedTuple):
    info: DetectorInfo
    per_epoch: int
    draw: Callable[[np.random.Generator], Example]
    length: float  # A typical box's side, in the network's pixels.
    val: Iterator[Example]
    # Training cards that help to choose the threshold. A count moves with it, and `val` may be a few cards only.
    counted: Sequence[Example] = ()


def training_set_for(job: DetectorJob) -> TrainingSet:
    side = job.settings.image_size if job.source == "photos" else job.settings.tile_size
    info = DetectorInfo(Path(job.model).name, job.classes, side, job.source != "photos", trained_on=job.trained_on)
    if job.source == "videos":
        return _videos(job, info)
    if job.source == "frames":
        return _frames(job, info)
    share = float(np.median(np.vstack([item.truth for item in job.train])[:, 2:4].max(1)))
    return _photos(job, info, share) if share * side >= _TINY else _cards(job, info, share)


def _photos(job: DetectorJob, info: DetectorInfo, share: float) -> TrainingSet:
    settings, side = job.settings, info.image_size
    memory = _MEMORY * max(1, side / 160)  # Who trains a larger network has the memory for it.
    most = min(memory / (18 if settings.close_ups else 4) / side**2, _draws(job) / _DRAWS_PER_PHOTO)
    items = _sample(job, most)
    close_ups = int(most // len(items) or 1) * settings.close_ups

    def load(number: int) -> Views:
        return load_views(items[number], side, close_ups, np.random.default_rng([job.seed, 1, number]))

    photos = list(in_threads(load, range(len(items))))
    return TrainingSet(
        replace(info, close_ups=settings.close_ups, share=round(share, 3)),
        min(settings.tiles, 8 * sum(max(1, len(item.boxes)) for item in items)),
        lambda rng: draw_photo(photos, side, rng),
        0.8 * share * side,
        in_threads(lambda item: read_example(item, 4 * side), spread_over(job.val, _MOST_VALIDATED)),
    )


def _cards(job: DetectorJob, info: DetectorInfo, share: float) -> TrainingSet:
    native = np.median([max(photo_size(item.path)) for item in spread_over(job.train, 50)])
    span = round(min(_LENGTH_IN_TILES / share, 2 * native))
    cards = list(in_threads(lambda item: fitted(read_example(item, span), span), _sample(job, _MEMORY / 3 / span**2)))
    most, crowded = max(10, 5e7 / span**2), np.mean([len(card.boxes) for card in cards]) >= 10
    return TrainingSet(
        replace(info, span=span),
        job.settings.tiles,
        lambda rng: draw_tile(cards, info.image_size, rng, spread=0.25),
        share * span,
        in_threads(lambda item: read_example(item, span), spread_over(job.val, most)),
        spread_over(cards, most - len(job.val)) if crowded else (),
    )


def _frames(job: DetectorJob, info: DetectorInfo) -> TrainingSet:
    frames = list(in_threads(read_example, _sample(job, _MEMORY / job.train[0].read().nbytes)))
    length = float(np.median(np.vstack([frame.boxes for frame in frames])[:, 2:4].max(1)))
    zoom = zoom_for(length, info.image_size)
    frames = [Example(zoomed(picture, zoom), transformed(boxes, zoom)) for picture, boxes in frames]
    return TrainingSet(
        replace(info, zoom=zoom),
        job.settings.tiles,
        lambda rng: draw_tile(frames, info.image_size, rng),
        length * zoom,
        in_threads(read_example, spread_over(job.val, _MOST_VALIDATED)),
    )


def _videos(job: DetectorJob, info: DetectorInfo) -> TrainingSet:
    rng = np.random.default_rng(job.seed)
    paster = Paster([item.path for item in job.train], info.image_size, rng, job.region)
    change = round(max(8, 0.25 * paster.contrast, 5 * paster.noise), 1)
    return TrainingSet(
        replace(info, grey=True, zoom=paster.zoom, change=change, trained_on="pasted animals"),
        job.settings.tiles,
        paster.draw,
        paster.length * paster.zoom,
        (paster.draw_frame(rng) for _ in range(max(1, min(40, job.settings.tiles // 8)))),
    )


def _draws(job: DetectorJob) -> int:
    return job.settings.epochs * job.settings.tiles


def _sample(job: DetectorJob, most: float) -> list[Annotated]:
    """Some of the training pictures. Those without animals never crowd out the rest, and no class is left out."""
    if len(job.train) <= most:
        return job.train
    kinds = defaultdict(list)
    for item in job.train:
        kinds[item.boxes[0][4] if item.boxes else None].append(item)
    return [item for items in kinds.values() for item in spread_over(items, most / len(kinds))]
