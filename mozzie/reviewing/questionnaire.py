"""review.html: the photos, the questions, and the rows that the page saves once they are answered."""

import math
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from mozzie.config.data import BOX_COLUMNS
from mozzie.files import digest
from mozzie.media.photos import read_photo
from mozzie.pages.assembly import assemble, embedded
from mozzie.parallel import in_threads
from mozzie.preparation.cropping import WHOLE, Box, cut
from mozzie.reviewing.entries import Entry, path_of
from mozzie.serving.card import TaskCard
from mozzie.serving.items import Item
from mozzie.tables.whereabouts import checksum_of

_SIDE, _EXAMPLE_SIDE = 1600, 224
# Base64 adds a third in the page and another in a mail, which then stays under 25 MB.
_PHOTO_BYTES, _EXAMPLE_BYTES = 10_000_000, 3_000_000
_MARGIN = 1.4  # A box often cuts off legs.
_WORDING = {
    "picked": ("Photos to label", "The model has most to learn from these."),
    "random": ("A random sample", "Go in order and skip none, or the sample is no longer random."),
    "suspect": ("Labels that look wrong", "Choose the right class, also if it is the present one."),
}


def questionnaire(entries: Sequence[Entry], tasks: Sequence[TaskCard], selection: str) -> str:
    examples = {(item.media, item.box): (item, label) for entry in entries for item, label in entry.nearest}
    numbers = {key: number for number, key in enumerate(examples)}
    names = _short_names([path_of(entry.item) for entry in entries])

    def photo(entry: Entry) -> dict[str, object]:
        item, path = entry.item, path_of(entry.item)
        picture, box = _close_up(path, entry.box, _SIDE, _PHOTO_BYTES // len(entries))
        # Only the table's own box is saved: nobody is asked about the detector's.
        given = {**item.columns, **dict(zip(BOX_COLUMNS, item.box or (), strict=False))}
        return {
            "row": {"image": names[path], **given, "checksum": checksum_of(path), "selection": selection},
            "picture": picture,
            "box": box,
            "guess": ", ".join(f"{label} ({confidence:.0%})" for label, confidence in entry.guesses.values()),
            "reason": entry.reason,
            "tasks": entry.tasks,
            "nearest": [numbers[each.media, each.box] for each, _ in entry.nearest],
        }

    def example(labelled: tuple[Item, str]) -> dict[str, str]:
        item, label = labelled
        picture, _ = _close_up(path_of(item), item.box, _EXAMPLE_SIDE, _EXAMPLE_BYTES // len(examples))
        return {"picture": picture, "label": label}

    photos = list(in_threads(photo, entries))
    has_boxes = any(entry.item.box for entry in entries)
    given = [*sorted({name for entry in entries for name in entry.item.columns}), *BOX_COLUMNS * has_boxes]
    # A browser keeps the decisions under this, so that they never pass to other photos.
    identity = digest([(each["row"], each["tasks"]) for each in photos])
    content = {
        "id": identity,
        "title": _WORDING[selection][0],
        "advice": _WORDING[selection][1],
        "blind": selection == "random",
        "table": f"labels-{selection}-{identity[:6]}.csv",
        "columns": ["image", *(task.name for task in tasks), *given, "selection", "checksum"],
        "tasks": [task.model_dump(include={"name", "classes", "not_applicable"}) for task in tasks],
        "photos": photos,
        "examples": list(in_threads(example, examples.values())),
    }
    return assemble("review", content)


def _short_names(paths: Sequence[Path]) -> dict[Path, str]:
    """With as few folders as tell the files apart, since folders may name people, or give the class away."""
    whole = {path: path.absolute().parts[1:] for path in paths}
    depth = next(n for n in count(1) if len({parts[-n:] for parts in whole.values()}) == len(set(whole.values())))
    return {path: "/".join(parts[-depth:]) for path, parts in whole.items()}


def _close_up(path: Path, box: Box | None, side: int, most_bytes: int) -> tuple[str, Box | None]:
    """The box with a margin, and where it lies in that picture."""
    if box is None or box == WHOLE:
        return embedded(read_photo(path, side), side, most_bytes), None
    cx, cy, w, h = box
    wide, high = min(1, max(w * _MARGIN, 0.02)), min(1, max(h * _MARGIN, 0.02))
    x, y = min(max(cx, wide / 2), 1 - wide / 2), min(max(cy, high / 2), 1 - high / 2)
    picture = cut(read_photo(path, math.ceil(side / max(wide, high))), (x, y, wide, high))
    return embedded(picture, side, most_bytes), (0.5 + (cx - x) / wide, 0.5 + (cy - y) / high, w / wide, h / high)
