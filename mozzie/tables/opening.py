"""Opens DATA, a label table, a folder of class folders or an annotation tool's export, as a table of files."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, Literal

import pandas as pd

from mozzie.config.data import DataSettings
from mozzie.config.documents import validate
from mozzie.config.experiment import nest
from mozzie.errors import InputError, utf8_names
from mozzie.media.finding import PHOTO_SUFFIXES, SUFFIXES, TABLE_SUFFIXES, VIDEO_SUFFIXES, find_media
from mozzie.outputs import written_in
from mozzie.tables.boxes import box_form
from mozzie.tables.columns import Columns, Listing, expected_headers
from mozzie.tables.drawn.export import Export, list_export, match_photos
from mozzie.tables.drawn.json_formats import read_json, read_studio_table
from mozzie.tables.drawn.matching import PhotoIndex
from mozzie.tables.drawn.xml_formats import read_xml
from mozzie.tables.drawn.yolo_text import YAML_SUFFIXES, read_yolo
from mozzie.tables.file_rows import locate_files
from mozzie.tables.folders import class_paths, list_classes, note_given_split, split_of
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.reading import read_table

_EXPORT_SUFFIXES = (".json", ".xml")
_RUNS = re.compile(r"(^|/)runs/(detect|segment|pose|obb|train|val)/")  # Ultralytics' plots and predictions.


def media_of(data: Path, overrides: Mapping[str, Any] | None = None) -> Literal["photos", "videos"]:
    """Whether most of the files in DATA are photos or videos. Of the `overrides`, those that find a table count."""
    data = _standing_for(data)
    if data.is_dir():
        return _most_of([path.name for path in find_media(data, None)]) or "photos"
    if data.suffix.lower() in _EXPORT_SUFFIXES:
        return "photos"
    finding = {key: value for key, value in nest(overrides or {}).items() if key in ("sheet", "encoding", "columns")}
    table = _read(data, validate(DataSettings, finding, "--set"))
    by_header: Literal["photos", "videos"] = "videos" if "video" in table.columns.str.lower() else "photos"
    return _most_of(table.head(100).to_numpy().ravel().tolist()) or by_header


@utf8_names()
def open_data(data: Path | Sequence[Path], settings: DataSettings, notes: Notes, *, labelled: bool) -> list[Listing]:
    """A listing for each of DATA. Only if `labelled` must the files exist."""
    given = dict.fromkeys(map(_standing_for, [data] if isinstance(data, Path) else data))
    tables = {
        each: Columns(each, _read(each, settings), settings, notes)
        for each in given
        if not each.is_dir() and each.suffix.lower() not in _EXPORT_SUFFIXES
    }
    for header in (header for headers in settings.columns.values() for header in headers):
        if tables and not any(columns.called(header) for columns in tables.values()):
            next(iter(tables.values())).require(header)
    return [
        _open_table(tables[each], settings, notes, labelled)
        if each in tables
        else (_open_folder if each.is_dir() else _open_export)(each, settings, notes, labelled)
        for each in given
    ]


def _standing_for(data: Path) -> Path:
    """A folder that holds a table named `labels` stands for that table, and YOLO's `data.yaml` for its folder."""
    if not data.exists():
        raise InputError(f"{data} does not exist.")
    if data.is_file() and data.suffix.lower() in YAML_SUFFIXES:
        return data.parent
    tables = [path for path in sorted(data.glob("labels.*")) if path.suffix.lower() in TABLE_SUFFIXES - {".txt"}]
    if len(tables) > 1:
        raise InputError(f"{data} holds {some([table.name for table in tables])}. Name the one to read.")
    return tables[0] if tables else data


def _most_of(names: list[str]) -> Literal["photos", "videos"] | None:
    suffixes = [PurePath(name).suffix.lower() for name in names]
    photos, videos = (sum(suffix in known for suffix in suffixes) for known in (PHOTO_SUFFIXES, VIDEO_SUFFIXES))
    return "videos" if videos > photos else "photos" if photos else None


def _read(table: Path, settings: DataSettings) -> pd.DataFrame:
    if table.suffix.lower() in PHOTO_SUFFIXES | VIDEO_SUFFIXES:
        raise InputError(f"{table} is a single file. Give a label table, or a folder with one subfolder per class.")
    return read_table(table, expected=expected_headers(settings), sheet=settings.sheet, encoding=settings.encoding)


def _open_table(columns: Columns, settings: DataSettings, notes: Notes, labelled: bool) -> Listing:
    data = columns.path
    for sentence in columns.table.attrs.pop("notes", ()):
        notes.say(sentence)
    if settings.media == "photos" and (drawings := read_studio_table(data.resolve(), columns.table)):
        export = match_photos("Label Studio", drawings, _photos_around(data), Notes())
        return list_export(data, export, settings, notes, labelled)
    if not columns.has(settings.file_column):
        other = "video" if settings.media == "photos" else "image"
        if columns.has(other):
            raise InputError(f"{data} lists {other}s, but this experiment or model is for {settings.media}.")
        raise columns.lacking(settings.file_column)
    paths = locate_files(columns, settings, notes, must_exist=labelled)
    if _most_of(paths.head(100).tolist()) not in (settings.media, None):
        raise InputError(f"{data} lists no {settings.media}, which this experiment or model is for.")
    return Listing(columns, paths)


def _open_export(file: Path, settings: DataSettings, notes: Notes, labelled: bool) -> Listing:
    if settings.media != "photos":
        raise InputError(f"{file} is no table. Annotation tools' exports are read for photos only.")
    export = max(
        _exports([file.resolve()], _photos_around(file)), key=lambda each: len(each.drawings) + len(each.orphans)
    )
    if not export.drawings and not export.orphans:
        raise InputError(f"{file} is not an export in the format of COCO, Label Studio, Pascal VOC or CVAT.")
    return list_export(file, export, settings, notes, labelled)


def _photos_around(file: Path) -> PhotoIndex:
    """Those under the file's folder, or where that has none, as `annotations/` has not, under the one above."""
    for root in file.resolve().parents[:2]:
        if photos := [path.relative_to(root) for path in find_media(root, PHOTO_SUFFIXES, skip_locked=True)]:
            break
    return PhotoIndex(root, photos)


def _exports(files: Sequence[Path], index: PhotoIndex) -> list[Export]:
    """The files as each format reads them. Formats that name their classes come first."""
    notes = Notes()
    return [
        match_photos("COCO or Label Studio", read_json(files), index, Notes()),
        match_photos("Pascal VOC or CVAT", read_xml(files), index, Notes()),
        match_photos("YOLO", read_yolo(files, index.root, notes), index, notes),
    ]


def _open_folder(folder: Path, settings: DataSettings, notes: Notes, labelled: bool) -> Listing:
    root, suffixes = folder.resolve(), SUFFIXES[settings.media]
    everything = [path for path in find_media(root, None) if not _RUNS.search(path.relative_to(root).as_posix())]
    files = [path.relative_to(root) for path in everything if path.suffix.lower() in suffixes]
    others = [path for path in everything if path.suffix.lower() not in suffixes]
    if not files:
        raise InputError(f"{folder} holds no {settings.media}.")
    if (
        settings.media == "photos"
        and others
        and (found := _annotated(folder, files, others, settings, notes, labelled))
    ):
        return found
    if kinds := Counter(path.suffix.lower() or "no suffix" for path in others):
        notes.say(f"Left out {counted(kinds.total(), 'file')} of other kinds than {settings.media}: {some(kinds)}.")
    return list_classes(folder, files, settings, notes, labelled)


def _annotated(
    folder: Path, photos: Sequence[PurePath], others: list[Path], settings: DataSettings, notes: Notes, labelled: bool
) -> Listing | None:
    """The folder as an export, in the format that has boxes on most photos."""
    index = PhotoIndex(folder.resolve(), photos)
    exports, tables = _exports(others, index), []
    for file in others:
        if file.suffix.lower() == ".csv" and file.name not in written_in(file.parent):
            try:
                columns = Columns(file, _read(file, settings), settings, Notes())
                if columns.has("image") and box_form(columns) and not columns.guessed:
                    tables.append(columns)
            except InputError as error:
                notes.say(f"Left out a table: {error}")
                continue
            exports.append(match_photos("Label Studio", read_studio_table(file, columns.table), index, Notes()))
    export = max(exports, key=lambda each: (each.boxed, len(each.drawings)))
    in_tables = sum(each.text("image").nunique() for each in tables)
    # A few stray annotations do not make an export of a folder of classes.
    least = len(photos) / 2 if len({path[0] for path in class_paths(photos)[0] if path}) > 1 else 1
    if in_tables >= max(least, export.boxed + 1):
        return _open_table(_stacked(folder, tables, index, settings, notes), settings, notes, labelled)
    apart = any(each.source.parent != index.root / photo.parent for photo, each in export.drawings.items())
    if export.boxed >= least or (export.boxed and apart) or (least == 1 and export.drawings):
        return list_export(folder, export, settings, notes, labelled)
    return None


def _stacked(folder: Path, tables: list[Columns], index: PhotoIndex, settings: DataSettings, notes: Notes) -> Columns:
    """The tables of an export's splits as one, with each file's path from the top folder."""
    notes.say(f"Boxes are read from {some([each.path.relative_to(index.root) for each in tables])}.")
    parts, places = [], []
    for each in tables:
        if list(each.table.columns) != list(tables[0].table.columns):
            raise InputError(f"{each.path} and {tables[0].path} have different columns. Name the one to read.")
        names, file = each.text("image"), each.path
        found = {name: index.find(file, [name])[0] for name in names.unique().tolist()}
        above = file.parent.relative_to(index.root)
        paths = {name: (photos[0] if len(photos) == 1 else above / name).as_posix() for name, photos in found.items()}
        parts.append(each.table.assign(**{each.headers("image")[0]: names.map(paths).mask(names == "", "")}))
        places += [f"{file}, row {row}" for row in names.index]
    note_given_split(
        {name for each in tables for name in (each.path.parent.name, each.path.stem) if split_of(name)}, notes
    )
    table = pd.concat(parts).set_axis(pd.RangeIndex(1, len(places) + 1))
    return Columns(folder, table, settings, notes, dict(enumerate(places, 1)))
