"""Collects what the reader has to tell the user."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice


@dataclass
class Notes:
    sentences: dict[str, bool] = field(default_factory=dict)  # Each once, with whether it points to a fault.

    def say(self, sentence: str) -> None:
        self.sentences.setdefault(sentence, False)

    def doubt(self, sentence: str) -> None:
        """Say something that points to a fault in the data."""
        self.sentences[sentence] = True


def some(items: Collection[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, islice(items, limit))) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
