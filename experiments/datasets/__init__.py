"""A data set as a study sees it. All that differs between photos and videos is in their two files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mozzie.audit.copies import inspect_files
from mozzie.config.settings import Settings
from mozzie.errors import InputError
from mozzie.experiments.datasets.labelled_set import LabelledSet
from mozzie.experiments.datasets.photo_set import PhotoSet
from mozzie.experiments.datasets.video_set import VideoSet
from mozzie.experiments.stopwatch import Stopwatch
from mozzie.tables.notes import some
from mozzie.tables.samples import read_samples

type Data = str | Path | Sequence[str | Path]

_KINDS: dict[str, type[LabelledSet]] = {"photos": PhotoSet, "videos": VideoSet}


def data_paths(data: Data) -> list[Path]:
    return [Path(each) for each in ([data] if isinstance(data, str | Path) else data)]


def open_dataset(data: Data, settings: Settings, stopwatch: Stopwatch | None = None) -> LabelledSet:
    stopwatch, paths = stopwatch or Stopwatch(), data_paths(data)
    with stopwatch.stage("reading"):
        samples = inspect_files(read_samples(paths, settings), settings.folds)
    usable = {task: names for task, names in samples.classes.items() if len(names) > 1}
    if not usable:
        raise InputError(f"{some(paths)} has one class only, so there is nothing to tell apart.")
    left_out = [f"The task {task} is left out: it has one class only." for task in samples.classes.keys() - usable]
    samples = replace(samples, classes=usable, notes=(*samples.notes, *left_out))
    return _KINDS[settings.media](samples, settings, stopwatch)
