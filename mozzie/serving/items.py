"""What a model is asked about: files, folders, tables and arrays, as one stream."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.media.finding import SUFFIXES, TABLE_SUFFIXES, find_media
from mozzie.preparation.cropping import Box
from mozzie.serving.card import Card

type Given = str | PathLike[str] | NDArray[np.uint8]


class Item(NamedTuple):
    name: str
    media: Path | NDArray[np.uint8]
    box: Box | None = None
    specimen: str | None = None  # None where the input cannot name one
    columns: Mapping[str, str] = {}


def gather_items(
    inputs: Given | Iterable[Given], card: Card, *, use_boxes: bool = True, reading: DataSettings | None = None
) -> Iterator[Item]:
    single = isinstance(inputs, str | PathLike) or (isinstance(inputs, np.ndarray) and inputs.ndim < 4)
    for number, given in enumerate([inputs] if single else inputs):  # type: ignore[arg-type]
        if not isinstance(given, str | PathLike):
            yield Item(f"array {number}", _checked_array(given, card))
        elif (path := Path(given)).is_dir():
            found = 0
            for file in find_media(path, SUFFIXES[card.media]):
                found += 1
                yield Item(str(file), file)
            if not found:
                raise InputError(f"There are no {card.media} in {path}.")
        elif path.suffix.lower() in TABLE_SUFFIXES:
            yield from _table_items(path, reading or DataSettings(media=card.media), use_boxes)
        else:
            yield Item(str(given), path)


def _checked_array(array: Any, card: Card) -> NDArray[np.uint8]:
    if card.media != "photos":
        raise InputError("A video model takes files, not arrays.")
    if not isinstance(array, np.ndarray) or array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
        raise InputError("A photo must be a path, or an RGB array of dtype uint8 and shape [height, width, 3].")
    return np.ascontiguousarray(array)


def _table_items(path: Path, reading: DataSettings, use_boxes: bool) -> Iterator[Item]:
    from mozzie.preparation.inputs import table_boxes
    from mozzie.tables.samples import read_samples

    samples = read_samples(path, reading, labelled=False)
    rows = samples.rows
    boxes = table_boxes(rows) if use_boxes and "cx" in rows else [None] * len(rows)
    has_ids = "no specimen ids" not in samples.marks
    for (file, location, unit, *cells), box in zip(
        rows[["file", "path", "unit", *reading.slice_by]].itertuples(index=False), boxes, strict=True
    ):
        yield Item(
            file, Path(location), box, unit if has_ids else None, dict(zip(reading.slice_by, cells, strict=True))
        )
