"""Times the reading of a large table, the copy search, cropping and video sampling.

    python benchmarks/reading.py table SCRATCH [--rows 500000]
    python benchmarks/reading.py copies SCRATCH PHOTOS [--count 50000]
    python benchmarks/reading.py prepare TABLE
    python benchmarks/reading.py video VIDEO

The first two write their input under SCRATCH, and reuse it.
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from mozzie.audit.copies import inspect_files
from mozzie.config.data import DataSettings
from mozzie.datamodules.splits import make_folds
from mozzie.media.finding import PHOTO_SUFFIXES, find_media
from mozzie.media.photos import read_photo
from mozzie.media.videos import sample_frames
from mozzie.preparation.inputs import prepare_photos
from mozzie.tables.samples import read_samples


@contextmanager
def timed(work: str) -> Iterator[None]:
    start, used = time.perf_counter(), time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    seconds = f"{time.perf_counter() - start:.1f} s, {time.process_time() - used:.1f} s of CPU"
    print(f"{work}: {seconds}, peak memory so far {peak:.0f} MB")


def table(scratch: Path, rows: int) -> None:
    path = scratch / f"table-{rows}" / "labels.csv"
    if not path.exists():
        rng = np.random.default_rng(0)
        files = [f"{number // 1000}/{number}.jpg" for number in range(rows)]
        for file in files:
            (path.parent / file).parent.mkdir(parents=True, exist_ok=True)
            (path.parent / file).touch()
        specimens = np.arange(rows) // 2
        labels = {"species": list("ABCDEFG"), "sex": ["F", "M", "N/A"], "abdomen": ["UF", "FF", "G", ""]}
        columns = {task: rng.choice(classes, rows)[specimens] for task, classes in labels.items()}
        boxes = {name: rng.uniform(0.3, 0.5, rows).round(4) for name in ("cx", "cy", "w", "h")}
        pd.DataFrame({"image": files, "specimen": specimens, **columns, **boxes}).to_csv(path, index=False)
    with timed(f"read {rows:,} rows"):
        samples = read_samples(path, DataSettings())
    with timed("split into five folds"):
        make_folds(samples.rows["group"], samples.rows["species"], 5, 0.15, 0)


def copies(scratch: Path, photos: Path, count: int) -> None:
    """Distinct photos are mosaics of four real ones; every tenth is a posed, resized, recompressed copy."""
    path = scratch / f"copies-{count}" / "labels.csv"
    origins = np.arange(count) - (np.arange(count) % 10 == 9)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        tiles = [
            Image.fromarray(read_photo(file, 128)).resize((128, 128)) for file in find_media(photos, PHOTO_SUFFIXES)
        ]
        mosaic = Image.new("RGB", (256, 256))
        for number, origin in enumerate(origins):
            if number == origin:
                for place, tile in enumerate(rng.choice(len(tiles), 4)):
                    mosaic.paste(tiles[tile], (128 * (place % 2), 128 * (place // 2)))
                mosaic.save(path.parent / f"{number}.jpg", quality=90)
            else:
                copy = mosaic.transpose(Image.Transpose(rng.integers(7))).resize((170, 170))
                copy.save(path.parent / f"{number}.jpg", quality=60)
        pd.DataFrame({"image": [f"{number}.jpg" for number in range(count)], "species": "A"}).to_csv(path, index=False)
    samples = read_samples(path, DataSettings())
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MOZZIE_CACHE"] = cache
        for run in ("first", "repeated"):
            with timed(f"{run} search of {count:,} photos"):
                groups = inspect_files(samples).rows["group"].to_numpy()
    copied = origins != np.arange(count)
    print(f"copies found: {(groups == groups[origins])[copied].sum():,} of {copied.sum():,}")
    print(f"distinct photos merged: {(~copied).sum() - len(set(groups[~copied])):,}")


def prepare(table: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MOZZIE_CACHE"] = cache
        with timed("read and search"):
            samples = inspect_files(read_samples(table, DataSettings()))
        with timed(f"crop {len(samples.rows):,} photos into the cache"):
            prepare_photos(samples, 240, None)


def video(path: Path) -> None:
    with timed("sample 32 frames"):
        frames = sample_frames(path, 32)
    print(f"the last is frame {frames[-1].number:,}, at {frames[-1].time} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for run, paths, sizes in (
        (table, ["scratch"], {"--rows": 500_000}),
        (copies, ["scratch", "photos"], {"--count": 50_000}),
        (prepare, ["table"], {}),
        (video, ["path"], {}),
    ):
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        for name in paths:
            command.add_argument(name, type=Path)
        for name, default in sizes.items():
            command.add_argument(name, type=int, default=default)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
