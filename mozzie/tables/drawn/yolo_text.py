"""YOLO's text files, of boxes, outlines or poses, as Ultralytics, Roboflow, CVAT and others lay them out."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

from mozzie.config.documents import read_yaml
from mozzie.errors import InputError
from mozzie.tables.drawn.shapes import Drawing, Shape, enclosing, number
from mozzie.tables.notes import Notes

_NAME_LISTS = ("*.names", "classes.txt", "labels.txt", "*.labels")
_NO_LABELS = re.compile(r"classes|labels|readme.*|licen[cs]e|notes|train(val)?|val(id)?|test", re.IGNORECASE)
_LARGEST = 50_000_000  # bytes


class _Legend(NamedTuple):
    names: dict[int, str] = {}
    poses: bool = False


def read_yolo(files: Sequence[Path], folder: Path, notes: Notes) -> Iterator[Drawing]:
    @cache
    def legend(directory: Path) -> _Legend:
        """The nearest one. It may lie just above the folder, which is then one split of an export."""
        if found := _legend_in(directory, notes):
            return found
        return legend(directory.parent) if directory.is_relative_to(folder) and directory.name else _Legend()

    for file in files:
        if file.suffix.lower() == ".txt" and not _NO_LABELS.fullmatch(file.stem) and file.stat().st_size < _LARGEST:
            drawing = Drawing(file, [file.stem], in_pixels=False)
            for count, line in enumerate(_lines(file), 1):
                if line.strip() and not line.startswith("#"):
                    _read_line(drawing, f"line {count}", line.split(), legend(file.parent), notes)
            yield drawing


def _lines(file: Path) -> list[str]:
    content = file.read_bytes()
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup if content else ""
    return (text or "").splitlines()


def _read_line(drawing: Drawing, place: str, words: list[str], legend: _Legend, notes: Notes) -> None:
    try:
        kind, *values = map(number, words)
    except ValueError:
        kind, values = -1, []
    if len(values) == 5:
        drawing.fail(place, "a sixth number is a detector's confidence, and its guesses are no labels.")
    elif kind < 0 or kind % 1 or len(values) < 4 or (len(values) % 2 and not legend.poses):
        drawing.fail(place, "expected a class number, then cx, cy, w and h or the x and y of an outline's points.")
    else:
        cx, cy, w, h = values[:4]
        boxed = len(values) == 4 or legend.poses
        edges = (cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2) if boxed else enclosing(values)
        if legend.names and kind not in legend.names:
            notes.doubt(f"The class {int(kind)} is not among the {len(legend.names)} names, and keeps its number.")
        drawing.shapes.append(Shape(place, legend.names.get(int(kind), str(int(kind))), edges))


def _legend_in(directory: Path, notes: Notes) -> _Legend | None:
    documents = directory.glob("*.y*ml", case_sensitive=False)
    for file in sorted(documents, key=lambda file: (not file.stem.lower().startswith("data"), file)):
        try:
            if b"names" in file.read_bytes() and (names := (document := read_yaml(file)).get("names")):
                pairs = (
                    names.items()
                    if isinstance(names, dict)
                    else enumerate([names] if isinstance(names, str) else names)
                )
                return _Legend({int(kind): str(name) for kind, name in pairs}, "kpt_shape" in document)
        except (InputError, ValueError) as error:
            notes.doubt(f"The class names in {file} cannot be read. {error}")
    for pattern in _NAME_LISTS:
        for file in sorted(directory.glob(pattern, case_sensitive=False)):
            return _Legend({kind: name.strip() for kind, name in enumerate(_lines(file)) if name.strip()})
    return None
