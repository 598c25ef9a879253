"""Prediction on 12 MP photos against the stock route, from a cold process, and over many photos.

python -m benchmarks.prediction TABLE --out DIR [--only speed cold memory]

TABLE needs boxes and species. A `distilled` model is trained on four fifths of it. The rest is enlarged to 12 MP, with
sensor noise so that the files are as heavy as a phone's.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

import mozzie
from mozzie.datamodules.splits import make_folds
from mozzie.preparation.cropping import cut, fit_square

BOX = ["cx", "cy", "w", "h"]


def set_up(table: Path, out: Path) -> pd.DataFrame:
    rows = pd.read_csv(table)
    rows["image"] = [str(table.resolve().parent / name) for name in rows["image"]]
    unseen = make_folds(rows["specimen"], rows["species"], 5, 0.15, 0)[0] == "test"
    (out / "photos").mkdir(parents=True, exist_ok=True)
    rows[~unseen].to_csv(out / "train.csv", index=False)
    if not (out / "run/model").exists():
        overrides = {"max_folds": 1, "site_folds": 0, "explain": False}
        mozzie.train(
            "vectorbrain", out / "train.csv", out / "run", variant="distilled", profile="quick", overrides=overrides
        )
    large, noise = [], np.random.default_rng(0).integers(-6, 7, (5000, 5000, 1), np.int16)
    for number, name in enumerate(rows["image"][unseen]):
        large.append(out / f"photos/{number}.jpg")
        if not large[-1].exists():
            photo = Image.open(name).convert("RGB")
            pixels = np.array(ImageOps.scale(photo, (12e6 / photo.width / photo.height) ** 0.5))
            noisy = pixels + noise[: pixels.shape[0], : pixels.shape[1]]
            Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(large[-1], quality=92)
    return rows[unseen].assign(image=large)


def speed(photos: pd.DataFrame, out: Path) -> None:
    """The stock YOLOv5s has random weights, so it is timed but its crop is the true box: the best that it could do."""
    import torch

    from mozzie.experiments.shipping import load_network

    threads, model, network = torch.get_num_threads(), mozzie.load(out / "run"), load_network(out / "run/model")
    os.environ |= {"YOLO_CONFIG_DIR": tempfile.mkdtemp(), "YOLO_VERBOSE": "false"}
    open_photo = Image.open
    from ultralytics import YOLO

    Image.open, yolo = open_photo, YOLO("yolov5s.yaml")  # Importing ultralytics patches it.

    def stock() -> list[str]:
        answers = []
        for path, box in zip(photos["image"], photos[BOX].to_numpy(), strict=True):
            rgb = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
            yolo.predict(rgb, imgsz=640, verbose=False)
            torch.set_num_threads(threads)
            with torch.no_grad():
                logits = network(torch.from_numpy(fit_square(cut(rgb, box), model.card.image_size))[None]).logits[0]
            answers.append(model.card.tasks[0].classes[logits.argmax()])
        return answers

    routes = {"stock": stock, "mozzie": lambda: model.predict(photos["image"])["species_guess"].tolist()}
    seconds: dict[str, list[float]] = {name: [] for name in routes}
    for _ in range(3):
        for name, route in routes.items():
            started = time.perf_counter()
            right = (route() == photos["species"].to_numpy()).sum()
            seconds[name].append(time.perf_counter() - started)
            print(f"{name}: {1000 * seconds[name][-1] / len(photos):.1f} ms a photo, {right} of {len(photos)} right")
    print(f"ratio of medians: {median(seconds['stock']) / median(seconds['mozzie']):.1f}")


def command(out: Path, inputs: Path) -> tuple[float, float]:
    """Seconds and peak megabytes. The peak is read inside: a child's rusage starts from its parent's."""
    script = (
        "import atexit, mozzie.cli;"
        "atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]));"
        "mozzie.cli.main()"
    )
    call = [sys.executable, "-c", script, "predict", out / "run", inputs, "--out", out / "answers.csv"]
    started = time.perf_counter()
    peak = subprocess.run(call, capture_output=True, check=True).stdout
    return time.perf_counter() - started, int(peak) / 1024


def cold(photos: pd.DataFrame, out: Path) -> None:
    print(f"one photo, cold: {median(command(out, photos['image'].iloc[0])[0] for _ in range(5)):.2f} s")


def memory(photos: pd.DataFrame, out: Path) -> None:
    for count in 1000, 10_000:
        with tempfile.TemporaryDirectory(dir=out) as folder:
            for number in range(count):
                Path(folder, f"{number}.jpg").hardlink_to(photos["image"].iloc[number % len(photos)])
            print("{:,} photos: {:.0f} s, peak {:.0f} MB".format(count, *command(out, Path(folder))))


if __name__ == "__main__":
    parts = {"cold": cold, "memory": memory, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/prediction"))
    parser.add_argument("--only", nargs="*", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    unseen_photos = set_up(arguments.table, arguments.out)
    for part in arguments.only:
        parts[part](unseen_photos, arguments.out)
