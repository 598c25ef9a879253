"""What a model is asked about: files, folders, tables and pictures in memory, as one stream."""

import io
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.media.finding import SUFFIXES, TABLE_SUFFIXES, VIDEO_SUFFIXES, find_media
from mozzie.outputs import written_in
from mozzie.preparation.cropping import Box
from mozzie.serving.card import Card
from mozzie.serving.periods import periods_of, split_period

type Given = str | PathLike[str] | bytes | tuple[str, bytes] | Image.Image | NDArray[np.uint8]


class Item(NamedTuple):
    name: str
    media: Path | bytes | NDArray[np.uint8]
    box: Box | None = None
    specimen: str | None = None  # None where the input cannot name one
    columns: Mapping[str, str] = {}

    @property
    def source(self) -> str:
        return str(self.media) if isinstance(self.media, Path) else self.name


def reading_for(cards: Sequence[Card], overrides: Mapping[str, Any]) -> DataSettings:
    """Labels are read into the first model's own classes, by the spellings that any of them was trained with."""
    from mozzie.config.documents import validate
    from mozzie.config.experiment import merge, nest

    own = {"tasks": {task.name: {"classes": dict.fromkeys(task.classes, ())} for task in cards[0].tasks}}
    stored = [{key: card.settings[key] for key in card.settings.keys() & {"tasks", "missing"}} for card in cards]
    return validate(DataSettings, merge({"media": cards[0].media}, own, *reversed(stored), nest(overrides)), "--set")


def column_name(counted_by: str) -> str:
    """`week` for `date:week`."""
    column, period = split_period(counted_by)
    return period or column


def gather_items(
    inputs: Given | Iterable[Given],
    card: Card,
    *,
    use_boxes: bool = True,
    reading: DataSettings | None = None,
    notes: list[str] | None = None,
) -> Iterator[Item]:
    """`notes` gains what the reader of tables has to say."""
    for number, given in enumerate(listed(inputs)):
        match given:
            case str() | PathLike() if (path := Path(given)).is_dir():
                yield from _folder_items(path, card)
            case str() | PathLike() if path.suffix.lower() in TABLE_SUFFIXES:
                yield from _table_items(path, reading or reading_for([card], {}), use_boxes, notes)
            case str() | PathLike():
                yield Item(str(given), path)
            case bytes():
                yield Item(f"bytes {number}", given)
            case (str(name), bytes(content)):
                yield Item(name, content)
            case _ if card.media != "photos":
                raise InputError("A video model takes files, or their bytes.")
            case Image.Image():
                yield Item(f"image {number}", _encoded(given))
            case _:
                yield Item(f"array {number}", _checked_array(given))


@contextmanager
def readable(item: Item) -> Iterator[Path | NDArray[np.uint8]]:
    """Bytes become a file for as long as they are read, so that they get the very answer that the file would."""
    if not isinstance(item.media, bytes):
        yield item.media
        return
    suffix = Path(item.name).suffix.lower()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "given" + suffix * (suffix in VIDEO_SUFFIXES))
        path.write_bytes(item.media)
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), item.name)) from error


def listed(inputs: Any) -> Iterable[Any]:
    match inputs:
        case str() | PathLike() | bytes() | Image.Image() | tuple((str(), bytes())):
            return [inputs]
        case np.ndarray() if inputs.ndim < 4 and inputs.dtype.kind not in "OU":
            return [inputs]
    return inputs if isinstance(inputs, Iterable) else [inputs]


def _encoded(image: Image.Image) -> bytes:
    """The reader of files already knows what to do with 16 bits, palettes and transparency."""
    file = io.BytesIO()
    try:
        upright = ImageOps.exif_transpose(image)
        (upright.convert("RGBA") if upright.has_transparency_data else upright).save(file, "TIFF", compression="raw")
    except OSError, ValueError:
        return b""  # Pillow decodes late. A damaged picture is unreadable, and spoils only its own row.
    return file.getvalue()


def _checked_array(array: Any) -> NDArray[np.uint8]:
    if not isinstance(array, np.ndarray) or array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
        raise InputError(
            "A photo must be a path, bytes, a PIL image, or an RGB array of dtype uint8 and shape [height, width, 3]."
        )
    return np.ascontiguousarray(array)


def _folder_items(folder: Path, card: Card) -> Iterator[Item]:
    """Pictures that mozzie drew, such as those of `--annotate`, are no new catch."""
    parent, ours, found = None, set[str](), False
    for file in find_media(folder, SUFFIXES[card.media]):
        if file.parent != parent:
            parent, ours = file.parent, written_in(file.parent)
        if file.name not in ours:
            found = True
            yield Item(str(file), file)
    if not found:
        raise InputError(f"There are no {card.media} in {folder}.")


def _table_items(path: Path, reading: DataSettings, use_boxes: bool, notes: list[str] | None) -> Iterator[Item]:
    from mozzie.preparation.inputs import table_boxes
    from mozzie.tables.grouping import NO_IDS
    from mozzie.tables.samples import read_samples

    wanted = {column_name(name): split_period(name) for name in reading.slice_by}
    sliced = tuple(dict.fromkeys(column for column, _ in wanted.values()))
    # Labels play no part here, and neither should the reader's notes on them.
    columns = reading.columns | {name: () for name in (*reading.task_names, "class") if name not in sliced}
    samples = read_samples(path, reading.model_copy(update={"slice_by": sliced, "columns": columns}), labelled=False)
    if notes is not None:
        notes += samples.notes
    rows = samples.rows
    cells = [
        rows[column].map(periods_of(rows[column].tolist(), column, period)) if period else rows[column]
        for column, period in wanted.values()
    ]
    boxes = table_boxes(rows) if use_boxes and "cx" in rows else [None] * len(rows)
    has_ids = NO_IDS not in samples.marks
    for file, location, unit, box, *own in zip(rows["file"], rows["path"], rows["unit"], boxes, *cells, strict=True):
        yield Item(file, Path(location), box, unit if has_ids else None, dict(zip(wanted, own, strict=True)))
