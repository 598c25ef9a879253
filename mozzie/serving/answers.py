"""From what a model saw in a batch of inputs to the rows that a user reads."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mozzie.config.data import BOX_COLUMNS
from mozzie.errors import InputError
from mozzie.serving.card import Card
from mozzie.serving.items import Item
from mozzie.serving.observation import Observation
from mozzie.tables.rules import apply_rules

type Row = dict[str, Any]

_HELD_BYTES = 2**22


class Answers:
    """The rows of one batch, in order. A row may lack columns that are blank.

    No row is decided until the whole batch is seen, as one that is unlike the training data gets a stricter rule. What
    was seen waits in a file, so that memory stays flat.
    """

    def __init__(self, observations: Iterable[Observation], card: Card, per: str = "file") -> None:
        self.card, self.per, self.columns = card, per, answer_columns(card, per)
        self.notes: list[str] = []
        self._file, self._count = tempfile.SpooledTemporaryFile(_HELD_BYTES), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for seen in observations:
            item = seen.item if isinstance(seen.item.media, Path) else seen.item._replace(media=b"")
            pickle.dump(seen._replace(item=item, embeddings=None), self._file)
            self._count += 1

    def __iter__(self) -> Iterator[Row]:
        if self.per == "specimen":
            return self._specimen_rows()
        if self.per == "frame":
            return (row for seen in self._observations() for row in self._frame_rows(seen))
        return map(self.row_of, self._observations())

    def row_of(self, seen: Observation) -> Row:
        row = {"file": seen.item.name, **seen.item.columns, "detail": seen.detail}
        return row | dict(zip(BOX_COLUMNS, seen.box or (), strict=False)) | self._decide([seen])

    def _observations(self) -> Iterator[Observation]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def _frame_rows(self, seen: Observation) -> Iterator[Row]:
        if seen.unfamiliar is None:
            yield self.row_of(seen)
            return
        for at, frame in enumerate(seen.frames):
            chances = [task[at : at + 1] for task in seen.chances]
            yield self.row_of(seen._replace(chances=chances, unfamiliar=seen.unfamiliar[at : at + 1])) | {
                "frame": frame
            }

    def _specimen_rows(self) -> Iterator[Row]:
        """A specimen's photos may be anywhere in the table, so this alone holds them all in memory."""
        specimens: dict[str, list[Observation]] = {}
        for seen in self._observations():
            specimens.setdefault(specimen_of(seen.item), []).append(seen)
        for name, photos in specimens.items():
            counts = {"photos": len(photos), "photos_used": sum(seen.status == "ok" for seen in photos)}
            yield {"specimen": name, **photos[0].item.columns, **counts, **self._decide(photos)}

    def _decide(self, observations: Sequence[Observation]) -> Row:
        """One answer from the mean probabilities of all photos or frames, or from their votes."""
        card = self.card
        row: Row = {"marks": "; ".join(card.marks), "reason": ""}
        scored = [(seen.chances, seen.unfamiliar) for seen in observations if seen.unfamiliar is not None]
        row |= {name: "" for task in card.tasks for name in (task.name, f"{task.name}_guess")}
        if not scored:
            return row | {"status": observations[0].status}
        labels, confidence = {}, {}
        for number, task in enumerate(card.tasks):
            chances = np.concatenate([each[number] for each, _ in scored])
            mean, votes = chances.mean(axis=0), np.bincount(chances.argmax(axis=1), minlength=len(task.classes))
            choice = (votes + mean / 2 if card.vote else mean).argmax()
            labels[task.name], confidence[task.name] = task.classes[choice], float(mean[choice])
        reported = apply_rules(labels, {task.name: task.not_applicable for task in card.tasks})
        is_unfamiliar = np.median(np.concatenate([scores for _, scores in scored])) > 1
        sure = []
        for task in card.tasks:
            if guess := str(reported[task.name]):
                sure.append(confidence[task.name] >= task.cutoff and not is_unfamiliar)
                row |= {task.name: guess * sure[-1], f"{task.name}_guess": guess}
                row[f"{task.name}_confidence"] = confidence[task.name]
        status = "unfamiliar" if is_unfamiliar else "ok" if all(sure) else "partial" if any(sure) else "retake"
        return row | {"status": status, "reason": "unsure" * (status == "retake")}


def answer_columns(card: Card, per: str) -> list[str]:
    answers = [f"{task.name}{ending}" for task in card.tasks for ending in ("", "_guess", "_confidence")]
    answers += "status", "reason"
    layouts = {
        ("photos", "file"): ["file", *answers, *BOX_COLUMNS, "detail"],
        ("photos", "specimen"): ["specimen", *answers, "photos", "photos_used"],
        ("videos", "file"): ["file", *answers, "detail"],
        ("videos", "frame"): ["file", "frame", *answers, "detail"],
    }
    if (card.media, per) not in layouts:
        offered = " or ".join(unit for media, unit in layouts if media == card.media)
        raise InputError(f"A model of {card.media} answers per {offered}, not per {per}.")
    return [*layouts[card.media, per], "marks"]


def specimen_of(item: Item) -> str:
    if item.specimen is None:
        raise InputError("An answer per specimen needs a table with a specimen column as its input.")
    return item.specimen
