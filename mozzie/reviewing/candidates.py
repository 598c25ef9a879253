"""From new photos to a queue: picked for what they teach, or drawn at random."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from mozzie.errors import InputError
from mozzie.files import file_digest
from mozzie.parallel import in_threads
from mozzie.reviewing.entries import Entry, path_of
from mozzie.reviewing.picking import pick
from mozzie.serving.card import Card
from mozzie.serving.items import Item
from mozzie.serving.model import Model
from mozzie.serving.observation import Observation
from mozzie.serving.seen import seen_digests
from mozzie.tables.notes import counted
from mozzie.tables.rules import apply_rules
from mozzie.terminal import progress, say

_MOST_CANDIDATES = 5000
_SURE = 0.9


def drawn(model: Model, shuffled: Sequence[Item], budget: int) -> list[Entry]:
    """The model's opinion of a photo has no say in whether it is drawn."""
    readable = _with_status(model.observe_all(shuffled), "ok", "no_mosquito", "several")
    return [_entry(seen, model.card, "drawn at random") for seen in islice(readable, budget)]


def picked(model: Model, shuffled: Sequence[Item], budget: int) -> list[Entry]:
    items = shuffled[:_MOST_CANDIDATES]
    if len(items) < len(shuffled):
        say(f"Picking among a random {len(items):,} of the {len(shuffled):,} photos. Another --seed takes others.")
    learnt = seen_digests(model.folder)

    def observe(item: Item) -> Observation:
        is_learnt = os.access(path_of(item), os.R_OK) and file_digest(path_of(item)) in learnt
        return Observation(item, "seen in training") if is_learnt else model.observe(item)

    seen = list(_with_status(progress(in_threads(observe, items), "Looking", len(items)), "ok"))
    entries = [_entry(each, model.card, "") for each in seen]
    embeddings = np.concatenate([np.asarray(each.embeddings) for each in seen])
    unfamiliar = np.concatenate([np.asarray(each.unfamiliar) for each in seen]) / model.card.guard.limit
    chances = [np.concatenate(task) for task in zip(*(each.chances for each in seen), strict=True)]
    for task, values in zip(model.card.tasks, chances, strict=True):
        # There is no doubt about a male's abdomen status.
        values[[task.name not in entry.guesses for entry in entries]] = np.arange(len(task.classes)) == 0
    subjects = [
        str(each.item.columns if "specimen" in each.item.columns else hash(point.tobytes()))
        for each, point in zip(seen, embeddings, strict=True)
    ]

    def reason(at: int, likes: int) -> str:
        doubts = [f"doubtful {task}" for task, (_, confidence) in entries[at].guesses.items() if confidence < _SURE]
        return "; ".join([*["unfamiliar"] * bool(unfamiliar[at] > 1), *doubts, f"stands for {counted(likes, 'photo')}"])

    picks = zip(*pick(embeddings, chances, unfamiliar, subjects, budget), strict=True)
    return [entries[at]._replace(reason=reason(at, likes)) for at, likes in picks]


def _with_status(observations: Iterable[Observation], *wanted: str) -> Iterator[Observation]:
    statuses = Counter[str]()
    for seen in observations:
        statuses[seen.status] += 1
        if seen.status in wanted:
            yield seen
    others = ", ".join(f"{count:,} {status}" for status, count in statuses.items() if status not in wanted)
    if not statuses.keys() & wanted:
        raise InputError(f"None of the photos can be reviewed: {others}.")
    if others:
        say(f"Left out: {others}.")


def _entry(seen: Observation, card: Card, reason: str) -> Entry:
    best = {
        task.name: (task.classes[chances[0].argmax()], float(chances[0].max()))
        for task, chances in zip(card.tasks, seen.chances, strict=False)
    }
    rules = {task.name: task.not_applicable for task in card.tasks}
    applicable = apply_rules({task: label for task, (label, _) in best.items()}, rules)
    guesses = {task: guess for task, guess in best.items() if applicable[task]}
    return Entry(seen.item, guesses, reason, list(rules), seen.box or seen.item.box)
