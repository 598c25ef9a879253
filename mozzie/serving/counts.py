"""From rows to counts."""

from collections import Counter
from collections.abc import Iterable, Sequence

from mozzie.serving.answers import Row
from mozzie.serving.card import Card


def count_rows(rows: Iterable[Row], card: Card, by: Sequence[str] = ()) -> list[Row]:
    """Each line has the same keys, in the order of the table's columns."""
    tasks = [task.name for task in card.tasks]
    tally = Counter(
        (*(row[name] for name in by), *(row[task] or "unresolved" for task in tasks), row["status"]) for row in rows
    )
    names = [*by, *tasks, "status", "count"]
    return [dict(zip(names, (*key, count), strict=True)) for key, count in sorted(tally.items())]
