"""Finding every insect. DATA has true boxes, which score the result.

python -m benchmarks.insects unboxed DATA [--tray DIR]   learn a finder with the boxes withheld; --tray first shrinks
                                                         each photo onto a large plain tray, in DIR
python -m benchmarks.insects sheets DATA MODEL           sheets of 30 photos, against one by one
python -m benchmarks.insects cards DATA DETECTOR         the held-out cards of `mozzie detector`, enlarged to 12 MP
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import mozzie
from mozzie.config.data import BOX_COLUMNS, DataSettings
from mozzie.config.loading import load_experiment
from mozzie.detection.annotations import read_annotations
from mozzie.detection.boxes import overlaps, transformed, zoomed
from mozzie.detection.detector import Detector
from mozzie.experiments.detectors.unboxed import learn_finder
from mozzie.media.photos import read_photo
from mozzie.preparation.cropping import crop_photo

TRAY = 2000, 1500


def onto_trays(rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Each photo at an eighth to a fifth of the tray's width. The table that is saved has no boxes."""
    rng, placed = np.random.default_rng(0), []
    folder.mkdir(parents=True, exist_ok=True)
    for number, row in enumerate(rows.to_dict("records")):
        photo, tray = Image.fromarray(read_photo(Path(row["path"]))), Image.new("RGB", TRAY, (225, 225, 225))
        photo.thumbnail((side := TRAY[0] * rng.uniform(1 / 8, 1 / 5), side))
        left, top = rng.integers(np.subtract(TRAY, photo.size)).tolist()
        tray.paste(photo, (left, top))
        tray.save(path := folder / f"{number}.jpg", quality=95)
        box = transformed(np.array([[row[name] for name in BOX_COLUMNS]]), photo.size, (left, top))[0] / (TRAY * 2)
        fresh = {"path": str(path), "image": path.name, "digest": row["digest"] + "tray"}
        placed.append(row | fresh | dict(zip(BOX_COLUMNS, box, strict=True)))
    pd.DataFrame(placed).filter(["image", "species", "sex"]).to_csv(folder / "labels.csv", index=False)
    return pd.DataFrame(placed)


def unboxed(rows: pd.DataFrame, profile: str) -> None:
    started = time.perf_counter()
    folder, reason = learn_finder(rows[["path", "digest"]], load_experiment("vectorbrain", profile).base.detector)
    print(f"{time.perf_counter() - started:.0f} s: {reason}")
    if folder:
        finder = Detector(folder)
        crops = [crop_photo(Path(path), 224, detector=finder) for path in rows["path"]]
        found = np.array([crop.box or (0, 0, 0, 0) for crop in crops])
        overlap = np.diag(overlaps(found, rows[BOX_COLUMNS].to_numpy()))
        print(f"IoU of at least 0.5 on {(overlap >= 0.5).mean():.1%} of {len(rows)} photos; mean {overlap.mean():.2f}")


def sheets(rows: pd.DataFrame, model: Path) -> None:
    loaded, rows = mozzie.load(model), rows.sample(90, random_state=0)
    task = loaded.card.tasks[0].name
    alone = loaded.predict(rows["path"].tolist())[f"{task}_guess"].to_numpy()
    together, counts = np.full(len(rows), "", object), []
    for start in range(0, len(rows), 30):
        sheet = Image.new("RGB", (6 * 640, 5 * 640), (225, 225, 225))
        for place, path in enumerate(rows["path"][start : start + 30]):
            photo = read_photo(Path(path))
            sheet.paste(Image.fromarray(zoomed(photo, 640 / max(photo.shape))), (place % 6 * 640, place // 6 * 640))
        found = loaded.predict(np.array(sheet), per="insect")
        counts.append(len(found))
        together[start + (found["cy"] * 5).astype(int) * 6 + (found["cx"] * 6).astype(int)] = found[f"{task}_guess"]
    right = [f"{np.mean(guesses == rows[task]):.1%}" for guesses in (together, alone)]
    print(f"Counts {counts}; {task} right on sheets {right[0]}, one by one {right[1]}")


def cards(rows: pd.DataFrame, folder: Path) -> None:
    held_out = pd.read_csv(folder / "splits.csv").query("role == 'test'")["file"]
    finder, errors, seconds = Detector(folder, threads=1), [], []
    with tempfile.TemporaryDirectory() as scratch:
        for path, boxes in rows[rows["file"].isin(held_out)].groupby("path"):
            card = read_photo(Path(str(path)))
            Image.fromarray(zoomed(card, 4000 / max(card.shape))).save(large := Path(scratch, "card.jpg"), quality=90)
            started = time.process_time()
            errors.append(abs(len(finder.detect_all(large)) / len(boxes) - 1))
            seconds.append(time.process_time() - started)
    print(f"{len(errors)} cards: median count error {np.median(errors):.1%}, {np.median(seconds):.2f} s of one core")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["unboxed", "sheets", "cards"])
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("--tray", type=Path)
    parser.add_argument("--profile", default="quick")
    arguments = parser.parse_args()
    table = read_annotations(arguments.data, DataSettings()).rows
    if arguments.part == "unboxed":
        unboxed(onto_trays(table, arguments.tray) if arguments.tray else table, arguments.profile)
    else:
        {"sheets": sheets, "cards": cards}[arguments.part](table, arguments.model)
