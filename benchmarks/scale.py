"""Time, memory and cache of `mozzie train --profile quick` on many photos, with an encoder too small to matter.

python -m benchmarks.scale SCRATCH [--photos 10000 100000]

The photos are drawn blobs, two to a specimen, with boxes and three tasks. They are cropped to the usual 224 px.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import timm
from timm.models._hub import save_for_hf

SIDE = 160
ENCODER = {"patch_size": 32, "depth": 2}


def draw_photos(folder: Path, count: int) -> Path:
    rng, rows = np.random.default_rng(0), []
    (folder / "photos").mkdir(parents=True)
    for number in range(count):
        if number % 2 == 0:
            species, sex, stage = rng.integers((6, 2, 3)).tolist()
        picture = cv2.resize(rng.integers(60, 256, (8, 8, 3), np.uint8), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        centre, colour = rng.integers(50, SIDE - 50, 2), (40 * species, 200 * sex, 100 * stage)
        cv2.ellipse(picture, centre.tolist(), (36, 20), rng.uniform(0, 180), 0, 360, colour, cv2.FILLED)
        cv2.imwrite(folder / (name := f"photos/{number}.jpg"), picture)
        labels = f"species {species}", "FM"[sex], f"stage {stage}"
        rows.append((name, f"S{number // 2}", *labels, *centre / SIDE, 0.5, 0.5))
    columns = ["image", "specimen", "species", "sex", "abdomen", "cx", "cy", "w", "h"]
    table = pd.DataFrame(rows, columns=columns)
    table.assign(abdomen=table["abdomen"].where(table["sex"] == "F")).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def measure(folder: Path, count: int) -> None:
    table = folder / "labels.csv" if (folder / "labels.csv").exists() else draw_photos(folder, count)
    save_for_hf(timm.create_model("test_vit", **ENCODER), folder / "encoder", model_args=ENCODER)
    call = ["train", "vectorbrain", table, "--out", "run", "--profile", "quick", "--set", "backbone=encoder"]
    environment, started = os.environ | {"MOZZIE_CACHE": str(folder / "cache")}, time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "mozzie", *call], cwd=folder, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The training failed.")
    cache = sum(path.stat().st_size for path in (folder / "cache").rglob("*"))
    times = f"{time.perf_counter() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{count:,} photos: {times}, {memory / 1e9:.2f} GB of memory, {cache / 1e9:.2f} GB of cache")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scratch", type=Path, help="a new folder")
    parser.add_argument("--photos", type=int, nargs="+", default=[10_000, 100_000])
    given = parser.parse_args()
    for photos in given.photos:
        measure(given.scratch.resolve() / str(photos), photos)
