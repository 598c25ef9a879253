"""Collects what the reader has to tell the user."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice


@dataclass
class Notes:
    sentences: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def say(self, sentence: str) -> None:
        if sentence not in self.sentences:
            self.sentences.append(sentence)

    def doubt(self, sentence: str) -> None:
        """Say something that points to a fault in the data."""
        self.say(sentence)
        if sentence not in self.doubts:
            self.doubts.append(sentence)


def some(items: Collection[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, islice(items, limit))) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
