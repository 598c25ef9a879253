"""Gives a model the rule that its cross-validation supports."""

import numpy as np
import pandas as pd

from mozzie.config.answers import AnswerSettings
from mozzie.scoring.outcomes import HEADLINE_LEVELS, outcomes_of
from mozzie.scoring.rule import NEW_SITE, fit_rule, ladder_of, novelty_scores, trial_of
from mozzie.serving.card import Card

UNBOUNDED = "too few groups to bound the error"
_UNSEEN = "unseen_site"


def with_rule(card: Card, predictions: pd.DataFrame, settings: AnswerSettings) -> Card:
    """`predictions` are the out-of-fold rows of the card's own variant, with any from sites that were left out."""
    classes = {task.name: task.classes for task in card.tasks}
    rows = predictions[predictions["task"].isin(classes)]
    home, away = rows[rows["level"] != _UNSEEN], rows[rows["level"] == _UNSEEN]
    away = away.assign(level=np.where(away["frame"].isna(), "image", "frame"))
    found = {}
    for each in outcomes_of(home, classes, vote=card.vote):
        if each.level in (*HEADLINE_LEVELS, "specimen"):
            found[each.task, "specimen" if each.level == "specimen" else "file"] = each
    found |= {(o.task, NEW_SITE): o for o in outcomes_of(away, classes, vote=card.vote) if o.level in HEADLINE_LEVELS}

    guard, tasks = card.guard, []
    for task in card.tasks:
        own = {level: each for (name, level), each in found.items() if name == task.name}
        if "file" not in own:
            tasks.append(task)
            continue
        scores = novelty_scores(own["file"], home)
        if task is card.tasks[0] and np.isfinite(scores).any():
            guard = guard.limited(scores[np.isfinite(scores)], task.name, task.classes)
        ladder = ladder_of(task.name, task.classes, settings)
        trials = {level: trial_of(each, ladder) for level, each in own.items()}
        familiar = ~(scores[own["file"].reported >= 0] > guard.limit)
        rule = fit_rule(task.name, trials, familiar, settings)
        tasks.append(task.model_copy(update={"rule": rule, "cutoff": settings.cutoff or 0.0}))
    unbounded = any(task.rule.max_error and not task.rule.bounded for task in tasks)
    marks = (*(mark for mark in card.marks if mark != UNBOUNDED), *[UNBOUNDED] * unbounded)
    return card.model_copy(update={"tasks": tuple(tasks), "guard": guard, "marks": marks})
