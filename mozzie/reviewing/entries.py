"""A photo in a review's queue."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mozzie.preparation.cropping import Box
from mozzie.preparation.inputs import table_boxes
from mozzie.serving.items import Item
from mozzie.tables.samples import Samples


class Entry(NamedTuple):
    item: Item
    guesses: dict[str, tuple[str, float]]  # task -> class and confidence; none where the detector found no one insect
    reason: str
    tasks: Sequence[str]  # what the page asks for
    box: Box | None = None  # where to look, which may be the detector's opinion
    nearest: Sequence[tuple[Item, str]] = ()  # labelled examples


def items_in(samples: Samples) -> list[Item]:
    """Each with the columns that its label must take along: the ids that keep a later split honest, and the source."""
    rows = samples.rows.assign(source="simulated" * ("simulated" in samples.marks))
    ids = rows.filter(["specimen", "site", "source"]).to_dict("records")
    return [
        Item(file, Path(path), box, columns={str(name): cell for name, cell in cells.items() if cell})
        for file, path, box, cells in zip(rows["file"], rows["path"], table_boxes(rows), ids, strict=True)
    ]


def path_of(item: Item) -> Path:
    assert isinstance(item.media, Path)
    return item.media
