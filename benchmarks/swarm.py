"""Compare simulated flight with a real swarm, and measure how hard each video scenario is.

    python benchmarks/swarm.py anopheles_swarm.csv

The table holds Denis and Roux's 3D tracks of swarming Anopheles, in metres and seconds, separated by semicolons.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mozzie.simulate.flight import FPS, SCENARIOS, VIEW_METRES, fly

SIZE = 320, 240
VIDEOS = 600  # per class: one half to fit the observers on, the other to score them


def describe(tracks: Iterable[NDArray[np.float64]]) -> dict[str, float]:
    """Percentiles of speed and turning in flight, from (frame, xy) tracks in metres."""
    speeds, turns = [], []
    for track in tracks:
        steps = np.diff(track @ [1, 1j])
        steps = steps[steps != 0]
        speeds.append(np.abs(steps) * FPS)
        turns.append(np.abs(np.angle(steps[1:] / steps[:-1], deg=True)) * FPS)
    measures = {"m/s": np.concatenate(speeds), "deg/s": np.concatenate(turns)}
    return {f"{unit} {q}%": np.percentile(values, q) for unit, values in measures.items() for q in (10, 50, 90)}


def real_tracks(swarm: pd.DataFrame, axes: str) -> Iterable[NDArray[np.float64]]:
    for _, track in swarm.groupby("object"):
        times = np.arange(track["time"].min(), track["time"].max(), 1 / FPS)
        yield np.column_stack([np.interp(times, track["time"], track[f"{axis}Splined"]) for axis in axes])


def difficulty(classes: list[NDArray[np.float64]]) -> dict[str, float]:
    """The accuracy of observers who know the true positions."""
    half = VIDEOS // 2
    cells = [(positions // 20 @ [SIZE[1] // 20, 1]).astype(int) for positions in classes]
    control, infected = (np.bincount(cell[:half].ravel(), minlength=SIZE[0] * SIZE[1] // 400) + 1 for cell in cells)
    evidence = np.concatenate([np.log(infected / control)[cell[half:]].sum(axis=-1) for cell in cells])
    truth = np.repeat([False, True], half)

    moving = np.array([np.diff(positions, axis=1).any(axis=-1) for positions in classes])
    take_offs = moving[:, :, 1:] & ~moving[:, :, :-1]
    bouts = np.stack([moving.mean(axis=(2, 3)), take_offs.mean(axis=(2, 3))], axis=-1)
    observer = make_pipeline(StandardScaler(), LogisticRegression()).fit(bouts[:, :half].reshape(-1, 2), truth)
    return {
        "one frame": ((evidence > 0) == truth[:, None]).mean(),
        "all frames": ((evidence.mean(axis=1) > 0) == truth).mean(),
        "bouts": observer.score(bouts[:, half:].reshape(-1, 2), truth),
        "time in flight": moving.mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("swarm", type=Path)
    swarm = pd.read_csv(parser.parse_args().swarm, sep=";")
    flight = {f"real, seen in {axes}": describe(real_tracks(swarm, axes)) for axes in ("XY", "XZ", "YZ")}
    rng, scenarios = np.random.default_rng(0), {}
    for name, behaviours in SCENARIOS.items():
        classes = [fly(rng, behaviour, VIDEOS, 12 * FPS, SIZE) for behaviour in behaviours.values()]
        scenarios[name] = difficulty(classes)
        for label, positions in zip(behaviours, classes, strict=True):
            metres = positions[:40].swapaxes(1, 2).reshape(-1, 12 * FPS, 2) * VIEW_METRES / SIZE[0]
            flight[f"simulated {name}, {label}"] = describe(metres)
    for table in (flight, scenarios):
        print(pd.DataFrame(table).T.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
