"""`review`: which photos an expert should look at, as a table and as a page that can be mailed."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

from mozzie.config.data import DataSettings, Task
from mozzie.config.documents import validate
from mozzie.config.experiment import merge, nest
from mozzie.errors import InputError, utf8_names
from mozzie.files import require_folder, write_text
from mozzie.media.finding import TABLE_SUFFIXES
from mozzie.outputs import replacing
from mozzie.reviewing.candidates import drawn, picked
from mozzie.reviewing.entries import Entry, items_in, path_of
from mozzie.reviewing.neighbours import with_examples
from mozzie.reviewing.questionnaire import questionnaire
from mozzie.reviewing.suspects import Run, suspects
from mozzie.serving.card import Card, TaskCard
from mozzie.serving.items import Item, gather_items, reading_for
from mozzie.serving.model import Model
from mozzie.tables.samples import read_samples
from mozzie.tables.whereabouts import NOTE, checksum_of, note_photos
from mozzie.tables.writing import write_table
from mozzie.terminal import say

MAX_BUDGET = 500
_QUEUE, _PAGE = "queue.csv", "review.html"

type Paths = str | PathLike[str] | Sequence[str | PathLike[str]]


def review(
    model: str | Path,
    inputs: Paths = (),
    out: str | Path = "review",
    *,
    budget: int = 50,
    random: bool = False,
    seed: int = 0,
    data: Paths = (),
    overrides: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Write `out`/queue.csv and `out`/review.html, and return the queue.

    It holds the `budget` photos among the `inputs` whose labels teach most, or a `random` sample of them. With no
    inputs, `model` is a run folder, and the queue holds its labels that look wrong. `data`, the training table, gives
    the page labelled examples. `overrides` say how tables are read.
    """
    model, out, sources, tables = Path(model), Path(out), _paths(inputs), _paths(data)
    if not 1 <= budget <= MAX_BUDGET:
        raise InputError(f"--budget must be from 1 to {MAX_BUDGET}. For more, review again after training on these.")
    if random and not sources:
        raise InputError("--random draws from new photos. Name them after the model.")
    require_folder(out)
    with replacing([out / name for name in (_QUEUE, _PAGE, NOTE)], [*sources, *tables]):
        if not sources:
            return _write(*_of_run(Run(model), tables, budget, overrides or {}), "suspect", out)
        loaded = Model(model)
        reading = _for_photos(reading_for([loaded.card], overrides or {}))
        if not loaded.card.tasks:
            raise InputError(f"{model} is a detector, which has no classes to review. Name a model folder.")
        labelled, items = read_samples(tables, reading) if tables else None, list(_items(sources, loaded.card, reading))
        Random(seed).shuffle(items)
        entries = (drawn if random else picked)(loaded, items, budget)
        entries = with_examples(entries, labelled, loaded) if labelled else entries
        return _write(entries, loaded.card.tasks, "random" if random else "picked", out)


def _of_run(
    run: Run, tables: Sequence[Path], budget: int, overrides: Mapping[str, Any]
) -> tuple[list[Entry], list[TaskCard]]:
    reading = _for_photos(validate(DataSettings, merge(run.reading, nest(overrides)), "--set"))
    samples = read_samples(tables or run.tables(), reading)
    tasks = [
        TaskCard(name=name, classes=tuple(classes), not_applicable=reading.tasks.get(name, Task()).not_applicable)
        for name, classes in samples.classes.items()
    ]
    entries = suspects(run, samples, tasks, budget)
    if entries and tables and (run.folder / "model").exists():
        entries = with_examples(entries, samples, Model(run.folder))
    return entries, tasks


def _paths(given: Paths) -> list[Path]:
    paths = [Path(each) for each in ([given] if isinstance(given, str | PathLike) else given)]
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"There is no file or folder {missing[0]}.")
    return paths


def _for_photos(reading: DataSettings) -> DataSettings:
    if reading.media != "photos":
        raise InputError("`review` is for photos, and this model or run is for videos.")
    return reading


def _items(sources: Sequence[Path], card: Card, reading: DataSettings) -> Iterable[Item]:
    items: list[Item] = []
    for source in sources:
        if source.is_file() and source.suffix.lower() in TABLE_SUFFIXES:
            items += items_in(read_samples(source, reading, labelled=False))
        else:
            items += gather_items(source, card)
    with utf8_names():  # Before an expert labels a photo that `train` could not read.
        return {(str(path_of(item).resolve()).encode(), item.box): item for item in items}.values()


def _write(entries: Sequence[Entry], tasks: Sequence[TaskCard], selection: str, out: Path) -> pd.DataFrame:
    rows = [(entry.item.name, next(iter(entry.guesses.values()), [""])[0], entry.reason) for entry in entries]
    queue = pd.DataFrame(rows, columns=["file", "guess", "reason"]).assign(selection=selection)
    page = questionnaire(entries, tasks, selection)
    note_photos({checksum_of(path): path for path in (path_of(entry.item) for entry in entries)}, out)
    write_table(queue, out / _QUEUE)
    write_text(out / _PAGE, page)
    use = "`mozzie predict --verified`" if selection == "random" else "`mozzie train`, after the old table"
    found = f"{len(entries):,} photos, {len(page) / 10**6:.1f} MB. Give the table that it saves to {use}."
    say(f"{out / _PAGE}: {found if entries else 'no label looks wrong.'}")
    return queue
