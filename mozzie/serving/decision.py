"""One row's answers, guesses and status, from the photos or frames that it is of."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mozzie.scoring.guard import Likeness
from mozzie.serving.card import Card
from mozzie.serving.observation import Observation
from mozzie.tables.rules import apply_rules

_TINY = 1 / 3  # of the network's input: an insect with fewer pixels is blurred by being enlarged


def decide(observations: Sequence[Observation], card: Card, likeness: Likeness) -> dict[str, Any]:
    """From the mean probabilities of all photos or frames, or from their votes."""
    row: dict[str, Any] = {name: "" for task in card.tasks for name in (task.name, f"{task.name}_guess")}
    if not (scored := usable(observations, card)):
        return row | {"status": observations[0].status, "reason": ""}
    means, guesses = {}, {}
    for number, task in enumerate(card.tasks):
        chances = np.concatenate([seen.chances[number] for seen in scored])
        means[task.name] = mean = chances.mean(axis=0)
        votes = np.bincount(chances.argmax(axis=1), minlength=len(task.classes))
        guesses[task.name] = task.classes[(votes + mean / 2 if card.vote else mean).argmax()]
    applying = apply_rules(guesses, {task.name: task.not_applicable for task in card.tasks})
    score = np.median(np.concatenate([seen.unfamiliar for seen in scored if seen.unfamiliar is not None]))
    flaw, is_strange = _flaw(scored[0], card), score > card.guard.limit_for(likeness)
    given, whole = False, True
    for task in (task for task in card.tasks if str(applying[task.name])):
        guess = task.classes.index(guesses[task.name])
        odds = task.ladder.odds(means[task.name][None], np.array([guess]))
        answer = task.ladder.climb(odds, task.cutoffs(likeness))[0]
        if answer >= 0 and not flaw and not is_strange:
            row[task.name], given = task.ladder.names[answer], True
        whole &= row[task.name] == guesses[task.name]
        row |= {f"{task.name}_guess": guesses[task.name], f"{task.name}_confidence": float(means[task.name][guess])}
    if given:
        return row | {"status": "ok" if whole else "partial", "reason": ""}
    if not flaw and (is_strange or (likeness == "unlike" and not card.tasks[0].cutoffs(likeness))):
        return row | {"status": "unfamiliar", "reason": ""}
    return row | {"status": "retake", "reason": flaw or "unsure"}


def usable(observations: Sequence[Observation], card: Card) -> list[Observation]:
    """Those that the network saw. A specimen's flawed photos count only if it has no others."""
    scored = [seen for seen in observations if seen.unfamiliar is not None]
    return [seen for seen in scored if not _flaw(seen, card)] or scored


def _flaw(seen: Observation, card: Card) -> str:
    least = card.guard.least_quality
    if seen.quality is None:
        return ""
    if seen.quality.brightness < least.brightness:
        return "dark"
    if seen.quality.sharpness >= least.sharpness:
        return ""
    pixels = max(np.multiply(seen.sides, seen.box[2:] if seen.box else 1))
    return "tiny" if pixels < _TINY * card.image_size else "blurred"
