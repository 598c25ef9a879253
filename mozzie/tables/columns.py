"""Finds our columns among a table's headers."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mozzie.config.data import DataSettings, Task
from mozzie.errors import InputError, did_you_mean
from mozzie.tables.labels import read_labels
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.spelling import header_key, plain

SUBFOLDER = "subfolder"  # A column made for a folder of class folders: the folder within the class.
_FILE = "file, file name, file path, path, relative path"
SYNONYMS = {
    name: tuple(others.split(", "))
    for name, others in {
        "image": f"{_FILE}, images, img, photo, photos, picture, image file, image name, image path, image file name, "
        "img path, img name, img fname, photo file, photo name, photo path",
        "video": f"{_FILE}, videos, clip, movie, recording, video file, video name, video path, video file name",
        "specimen": "specimen id, specimen no, specimen number, specimen code, mosquito id, individual, individual id",
        # Not `location` or `locality`, which can be a household's address.
        "site": "site name, site id, site code, site no, sites, study site, collection site, sampling site, "
        "sentinel site, field site, trap site, capture site",
        "species": "species name, taxon, scientific name",
        "sex": "gender",
        "abdomen": "abdomen status, abdominal status, feeding status, blood fed status, blood meal status",
        "label": "labels, class, class label, class name, category, infection, infection status, status, treatment",
        "class": "label, labels, label name, class label, class name, category",
        "cohort": "cohort id, cage, cage id, batch, batch id, recording day",
        "cx": "x center, x centre, center x, centre x, xc",
        "cy": "y center, y centre, center y, centre y, yc",
        "w": "width, box w, box width, bbox w, bbox width",
        "h": "height, box h, box height, bbox h, bbox height",
        "left": "xmin, x1, xtl, bbx xtl, bbox left, bbox top left x",
        "top": "ymin, y1, ytl, bbx ytl, bbox top, bbox top left y",
        "right": "xmax, x2, xbr, bbx xbr, bbox right",
        "bottom": "ymax, y2, ybr, bbx ybr, bbox bottom",
        "image_width": "img w, img width, image w",
        "image_height": "img h, img height, image h",
    }.items()
}
# In the VectorCam app's exports the plainly named columns hold the phone's predictions, and are no labels.
_VECTORCAM_LABELS = {
    "species": ("MorphSpecies", "VisualSpecies"),
    "sex": ("MorphSex", "VisualSex"),
    "abdomen": ("MorphAbdomenStatus", "VisualAbdomenStatus"),
}
_VECTORCAM_SPECIMEN = ("SessionID", "SpecimenID")
_VECTORCAM_FILES = ("ImageS3Key", "ThumbnailImageS3Key")
_VECTORCAM_SIGNS = (*chain(*_VECTORCAM_LABELS.values()), *_VECTORCAM_FILES, "BboxTopLeftX")
_STATUSES = ("ok", "partial", "retake", "unfamiliar", "no_mosquito", "several", "doubtful", "unreadable")


def expected_headers(settings: DataSettings) -> set[str]:
    """The names by which to tell the header from a title above it."""
    lists = (*SYNONYMS.values(), *settings.columns.values(), _VECTORCAM_SPECIMEN, _VECTORCAM_SIGNS)
    return {*SYNONYMS, *settings.task_names, *(header for headers in lists for header in headers)}


def joined(parts: list[pd.Series[str]], separator: str = "/") -> pd.Series[str]:
    return reduce(lambda left, right: left + separator + right, parts)


class Listing(NamedTuple):
    """DATA of any kind, as a table with a file in each row."""

    columns: Columns
    paths: pd.Series[str]  # absolute
    all_boxed: bool = False  # Whether a photo with no box is known to show no animal.


class Columns:
    """A table's cells, by our names or by its own."""

    def __init__(
        self, path: Path, table: pd.DataFrame, settings: DataSettings, notes: Notes, places: Mapping[int, str] = {}
    ) -> None:
        """`places` says where each row is written, for a table that was put together from other files.

        An entry of `settings.columns` is passed over if the table has none of its headers, as another table may.
        """
        self.path, self.table, self.notes, self._places = path, table, notes, places
        self.missing = {plain(word) for word in settings.missing}
        self._headers = [str(header) for header in table.columns]
        self._keys = [header_key(header) for header in self._headers]
        known = {*SYNONYMS, *settings.task_names, *settings.group_by, *settings.slice_by}
        if unknown := [name for name in settings.columns if name not in known]:
            raise InputError(
                f"`columns` maps '{unknown[0]}', which mozzie does not use.{did_you_mean(unknown[0], known)}"
            )
        self._found = {
            name: tuple(map(self.require, headers))
            for name, headers in settings.columns.items()
            if not headers or any(map(self.called, headers))
        }
        self.guessed = self._hide_guesses()
        if self._matching(_VECTORCAM_SIGNS) or len(self._matching(_VECTORCAM_SPECIMEN)) == 2:
            self._take_for_vectorcam(settings)
        if self._matching(["label_name"]):  # Of makesense, whose x and y are known to be the corner.
            for name, header in ("left", "bbox_x"), ("top", "bbox_y"):
                if not self.has(name):
                    self._fill(name, self._existing([header]))

    def has(self, name: str) -> bool:
        return bool(self._positions(name))

    def headers(self, name: str) -> list[str]:
        return [self._headers[position] for position in self._positions(name)]

    def text(self, name: str) -> pd.Series[str]:
        """The cells of the column, or of several joined by a space."""
        parts = self.parts(name)
        if len(parts) == 1:
            return parts[0]
        return joined([part.mask(self.is_blank(part), "") for part in parts], " ").str.strip()

    def parts(self, name: str) -> list[pd.Series[str]]:
        """The one or more columns behind a name that the user gave, which must exist."""
        return [self.table.iloc[:, position] for position in self._positions(name) or (self.require(name),)]

    def is_blank(self, cells: pd.Series[str]) -> pd.Series[bool]:
        """Empty cells, a lone dash or question mark, and words such as N/A."""
        keys = {word: plain(word) for word in cells.unique().tolist()}
        return cells.isin([word for word, key in keys.items() if key in self.missing or not key.strip("-?./")])

    def adopt(self, name: str, like: str) -> None:
        """Let `name` use the column that `like` would."""
        self._found[name] = self._positions(like)

    def fault(self, rows: Collection[int], cause: str) -> InputError:
        """The error for the first of the `rows`."""
        first, *others = rows
        more = f" The same goes for {counted(len(others), 'more row')} ({some(others)})." if others else ""
        return InputError(f"{self._places.get(first, f'{self.path}, row {first}')}: {cause}{more}")

    def refusal_of_guesses(self, what: str, names: Iterable[str]) -> InputError:
        mapping = " ".join(f"--set columns.{name}={name}" for name in names)
        return InputError(
            f"{self.path} is the output of `mozzie predict`, so its {what} are a model's guesses. Have a person "
            f"label the photos, as with `mozzie review`. If a person has checked every row, pass {mapping}."
        )

    def lacking(self, name: str) -> InputError:
        return InputError(
            f"{self.path} has no column '{name}'.{did_you_mean(name, self._headers)} Its headers are: "
            f"{some(self._headers, 20)}. Rename one, or map it with --set columns.{name}=HEADER."
        )

    def _positions(self, name: str) -> tuple[int, ...]:
        if name not in self._found:
            mapped = {position for positions in self._found.values() for position in positions}
            mapped |= self._hidden
            exact = [position for position in self._matching([name]) if position not in self._hidden]
            found = exact or [position for position in self._matching(SYNONYMS.get(name, ())) if position not in mapped]
            if name == "site" and not exact:  # Its name and its code say the same.
                found = found[:1]
            self._found[name] = (self._only(name, found),) if found else ()
        return self._found[name]

    def _matching(self, names: Iterable[str]) -> list[int]:
        keys = {header_key(name) for name in names}
        return [position for position, key in enumerate(self._keys) if key in keys]

    def called(self, header: str) -> list[int]:
        exact = [position for position, own in enumerate(self._headers) if own == header]
        # Footnote marks such as † can come out of an old code page as letters that nobody can type.
        typed = header_key(header)
        marked = [position for position, key in enumerate(self._keys) if re.sub("[^ -~]+$", "", key) == typed != ""]
        return exact or self._matching([header]) or marked

    def require(self, header: str) -> int:
        if found := self.called(header):
            return self._only(header, found)
        hint = did_you_mean(header, self._headers) or f" Its headers are: {some(self._headers, 20)}."
        raise InputError(f"{self.path} has no column '{header}'.{hint}")

    def _only(self, name: str, found: list[int]) -> int:
        if any(not self.table.iloc[:, other].equals(self.table.iloc[:, found[0]]) for other in found[1:]):
            rivals = " and ".join(f"'{self._headers[position]}'" for position in found)
            raise InputError(
                f"{self.path}: the columns {rivals} could each be '{name}'. "
                f"Rename one, or choose with --set columns.{name}=HEADER."
            )
        return found[0]

    def _take_for_vectorcam(self, settings: DataSettings) -> None:
        if "specimen" not in self._found and all(map(self.called, _VECTORCAM_SPECIMEN)):
            self._found["specimen"] = tuple(map(self.require, _VECTORCAM_SPECIMEN))
        if not self.has("image"):
            self._fill("image", self._existing(_VECTORCAM_FILES))
        for name, headers in _VECTORCAM_LABELS.items():
            if name in self._found:
                continue
            for position in self._matching([name, *SYNONYMS[name]]):
                self.notes.say(
                    f"This looks like a VectorCam export, where '{self._headers[position]}' is the phone's prediction. "
                    f"Labels come from {' and '.join(headers)} alone, unless you set columns.{name}."
                )
            found = self._existing(headers)
            if len(found) == len(headers):
                both = pd.concat([self.table.iloc[:, position] for position in found], keys=headers)
                labels = read_labels(name, both, self.is_blank(both), settings.tasks.get(name, Task()), Notes())
                first, second = (labels.xs(header) for header in headers)
                if len(torn := self.table.index[(first != second) & (first != "") & (second != "")]):
                    self.notes.doubt(
                        f"{' and '.join(headers)} disagree in {counted(len(torn), 'row')}, where {headers[0]} counts: "
                        f"{some(torn)}."
                    )
            self._fill(name, found)

    def _existing(self, headers: Iterable[str]) -> list[int]:
        return [position for header in headers for position in self._matching([header])[:1]]

    def _fill(self, name: str, positions: list[int]) -> None:
        """Let `name` use the first of these columns, with its blanks filled from the others."""
        self._found[name] = tuple(positions[:1])
        for other in positions[1:]:
            cells = self.table.iloc[:, positions[0]]
            self.table.iloc[:, positions[0]] = cells.mask(self.is_blank(cells), self.table.iloc[:, other])

    def _hide_guesses(self) -> list[str]:
        """In `predict`'s output, let no answer be found by its header. Returns the tasks that it answers."""
        statuses = [self.table.iloc[:, position] for position in self._matching(["status"])]
        has_status = any(cells.isin(_STATUSES).any() for cells in statuses)
        stems = [key.removesuffix("confidence") for key in self._keys if key.endswith("confidence")]
        tasks = [stem for stem in stems if f"{stem}guess" in self._keys or (has_status and stem in self._keys)]
        headers = [self._headers[position] for position in self._matching(tasks)] or tasks
        self._hidden = {*self._matching([*tasks, "status"])} if tasks else set()
        return headers
