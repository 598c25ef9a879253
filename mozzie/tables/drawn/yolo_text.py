"""YOLO's text files, of boxes, outlines or poses, as Ultralytics, Roboflow, CVAT and others lay them out."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mozzie.config.documents import read_yaml, text_of
from mozzie.errors import InputError
from mozzie.tables.drawn.shapes import Drawing, Shape, enclosing, number
from mozzie.tables.folders import split_of
from mozzie.tables.notes import Notes

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_LIST = re.compile(r".*\.(names|labels)|(classes|labels)\.txt", re.IGNORECASE)
_LARGEST = 50_000_000  # bytes


class _Legend(NamedTuple):
    names: dict[int, str] = {}
    poses: bool = False


def read_yolo(files: Sequence[Path], folder: Path, notes: Notes) -> Iterator[Drawing]:
    if split_of(folder.name):  # One split of an export, whose names lie above it.
        files = [*files, *(path for path in sorted(folder.parent.iterdir()) if _is_legend(path))]
    legends = {file: legend for file in filter(_is_legend, files) if (legend := _read_legend(file, notes))}

    @cache
    def legend_for(directory: Path) -> _Legend:
        """That in the nearest folder above, a `data.yaml` before all others; or else one on which all agree."""
        if above := [file for file in legends if directory.is_relative_to(file.parent)]:
            return legends[max(above, key=lambda file: (_is_yaml(file), len(file.parts), "data" in file.stem))]
        first = next(iter(legends.values()), _Legend())
        return first if all(each == first for each in legends.values()) else _Legend()

    for file in files:
        if file.suffix.lower() == ".txt" and not _is_legend(file) and file.stat().st_size < _LARGEST:
            drawing = Drawing(file, [file.stem], in_pixels=False)
            for count, line in enumerate(text_of(file).splitlines(), 1):
                if line.strip() and not line.startswith("#"):
                    _read_line(drawing, f"line {count}", line.split(), legend_for(file.parent), notes)
            yield drawing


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


def _is_yaml(file: Path) -> bool:
    return file.suffix.lower() in YAML_SUFFIXES


def _is_legend(file: Path) -> bool:
    return (_is_yaml(file) or bool(_NAME_LIST.fullmatch(file.name))) and file.is_file()


def _read_legend(file: Path, notes: Notes) -> _Legend | None:
    if not _is_yaml(file):
        return _Legend({kind: name.strip() for kind, name in enumerate(text_of(file).splitlines()) if name.strip()})
    try:
        document = read_yaml(file) if b"names" in file.read_bytes() else {}
        if isinstance(names := document.get("names"), dict | list):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return _Legend({int(kind): str(name) for kind, name in pairs}, "kpt_shape" in document)
    except (InputError, ValueError) as error:
        notes.doubt(f"The class names in {file.name} cannot be read, so classes keep their numbers. {error}")
    return None
