"""How many crops and rotations of real photos are found by their content, and what else is merged.

python benchmarks/augmented.py PHOTOS SCRATCH
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance

from mozzie.audit.copies import inspect_files
from mozzie.config.data import DataSettings
from mozzie.media.finding import PHOTO_SUFFIXES, find_media
from mozzie.media.photos import read_photo
from mozzie.serving.seen import seen_by, write_seen
from mozzie.tables.samples import Samples, read_samples

KINDS = ("resized", "cropped", "rotated", "cropped, rotated, mirrored and brightened")
COPIES = 240


def altered(photo: Image.Image, kind: str, rng: np.random.Generator) -> Image.Image:
    if kind == "resized":
        return photo.resize((photo.width // 2, photo.height // 2)).transpose(Image.Transpose(rng.integers(7)))
    if "cropped" in kind:
        size = np.array(photo.size) * rng.uniform(0.6, 0.95)
        corner = (photo.size - size) * rng.random(2)
        photo = photo.crop((*corner, *(corner + size)))
    if "rotated" in kind:
        photo = photo.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR, fillcolor=(rng.choice([0, 114, 255]),) * 3)
    if "mirrored" in kind:
        photo = ImageEnhance.Brightness(photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT)).enhance(rng.uniform(0.8, 1.2))
    return photo


def samples_of(files: list[Path], scratch: Path) -> Samples:
    pd.DataFrame({"image": files, "species": "A"}).to_csv(scratch / "table.csv", index=False)
    return read_samples(scratch / "table.csv", DataSettings())


def main(photos: Path, scratch: Path) -> None:
    os.environ["MOZZIE_CACHE"] = str(scratch / "cache")
    scratch.mkdir(parents=True, exist_ok=True)
    files, rng = list(find_media(photos, PHOTO_SUFFIXES)), np.random.default_rng(0)
    started = time.process_time()
    originals = inspect_files(samples_of(files, scratch))
    seconds = time.process_time() - started
    print(f"{len(files):,} photos in {originals.rows['group'].nunique():,} groups: {seconds:.1f} s of CPU")
    write_seen(originals, scratch)
    for _, members in originals.rows.groupby("group")["path"]:
        if len(members) > 1:
            print("merged:", *(Path(path).relative_to(photos) for path in members), sep="\t")

    sources, kinds = rng.choice(len(files), COPIES, replace=False), np.resize(KINDS, COPIES)
    copies = [scratch / f"{number}.jpg" for number in range(COPIES)]
    for source, kind, copy in zip(sources, kinds, copies, strict=True):
        altered(Image.fromarray(read_photo(files[source])), kind, rng).save(copy, quality=75)
    groups = inspect_files(samples_of(files + copies, scratch)).rows["group"].to_numpy()
    found = {
        "found": groups[len(files) :] == groups[sources],
        "known to a model": seen_by(scratch, samples_of(copies, scratch)).files,
    }
    print(pd.DataFrame(found).groupby(kinds).mean().round(3))
    write_seen(samples_of(files[::2], scratch), scratch)
    taken = seen_by(scratch, samples_of(files[1::2], scratch)).files
    print(f"new photos that a model of the others takes for known: {taken.sum()} of {len(taken):,}")


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))
