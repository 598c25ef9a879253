"""COCO, and Label Studio's tasks as JSON, JSON-MIN or CSV."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pandas as pd

from mozzie.config.documents import text_of
from mozzie.errors import InputError
from mozzie.media.finding import PHOTO_SUFFIXES
from mozzie.tables.drawn.shapes import Drawing, Shape, enclosing, number, rotated, stated_size
from mozzie.tables.reading import MAX_BYTES

_STUDIO_SIGN = '"original_width"'
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")


def read_json(files: Sequence[Path]) -> Iterator[Drawing]:
    for file in files:
        if file.suffix.lower() != ".json":
            continue
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{file} is over the limit of {MAX_BYTES // 10**6:,} MB.")
        text = text_of(file)
        if '"file_name"' not in text and _STUDIO_SIGN not in text:
            continue
        try:
            match json.loads(text):
                case {"images": list(images), "annotations": list(annotations), "categories": list(categories)}:
                    yield from _coco(file, images, annotations, categories)
                case list(tasks) if _STUDIO_SIGN in text:
                    yield from _studio(file, tasks)
        except (ValueError, RecursionError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{file} is damaged, or is neither COCO nor Label Studio's JSON ({error}).") from error


def _coco(file: Path, images: list[Any], annotations: list[Any], categories: list[Any]) -> Iterator[Drawing]:
    names = {str(category["id"]): str(category["name"]) for category in categories}
    drawings = {}
    for image in images:
        drawing = Drawing(file, _spellings(image["file_name"]))
        if (key := str(image["id"])) in drawings:
            raise InputError(f"{file}: two images have the id {key}, so their boxes cannot be told apart.")
        with drawing.reading(f"image {key}"):
            drawing.size = stated_size(image.get("width"), image.get("height"))
        drawings[key] = drawing
    for count, annotation in enumerate(annotations, 1):
        key = str(annotation.get("image_id"))
        drawing = drawings.setdefault(key, Drawing(file, [f"image id {key}"]))
        with drawing.reading(place := f"annotation {annotation.get('id', count)}"):
            if annotation.get("bbox"):
                left, top, width, height = map(number, annotation["bbox"])
                edges = left, top, left + width, top + height
            else:
                edges = enclosing(chain(*annotation["segmentation"]))
            attributes = {name: str(value) for name, value in annotation.get("attributes", {}).items()}
            if (kind := str(annotation["category_id"])) not in names:
                drawing.fail(place, f"no category has the id {kind}.")
            edges = rotated(edges, number(attributes.get("rotation", 0)))
            drawing.shapes.append(Shape(place, names.get(kind, kind), edges, attributes))
    yield from drawings.values()


def read_studio_table(file: Path, table: pd.DataFrame) -> list[Drawing]:
    """No drawings, unless this is Label Studio's CSV, where one cell holds all of a photo's shapes as JSON."""
    nested = [str(name) for name, cells in table.items() if cells.str.contains(_STUDIO_SIGN, regex=False).any()]
    tasks: list[dict[Any, Any]] = []
    for row, task in table.to_dict("index").items() if nested else ():
        try:
            tasks.append(task | {name: json.loads(task[name] or "[]") for name in nested})
        except ValueError as error:
            raise InputError(f"{file}, row {row}: the cell with the boxes is cut off or damaged.") from error
    return list(_studio(file, tasks))


def _studio(file: Path, tasks: list[Any]) -> Iterator[Drawing]:
    drawings = {}  # Where a photo was annotated again, the last annotation counts.
    for count, task in enumerate(tasks, 1):
        fields = {name: value for name, value in task.get("data", task).items() if isinstance(value, str)}
        paths = (value for value in fields.values() if PurePosixPath(value).suffix.lower() in PHOTO_SUFFIXES)
        path = fields.get("image") or next(paths, "")
        drawing = Drawing(file, _spellings(path), in_pixels=False, attributes=fields)
        with drawing.reading(place := f"task {task.get('id', count)}"):
            if "data" in task:
                done = [each for each in task.get("annotations", ()) if not each.get("was_cancelled")]
                if not done:
                    continue
                regions = _regions(done[-1]["result"], drawing)
            else:
                regions = [
                    each for cell in task.values() if isinstance(cell, list) for each in cell if isinstance(each, dict)
                ]
                if not regions and task.get("annotation_id") in (None, ""):
                    continue
            for region in regions:
                _add_region(drawing, place, region)
        drawings[path] = drawing
    yield from drawings.values()


def _regions(results: list[Any], drawing: Drawing) -> list[dict[str, Any]]:
    """The full JSON's results in the short form. Those with one id are a shape and the choices made for it."""
    regions: dict[object, dict[str, Any]] = {}
    for count, result in enumerate(results):
        value = dict(result.get("value", {}))
        choices = {result["from_name"]: " ".join(value.pop("choices"))} if "choices" in value else {}
        if value:
            region = regions.setdefault(result.get("id", count), {"attributes": {}})
            region |= {**result, **value}
            region["attributes"] |= choices
        else:
            drawing.attributes |= choices
    return [region for region in regions.values() if "original_width" in region]


def _add_region(drawing: Drawing, place: str, region: Mapping[str, Any]) -> None:
    drawing.size = stated_size(region["original_width"], region["original_height"])
    labels = {label for key, value in region.items() if key.endswith("labels") for label in value}
    if len(labels) > 1:
        drawing.fail(place, "a box has several labels.")
    if "points" in region:
        edges = enclosing(number(value) / 100 for value in chain(*region["points"]))
    else:
        # It turns about its corner, and as pixels do.
        across, down = drawing.size or (1, 1)
        x, width = (number(region[key]) / 100 * across for key in ("x", "width"))
        y, height = (number(region[key]) / 100 * down for key in ("y", "height"))
        left, top, right, bottom = rotated((x, y, x + width, y + height), number(region.get("rotation") or 0), (x, y))
        edges = left / across, top / down, right / across, bottom / down
    drawing.shapes.append(Shape(place, min(labels, default=""), edges, region.get("attributes", {})))


def _spellings(path: str) -> list[str]:
    """Label Studio writes a photo's address, and puts a random prefix before the name of one that was uploaded."""
    bare = unquote(path.rpartition("?d=")[2].partition("?")[0]).replace("\\", "/")
    return [path, bare, _UPLOAD_PREFIX.sub("", bare.rpartition("/")[2])]
