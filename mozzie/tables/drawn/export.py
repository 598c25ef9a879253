"""From an annotation tool's export to a table with a row per box."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.media.photos import photo_header
from mozzie.tables.boxes import STORED_HINT, lies_outside, other_way_up, stated_turned
from mozzie.tables.columns import Columns, Listing
from mozzie.tables.drawn.matching import PhotoIndex
from mozzie.tables.drawn.shapes import Drawing, Shape
from mozzie.tables.folders import class_paths, note_given_split, split_of
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.spelling import header_key

_EDGES = ["left", "top", "right", "bottom"]
_MOST_LEFT_OUT = 0.05  # The share of photos that may be left out for faults in their annotations.


@dataclass
class Export:
    """The drawings of one format, each with its photo."""

    format: str
    index: PhotoIndex
    notes: Notes
    drawings: dict[PurePath, Drawing] = field(default_factory=dict)
    orphans: list[Drawing] = field(default_factory=list)

    @property
    def boxed(self) -> int:
        return sum(bool(drawing.shapes) for drawing in self.drawings.values())


def match_photos(format: str, drawings: Iterable[Drawing], index: PhotoIndex, notes: Notes) -> Export:
    export, fits = Export(format, index, notes), dict[PurePath, int]()
    for drawing in drawings:
        photos, fit = index.find(drawing.source, drawing.names)
        if len(photos) > 1:
            drawing.fail("", f"'{drawing.names[0]}' could be {some(photos)}.")
        if not photos:
            export.orphans.append(drawing)
        for photo in photos:
            rival = export.drawings.get(photo)
            if rival is None or fit > fits[photo]:
                export.drawings[photo], fits[photo] = drawing, fit
            elif fit == fits[photo] and _content(rival) != _content(drawing):
                rival.fail("", f"{drawing.source} gives '{photo}' other boxes. Keep one of the two.")
    return export


def _content(drawing: Drawing) -> set[object]:
    return {(shape.label, shape.edges) for shape in drawing.shapes}


def list_export(data: Path, export: Export, settings: DataSettings, notes: Notes, labelled: bool) -> Listing:
    """A photo with a faulty annotation is left out whole, since a missing box would teach that nothing is there."""
    index, drawings, task = export.index, export.drawings, settings.task_names[0]
    notes.sentences |= export.notes.sentences
    shapes = {photo: _checked(index.root / photo, drawings[photo], settings, notes) for photo in sorted(drawings)}
    faults = [drawing.fault for drawing in drawings.values() if drawing.fault]
    if len(faults) > _MOST_LEFT_OUT * len(drawings):
        more = f" The annotations of {counted(len(faults) - 1, 'more photo')} have faults too." * (len(faults) > 1)
        raise InputError(faults[0] + more)
    for fault in dict.fromkeys(faults):
        notes.doubt(f"{fault} That photo is left out.")
    shapes = {photo: found for photo, found in shapes.items() if not drawings[photo].fault}
    orphans = [f"'{each.names[0]}' ({each.source.name})" for each in export.orphans if each.shapes]
    if not any(shapes.values()):
        lost = f" These photos are not under {index.root}: {some(orphans)}." if orphans else ""
        raise InputError(f"{data} has no boxes on any photo.{lost}")
    if orphans:
        notes.doubt(f"Left out the boxes of {counted(len(orphans), 'photo')} not found: {some(orphans)}.")
    if export.format == "YOLO":  # Where most have a label file, a photo without one shows nothing.
        done, photos = (Counter(photo.parent for photo in each) for each in (drawings, index.photos))
        folders = {folder for folder, count in done.items() if count >= photos[folder] / 2}
        shapes |= {photo: [] for photo in index.photos if photo.parent in folders and photo not in drawings}
    if others := [photo for photo in index.photos if photo not in shapes and photo not in drawings]:
        notes.say(f"Left out {counted(len(others), 'photo')} with no annotation: {some(others)}.")
    boxes = sum(map(len, shapes.values()))
    notes.say(f"Read as {export.format}: {boxes:,} boxes on {counted(len(shapes), 'photo')}.")
    note_given_split({name for photo in shapes for name in photo.parts[:-1] if split_of(name)}, notes)

    classes = _folder_classes(shapes, notes)
    rows, paths, empty = [], [], []
    for photo, found in sorted(shapes.items()):
        shared = drawings[photo].attributes if photo in drawings else {}
        if not found and not classes.get(photo):
            empty.append(photo)
            if labelled:
                continue
        for shape in [*found] if found else (None,):
            row = _attributes({**shared, **(shape.attributes if shape else {})}, settings)
            row.setdefault(task, classes.get(photo) or (shape.label.strip() if shape else ""))
            rows.append(row | dict(zip(_EDGES, map(repr, shape.edges), strict=True) if shape else ()))
            rows[-1]["image"] = photo.as_posix()
            paths.append(str(index.root / photo))
    if empty:
        fate = "left out" if labelled else "taken to show no animal"
        notes.say(f"No box in {counted(len(empty), 'photo')}, {fate}: {some(empty)}.")
    table = pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1), dtype="str").fillna("")
    columns = Columns(data, table, settings, notes, {row: str(data) for row in table.index})
    return Listing(columns, pd.Series(paths, index=table.index, dtype="str"), all_boxed=True)


def _attributes(given: dict[str, str], settings: DataSettings) -> dict[str, str]:
    """Those that name a column in use, such as sex or specimen."""
    used = {header_key(name): name for name in (*settings.task_names, "specimen", "site", *settings.slice_by)}
    used |= {header_key(name): name for name in settings.group_by} | {"specimenid": "specimen"}
    used |= {header_key(header): header for headers in settings.columns.values() for header in headers}
    return {used[key]: value.strip() for name, value in given.items() if (key := header_key(name)) in used}


def _checked(photo: Path, drawing: Drawing, settings: DataSettings, notes: Notes) -> list[Shape]:
    """The shapes in fractions of the picture that they were drawn on, each box once. A fault goes to the drawing."""
    stored, sides, orientation = settings.boxes_on == "stored", drawing.size or (1, 1), 1
    if drawing.shapes and (drawing.in_pixels or drawing.size):
        try:
            upright, orientation = photo_header(photo)
        except InputError as error:
            drawing.fail("", str(error))
            return []
        own = upright[::-1] if stored and orientation >= 5 else upright
        sides = drawing.size or own
        if stated_turned(np.array(sides), np.array(own)):
            if orientation >= 5:
                raise InputError(f"{drawing.source}, {photo.name}: {other_way_up(stored)}")
            if np.allclose(np.divide(sides, own[::-1]), sides[0] / own[1], rtol=0.01):
                drawing.fail("", f"{photo.name} has been turned since its boxes were drawn.")
    edges = np.array([shape.edges for shape in drawing.shapes]).reshape(-1, 4)
    # Some tools write fractions where the format has pixels.
    if drawing.in_pixels and edges.max(initial=0) > 1.5:
        edges /= np.tile(sides, 2)
    boxes: dict[object, Shape] = {}
    outside = lies_outside(edges[:, :2], edges[:, 2:]).any(axis=1)
    for shape, (left, top, right, bottom), is_outside in zip(drawing.shapes, edges.tolist(), outside, strict=True):
        where = f"{drawing.source}, {shape.place}"
        if right < left or bottom < top:
            drawing.fail(shape.place, "the box has a negative width or height.")
        elif right == left or bottom == top:
            notes.doubt(f"{where}: the box has no width or no height, and is left out.")
        elif is_outside:
            hint = STORED_HINT * (orientation > 1 and not stored) or " Its numbers must be fractions." * (
                not drawing.size and not drawing.in_pixels
            )
            drawing.fail(shape.place, f"the box lies outside the photo.{hint}")
        else:
            first = boxes.setdefault(shape.edges, shape._replace(edges=(left, top, right, bottom)))
            if first.label != shape.label:
                notes.doubt(f"{where}: the box is there twice with different classes, and is read with none.")
                boxes[shape.edges] = first._replace(label="")
    return list(boxes.values())


def _folder_classes(shapes: dict[PurePath, list[Shape]], notes: Notes) -> dict[PurePath, str]:
    """Each photo's class folder, where these say more than the boxes: one class for all, or a number for each."""
    photos: Sequence[PurePath] = list(shapes)
    folders = {photo: path[0] for photo, path in zip(photos, class_paths(photos)[0], strict=True) if path}
    kinds: dict[str | None, set[str]] = defaultdict(set)
    for photo, found in shapes.items():
        kinds[folders.get(photo)] |= {shape.label for shape in found}
    labels = set().union(*kinds.values())
    numbered = all(label.isdigit() for label in labels) and all(len(each) <= 1 for each in kinds.values())
    if len(kinds) < 2 or None in kinds or not (len(labels) == 1 or (numbered and len(labels) == len(kinds))):
        return {}
    notes.say("The boxes do not name their classes, so these are taken from the folders.")
    return folders
