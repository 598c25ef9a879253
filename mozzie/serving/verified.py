"""Experts' labels for a random sample of the input, and which row of the answers each belongs to."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mozzie.config.data import BOX_COLUMNS, DataSettings
from mozzie.detection.boxes import overlaps
from mozzie.errors import InputError
from mozzie.preparation.cropping import Box
from mozzie.preparation.inputs import table_boxes
from mozzie.serving.answers import Row
from mozzie.serving.card import Card
from mozzie.serving.items import Item
from mozzie.tables.notes import counted, some
from mozzie.tables.samples import PICKED, read_samples

_SAME_INSECT = 0.3  # the least overlap of two boxes


class _Entry(NamedTuple):
    labels: dict[Any, str]
    box: Box | None


class Verified:
    def __init__(self, table: Path, card: Card, reading: DataSettings, per: str) -> None:
        samples = read_samples(table, reading.model_copy(update={"slice_by": ()}), labelled=False)
        if PICKED in samples.marks:
            raise InputError(
                f"{table} holds photos that were picked for being hard, which would bias the counts. "
                "--verified needs a random sample: `mozzie review --random` draws one."
            )
        tasks = list(samples.classes)
        self.table, self.notes, self._per_insect = table, list(samples.notes), per == "insect"
        self._rows = samples.rows[(samples.rows[tasks] != "").any(axis=1)]
        if self._rows.empty:
            raise InputError(f"{table} has no labels for {some(reading.task_names)}.")
        for task in card.tasks:
            if strange := [label for label in samples.classes.get(task.name, ()) if not task.meant_by(label)]:
                self.notes.append(f"The model has no {task.name} called {some(strange)}: those count as other insects.")
        boxes = table_boxes(self._rows) if card.media == "photos" else [None] * len(self._rows)
        if self._per_insect and None in boxes:
            raise InputError(f"{table} needs a box in each row, to say which insect of a photo its labels are for.")
        self._unmatched = [_Entry(*each) for each in zip(self._rows[tasks].to_dict("records"), boxes, strict=True)]
        self._by_item: dict[str, list[_Entry]] = defaultdict(list)
        # Per file too, a model with a detector answers each box of a table.
        self._answers_boxes, self._crowded = per == "file" and card.has_detector, set[str]()

    def match(self, items: Iterable[Item]) -> None:
        """Tie each label to an input: by its path, or where the table has moved away from the files, by its name."""
        wanted: dict[Path | str, list[_Entry]] = defaultdict(list)
        for file, path, entry in zip(self._rows["file"], map(Path, self._rows["path"]), self._unmatched, strict=True):
            wanted[path.resolve() if path.exists() else file].append(entry)
        for item in items:
            if self._answers_boxes and item.box and item.source in self._by_item:
                self._crowded.add(item.source)
            for key in item.name, isinstance(item.media, Path) and item.media.resolve():
                if key and key in wanted:
                    self._by_item[item.source] += wanted.pop(key)
        if not self._by_item:
            raise InputError(f"No file of {self.table} is in the input. --verified takes a sample of the same files.")
        if strangers := sum(map(len, wanted.values())):
            self.notes.append(f"Left out {counted(strangers, 'row')} of {self.table} whose file is not in the input.")

    def take(self, row: Row) -> dict[str, str] | None:
        """The labels of a row's insect. Each is handed out once."""
        for source in filter(self._by_item.get, row["sources"]):
            entries, at = self._by_item[source], 0
            if (self._per_insect or source in self._crowded) and all(entry.box for entry in entries):
                box = np.array([[row.get(name, 0) for name in BOX_COLUMNS]])
                shared = overlaps(box, np.array([entry.box for entry in entries]))[0]
                if shared[at := int(shared.argmax())] < _SAME_INSECT:
                    continue
            return entries.pop(at).labels
        return None
