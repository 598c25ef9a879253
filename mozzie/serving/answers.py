"""From probabilities to rows: labels with the not-applicable rules applied, confidence and a status."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mozzie.config.data import BOX_COLUMNS
from mozzie.errors import InputError
from mozzie.preparation.cropping import Box
from mozzie.serving.card import Card
from mozzie.serving.items import Item
from mozzie.tables.rules import apply_rules

type Row = dict[str, Any]


class Observation(NamedTuple):
    item: Item
    status: str  # ok if the network ran; else no_mosquito, several or unreadable
    box: Box | None = None
    frames: Sequence[int] = ()
    chances: Sequence[NDArray[np.float64]] = ()  # per task, [frames, classes]
    unfamiliar: NDArray[np.float32] | None = None  # [frames]
    detail: str = ""


def answer_columns(card: Card, per: str) -> list[str]:
    answers = [name for task in card.tasks for name in (task.name, f"{task.name}_confidence")]
    layouts = {
        ("photos", "file"): ["file", *answers, "status", *BOX_COLUMNS, "detail"],
        ("photos", "specimen"): ["specimen", *answers, "status", "photos", "photos_used"],
        ("videos", "file"): ["file", *answers, "status", "detail"],
        ("videos", "frame"): ["file", "frame", *answers, "status", "detail"],
    }
    if (card.media, per) not in layouts:
        offered = " or ".join(unit for media, unit in layouts if media == card.media)
        raise InputError(f"A model of {card.media} answers per {offered}, not per {per}.")
    return layouts[card.media, per] + ["marks"] * bool(card.marks)


def answer_row(seen: Observation, card: Card, threshold: float) -> Row:
    row = {"file": seen.item.name, **seen.item.columns, "detail": seen.detail}
    return row | dict(zip(BOX_COLUMNS, seen.box or (), strict=False)) | _decide([seen], card, threshold)


def frame_rows(seen: Observation, card: Card, threshold: float) -> Iterator[Row]:
    if seen.unfamiliar is None:
        yield answer_row(seen, card, threshold)
        return
    for at, frame in enumerate(seen.frames):
        one = seen._replace(
            chances=[task[at : at + 1] for task in seen.chances], unfamiliar=seen.unfamiliar[at : at + 1]
        )
        yield answer_row(one, card, threshold) | {"frame": frame}


def specimen_rows(observations: Iterable[Observation], card: Card, threshold: float) -> Iterator[Row]:
    """A specimen's photos may be anywhere in the table, so this alone holds all answers until the end."""
    specimens: dict[str, list[Observation]] = {}
    for seen in observations:
        specimens.setdefault(specimen_of(seen.item), []).append(seen)
    for name, photos in specimens.items():
        counts = {"photos": len(photos), "photos_used": sum(seen.status == "ok" for seen in photos)}
        yield {"specimen": name, **photos[0].item.columns, **counts, **_decide(photos, card, threshold)}


def specimen_of(item: Item) -> str:
    if item.specimen is None:
        raise InputError("An answer per specimen needs a table with a specimen column as its input.")
    return item.specimen


def _decide(observations: Sequence[Observation], card: Card, threshold: float) -> Row:
    """One answer from the mean probabilities of all photos or frames, or from their votes."""
    row: Row = {"marks": "; ".join(card.marks)}
    scored = [(seen.chances, seen.unfamiliar) for seen in observations if seen.unfamiliar is not None]
    if not scored:
        return row | {task.name: "" for task in card.tasks} | {"status": observations[0].status}
    labels, confidence = {}, {}
    for number, task in enumerate(card.tasks):
        chances = np.concatenate([each[number] for each, _ in scored])
        mean, votes = chances.mean(axis=0), np.bincount(chances.argmax(axis=1), minlength=len(task.classes))
        choice = (votes + mean / 2 if card.vote else mean).argmax()
        labels[task.name], confidence[task.name] = task.classes[choice], float(mean[choice])
    reported = apply_rules(labels, {task.name: task.not_applicable for task in card.tasks})
    unsure = False
    for task in card.tasks:
        row[task.name] = str(reported[task.name])
        if row[task.name]:
            row[f"{task.name}_confidence"] = confidence[task.name]
            unsure |= confidence[task.name] < task.cutoff
    is_unfamiliar = np.median(np.concatenate([scores for _, scores in scored])) > threshold
    return row | {"status": "unfamiliar" if is_unfamiliar else "retake" if unsure else "ok"}
