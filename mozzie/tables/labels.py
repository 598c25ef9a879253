"""Turns the cells of a label column into classes."""

import re
from collections import Counter
from difflib import get_close_matches

import pandas as pd

from mozzie.config.data import Task
from mozzie.tables.notes import Notes, counted, some
from mozzie.tables.spelling import plain, tidy

_SHORT_GENUS = re.compile(r"([^\W\d_]{1,3})\.[\s_]*(\w.*)|([^\W\d_]{2})[\s_]+(\w.*)")
_WHOLE_NUMBER = re.compile(r"(?<=\d)[.,]00?$")  # With three zeros it may be a thousand.
_MOST_CLASSES_TO_COMPARE = 500


def read_labels(name: str, cells: pd.Series[str], blank: pd.Series[bool], task: Task, notes: Notes) -> pd.Series[str]:
    """Each cell's class, or "" where it is `blank` and the task lists no such class."""
    listed = {plain(spelling): label for label, others in task.classes.items() for spelling in (*others, label)}
    counts = {str(cell): int(count) for cell, count in cells.value_counts().sort_index().items()}
    keys = {cell: plain(_WHOLE_NUMBER.sub("", cell)) for cell in counts}
    # Beside a plus sign, a minus sign is a result.
    kept = listed.keys() | ({"-"} if "+" in counts else set())
    unlabelled = {cell for cell in cells[blank].unique().tolist() if keys[cell] not in kept}
    if words := sorted(unlabelled - {""}):
        total = counted(sum(counts[word] for word in words), "cell")
        notes.say(f"{name}: {some([repr(word) for word in words])} means not labelled ({total}).")

    classes = dict(listed)
    for cell in sorted(counts.keys() - unlabelled, key=lambda cell: (-counts[cell], not cell.istitle(), cell)):
        classes.setdefault(keys[cell], tidy(cell))
    found = {cell: classes[keys[cell]] for cell in counts if cell not in unlabelled}
    if len(classes) <= _MOST_CLASSES_TO_COMPARE:
        for short in sorted(set(found.values()) - set(task.classes)):
            if full := _in_full(short, {*task.classes, *found.values()}):
                notes.say(f"{name}: '{short}' is read as '{full}'.")
                found = {cell: full if label == short else label for cell, label in found.items()}
        sizes: Counter[str] = Counter()
        for cell, label in found.items():
            sizes[label] += counts[cell]
        for label, nearest in _near_misses(sizes, listed).items():
            notes.doubt(
                f"{name}: '{label}' ({counted(sizes[label], 'row')}) is a class of its own. Did you mean '{nearest}'?"
            )
    return cells.map(found | dict.fromkeys(unlabelled, "")).astype("str")


def classes_in(labels: pd.Series[str], task: Task) -> list[str]:
    """The classes that occur: first in the order of the config, then the rest, sorted."""
    found = set(labels.unique().tolist()) - {""}
    return [label for label in task.classes if label in found] + sorted(found - set(task.classes))


def _in_full(short: str, classes: set[str]) -> str | None:
    """`Culex pipiens` for `Cx. pipiens`, if just one class fits."""
    if not (match := _SHORT_GENUS.fullmatch(short)):
        return None
    letters, rest = filter(None, match.groups())
    genus = re.compile(".*".join(letters) + r"\w*", re.IGNORECASE)
    fitting = [
        label
        for label in classes
        for first, _, others in [label.replace("_", " ").partition(" ")]
        if len(first) > 3 and genus.fullmatch(first) and plain(others) == plain(rest)
    ]
    return fitting[0] if len(fitting) == 1 else None


def _near_misses(sizes: Counter[str], listed: dict[str, str]) -> dict[str, str]:
    """Each unlisted class that is spelled almost like a listed or a larger one."""
    likelier, misses = dict(listed), {}
    for label, _ in sizes.most_common():
        key = plain(label)
        if key in listed:
            continue
        for nearest in get_close_matches(key, likelier, n=1, cutoff=0.75 if len(key) < 9 else 0.88):
            if re.sub(r"\d", "", key) != re.sub(r"\d", "", nearest):  # DENV1 is no slip for DENV2.
                misses[label] = likelier[nearest]
        likelier[key] = label
    return misses
