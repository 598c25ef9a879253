"""From what a model saw in a batch of inputs to the rows that a user reads."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mozzie.config.data import BOX_COLUMNS
from mozzie.errors import InputError, escaped
from mozzie.scoring.guard import Batch, Likeness
from mozzie.serving.card import Card
from mozzie.serving.decision import decide, usable
from mozzie.serving.items import Item
from mozzie.serving.observation import Observation

type Row = dict[str, Any]

UNLIKE = "unlike the training data"

_HELD_BYTES = 2**22


class Answers:
    """The rows of one batch, in order. A row may lack columns that are blank, and has the `sources` that it is of.

    No row is decided until the whole batch is seen, as one that is unlike the training data gets a stricter rule. What
    was seen waits in a file, so that memory stays flat.
    """

    def __init__(self, observations: Iterable[Observation], card: Card, per: str = "file") -> None:
        self.card, self.per, self.columns = card, card.row_unit(per), answer_columns(card, per)
        self._file, self._count = tempfile.SpooledTemporaryFile(_HELD_BYTES), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        batch = Batch(card.guard)
        for seen in observations:
            if seen.unfamiliar is not None:
                confident = seen.chances[0].mean(axis=0).max() >= card.tasks[0].rule.typical_confidence
                specimen = None if per == "insect" else seen.item.specimen
                batch.add(float(np.median(seen.unfamiliar)), seen.offset, specimen, confident=bool(confident))
            item = seen.item if isinstance(seen.item.media, Path) else seen.item._replace(media=b"")
            pickle.dump(seen._replace(item=item, embeddings=None, offset=None), self._file)
            self._count += 1
        self.likeness = batch.likeness
        self.notes = [] if self.likeness == "alike" else [_note(card, self.likeness)]
        self._marks = "; ".join([*card.marks, *[UNLIKE] * bool(self.notes)])

    def __iter__(self) -> Iterator[Row]:
        if self.per == "specimen":
            return self._specimen_rows()
        if self.per == "frame":
            return (row for seen in self.observations() for row in self._frame_rows(seen))
        return map(self.row_of, self.observations())

    def observations(self) -> Iterator[Observation]:
        """Without their embeddings. Only one pass can be under way at a time."""
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def row_of(self, seen: Observation) -> Row:
        row: Row = {"file": escaped(seen.item.name), "detail": escaped(seen.detail)}
        row |= {"insect": seen.insect} if seen.insect else {}
        return row | dict(zip(BOX_COLUMNS, seen.box or (), strict=False)) | self._row([seen])

    def _row(self, observations: Sequence[Observation]) -> Row:
        about = {"marks": self._marks, "sources": [seen.item.source for seen in observations]}
        return {**observations[0].item.columns, **about, **decide(observations, self.card, self.likeness)}

    def _frame_rows(self, seen: Observation) -> Iterator[Row]:
        if seen.unfamiliar is None:
            yield self.row_of(seen)
            return
        for at, frame in enumerate(seen.frames):
            one = seen._replace(chances=[task[[at]] for task in seen.chances], unfamiliar=seen.unfamiliar[[at]])
            yield self.row_of(one) | {"frame": frame}

    def _specimen_rows(self) -> Iterator[Row]:
        """A specimen's photos may be anywhere in the table, so this alone holds them all in memory."""
        specimens: dict[str, list[Observation]] = {}
        for seen in self.observations():
            specimens.setdefault(specimen_of(seen.item), []).append(seen)
        for name, photos in specimens.items():
            counts = {"photos": len(photos), "photos_used": len(usable(photos, self.card))}
            yield {"specimen": name, **counts, **self._row(photos)}


def _note(card: Card, likeness: Likeness) -> str:
    cause = "comes from another site or camera" if likeness == "unlike" else "holds species that the model never saw"
    stricter = any(likeness in task.rule.cutoffs for task in card.tasks)
    effect = "A stricter rule applies" if stricter else "The given cut-off still applies"
    how = " with `mozzie review`" * (card.media == "photos")
    return (
        f"This input as a whole is {UNLIKE}: perhaps it {cause}. {effect}, and the error rate is not bounded. "
        f"Label some of it{how}, and train again."
    )


def answer_columns(card: Card, per: str) -> list[str]:
    answers = [f"{task.name}{ending}" for task in card.tasks for ending in ("", "_guess", "_confidence")]
    answers += "status", "reason"
    layouts = {
        ("photos", "file"): ["file", *answers, *BOX_COLUMNS, "detail"],
        ("photos", "insect"): ["file", "insect", *answers, *BOX_COLUMNS, "detail"],
        ("photos", "specimen"): ["specimen", *answers, "photos", "photos_used"],
        ("videos", "file"): ["file", *answers, "detail"],
        ("videos", "frame"): ["file", "frame", *answers, "detail"],
    }
    offered = [unit for media, unit in layouts if media == card.media] if card.tasks else ["insect"]
    if card.row_unit(per) not in offered:
        kind = f"model of {card.media}" if card.tasks else "detector"
        raise InputError(f"A {kind} answers per {' or '.join(offered)}, not per {per}.")
    return [*layouts[card.media, card.row_unit(per)], "marks"]


def specimen_of(item: Item) -> str:
    if item.specimen is None:
        raise InputError("An answer per specimen needs a table with a specimen column as its input.")
    return item.specimen
