"""Detector scores. Each part prints its figures; trained detectors come from the cache where they are in it.

python -m benchmarks.detectors photos DATA --out DIR [--compare]    a table with boxes, or a YOLO folder
python -m benchmarks.detectors videos FOLDER                        labels.csv, and positions.csv.gz as the truth
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mozzie.config.detection import DetectorSettings
from mozzie.config.loading import load_experiment
from mozzie.detection.detector import Detector
from mozzie.experiments.detectors.training import bootstrap_detector
from mozzie.media.photos import read_photo
from mozzie.media.videos import sample_frames

RADIUS = 5  # pixels


def matched(true: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Which true points have a found point of their own within RADIUS."""
    near = cdist(true, found) <= RADIUS
    rows, columns = linear_sum_assignment(~near)
    return np.isin(np.arange(len(true)), rows[near[rows, columns]])


def read_truth(folder: Path) -> pd.DataFrame:
    """The true positions. `still` marks the animals that stay within RADIUS of one place throughout."""
    truth = pd.read_csv(folder / "positions.csv.gz")
    animals = truth.groupby(["video", "animal"])[["x", "y"]]
    return truth.assign(still=(animals.transform("max") - animals.transform("min")).max(axis=1) <= RADIUS)


def report(truth: pd.DataFrame, found: dict[tuple[str, int], np.ndarray]) -> None:
    """Score the points found in each (video, frame)."""
    frames = truth.groupby(["video", "frame"]).indices
    points, still = truth[["x", "y"]].to_numpy(), truth["still"].to_numpy()
    hits = np.concatenate([matched(points[frames[key]], spots) for key, spots in found.items()])
    resting = np.concatenate([still[frames[key]] for key in found])
    print(
        f"{len(hits):,} positions: recall {hits.mean():.4f}, precision {hits.sum() / sum(map(len, found.values())):.4f}"
    )
    if resting.any():
        print(f"{resting.sum():,} positions of animals that never move: recall {hits[resting].mean():.4f}")


def photos(data: Path, out: Path, settings: DetectorSettings, compare: bool) -> None:
    # Imported here so that benchmarks/tracking.py, which measures memory, does not load MLflow.
    from mozzie.experiments.detectors.benchmarking import detector

    started = time.perf_counter()
    models = load_experiment("vectorbrain", "paper").base.compare_detectors if compare else ()
    detector(data, out, overrides={"detector": settings.model_dump()}, compare=models)
    print(f"{time.perf_counter() - started:.0f} s")
    splits, finder = pd.read_csv(out / "splits.csv"), Detector(out)
    root = data if data.is_dir() else data.parent
    pictures = [read_photo(root / file, finder.decoding_side) for file in splits.loc[splits["role"] == "test", "file"]]
    started = time.perf_counter()
    counts = np.array([len(finder.detect(picture)) for picture in pictures])
    print(f"{1000 * (time.perf_counter() - started) / len(counts):.1f} ms a photo, once decoded")
    print(f"Of {len(counts)} test photos, {(counts == 0).sum()} have no box and {(counts > 1).sum()} have several")


def videos(folder: Path, settings: DetectorSettings) -> None:
    names = pd.read_csv(folder / "labels.csv")["video"].tolist()
    started = time.perf_counter()
    finder = Detector(bootstrap_detector([folder / name for name in names], settings))
    print(f"Bootstrap: {time.perf_counter() - started:.0f} s, {finder.folder}")
    found = {
        (name, frame.number): finder.detect(frame.pixels)[:, :2] * frame.pixels.shape[1::-1] - 0.5
        for name in names
        for frame in sample_frames(folder / name, 6)
    }
    report(read_truth(folder), found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("media", choices=["photos", "videos"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/detector"))
    parser.add_argument("--compare", action="store_true", help="also train the paper's five detectors")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a detector setting")
    arguments = parser.parse_args()
    chosen = DetectorSettings(**dict(pair.split("=") for pair in arguments.set))
    if arguments.media == "photos":
        photos(arguments.data, arguments.out, chosen, arguments.compare)
    else:
        videos(arguments.data, chosen)
