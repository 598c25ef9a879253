"""What every format's reader yields."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

type Edges = tuple[float, float, float, float]  # left, top, right, bottom


class Shape(NamedTuple):
    place: str  # Within its file, such as `line 3`.
    label: str
    edges: Edges
    attributes: Mapping[str, str] = {}


@dataclass
class Drawing:
    """All that one annotation file says of one photo."""

    source: Path
    names: Sequence[str]  # What the photo may be called, the likeliest first.
    size: tuple[float, float] | None = None  # The photo's, where it is stated.
    in_pixels: bool = True  # Or in fractions.
    shapes: list[Shape] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)
    fault: str = ""

    def fail(self, place: str, cause: str) -> None:
        self.fault = self.fault or f"{self.source}{f', {place}' if place else ''}: {cause}"

    @contextmanager
    def reading(self, place: str) -> Iterator[None]:
        """A part of the file that lacks a field, or has one of another type, spoils this photo alone."""
        try:
            yield
        except KeyError as error:
            self.fail(place, f"{error} is missing.")
        except ValueError, TypeError, AttributeError, IndexError:
            self.fail(place, "a number is missing or cannot be read.")


def number(value: Any) -> float:
    if not math.isfinite(parsed := float(value.replace(",", ".") if isinstance(value, str) else value)):
        raise ValueError(value)
    return parsed


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """None for the blanks and zeros that tools write when they do not know."""
    return sides if min(sides := (number(width or 0), number(height or 0))) > 0 else None


def enclosing(coordinates: Iterable[Any]) -> Edges:
    """The box around x, y, x, y and so on."""
    values = [number(value) for value in coordinates]
    xs, ys = zip(*zip(values[::2], values[1::2], strict=True), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def rotated(edges: Edges, degrees: float, pivot: tuple[float, float] | None = None) -> Edges:
    """The box around a rectangle that is turned clockwise, by default about its centre."""
    if not degrees:
        return edges
    left, top, right, bottom = edges
    origin = complex(*pivot) if pivot else complex(left + right, top + bottom) / 2
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    corners = [origin + (complex(x, y) - origin) * turn for x in (left, right) for y in (top, bottom)]
    return enclosing(value for corner in corners for value in (corner.real, corner.imag))
