"""Accuracy and speed of `mozzie track`, and whether a fault of the rig can pass for a class.

python -m benchmarks.tracking DATA [--only cases touching larvae flies speed crowd null] [--method motion detector]

DATA holds cases/, larvae/ and videos/; docs/benchmarks.md credits their makers. Times are this process's CPU time, with
an empty cache of tracks and the detector learnt beforehand.
"""

import argparse
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import av
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import mozzie
from mozzie.environment import cache_dir
from mozzie.media.videos import stream_frames
from tests import rigs

TUBES = "videos/tubes/arena_10x2.mp4"
CASES = [
    *((f"cases/video_{name}/{name}.mp4", {}) for name in ("clock", "bump", "hand", "reflection", "wells")),
    ("cases/video_reflection/reflection.mp4", {"region": "48,0,272,240"}),
    ("cases/video_joined/joined.ts", {}),
    (TUBES, {}),
    (TUBES, {"arenas": "10x2"}),
]
# FreeClimber's y is the height above its lowest detection. Its origin is the commonest offset between its points
# and those of background subtraction.
FLY_ORIGIN = 118, 512.5


def matched(truth: pd.DataFrame, tracks: pd.DataFrame, within: float) -> pd.Series:
    """For each row of `truth`, the number of a track that is so near in its frame, or -1."""
    places, found = (table[["x", "y", "frame"]] * [1, 1, 1e4] for table in (truth, tracks))
    distances, nearest = KDTree(found).query(places)
    numbers = tracks.get("track", tracks["frame"]).to_numpy()[nearest]
    return pd.Series(np.where(distances <= within, numbers, -1), truth.index)


def cases(data: Path, out: Path, track) -> None:
    for name, options in CASES:
        row = track([data / name], out, **options).iloc[0]
        print(name, options, "{seconds:.1f} s, {animals:.2f} animals, {mean_speed:.1f} px/s, {verdict}".format(**row))


def touching(data: Path, out: Path, track) -> None:
    for name, truth in pd.read_csv(data / "videos/touching/positions.csv").groupby("video"):
        count = track([data / "videos/touching" / name], out)["tracks"][0]
        for within in 20, 35:  # A fly is about 70 px long.
            numbers = matched(truth, pd.read_csv(out / "tracks.csv"), within)
            pairs = len(set(zip(truth["animal"][numbers >= 0], numbers[numbers >= 0], strict=True)))
            print(f"{name}: {count} tracks, {pairs} pairs of fly and track; {(numbers >= 0).mean():.1%} in {within} px")


def larvae(data: Path, out: Path, track) -> None:
    truth = pd.read_csv(data / "larvae/positions.csv.gz")
    count = track([data / "larvae" / name for name in truth["video"].unique()], out)["tracks"].sum()
    tracks = pd.read_csv(out / "tracks.csv")
    for table in truth, tracks:
        table["frame"] += 1000 * pd.factorize(table["video"])[0]
    found = matched(truth, tracks, 5) >= 0
    still = truth.groupby(["video", "animal"])[["x", "y"]].transform(np.ptp).max(axis=1) < 10
    right = (matched(tracks, truth, 5) >= 0).mean()
    print(f"{count} tracks; found {found.mean():.2%}, of still ones {found[still].mean():.2%}; precision {right:.2%}")


def flies(data: Path, out: Path, track) -> None:
    clip = data / "videos/flies/w1118_m_2_1.mov"
    theirs = pd.read_csv(clip.with_suffix(".filtered.csv"))
    theirs = theirs.assign(x=FLY_ORIGIN[0] + theirs["x"], y=FLY_ORIGIN[1] - theirs["y"])
    track([clip], out)
    ours = pd.read_csv(out / "tracks.csv")
    found, shared = ((matched(*tables, 5) >= 0).mean() for tables in ((theirs, ours), (ours, theirs)))
    print(f"FreeClimber's detections found: {found:.1%}; ours that it also has: {shared:.1%}")


def timed(video: Path, out: Path, track) -> str:
    track([video], out)
    shutil.rmtree(cache_dir("tracks"))
    started = time.process_time()
    with av.open(video) as container:
        frames = sum(1 for _ in container.decode(video=0))
    decoded = time.process_time()
    row = track([video], out).iloc[0]
    bare, ours = decoded - started, time.process_time() - decoded
    return (
        f"{row['animals']:.1f} animals, {frames} frames: {ours:.2f} s, bare decoding {bare:.2f} s, {ours / bare:.1f}x"
    )


def speed(data: Path, out: Path, track) -> None:
    print(timed(data / TUBES, out, track))


def crowd(data: Path, out: Path, track) -> None:
    floor = np.full((960, 1280), 200, np.float32)
    for count in 125, 250, 500:
        centres = np.random.default_rng(0).uniform((50, 50), (1230, 910), (count, 2)) @ (1, 1j)
        pictures = (rigs.with_animals(floor, *rigs.circling(centres, 40, frame)) for frame in range(100))
        print(count, timed(rigs.save(out / f"crowd{count}.mp4", pictures), out, track))


def null(data: Path, out: Path, track) -> None:
    """Both classes are encoded again, and only one gets the fault."""
    faults = {"clock": rigs.written(rigs.clock, (10, 20), 0.4, 20), "knock": rigs.knocked(6, 4, at=100)}
    for name, fault in faults.items():
        table = mozzie.simulate_videos(out / name, scenario="null")
        for video, label in pd.read_csv(table)[["video", "label"]].itertuples(index=False):
            frames = list(stream_frames(table.parent / video, grey=True))
            pictures = (fault(each.pixels, each.number) if label == "infected" else each.pixels for each in frames)
            rigs.save(table.parent / video, pictures, rate=15)
        settings = {"profile": "quick", "only": ["kinematics"], "overrides": {"detector.epochs": 15}}
        mozzie.ablate("dengue", table, out / f"{name}-run", **settings)
        print(
            name,
            pd.read_csv(out / f"{name}-run/predictions.csv").query("variant == 'kinematics'")["status"].value_counts(),
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cases, touching, larvae, flies, speed, crowd, null)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts)[:-1])
    parser.add_argument("--method", nargs="+", choices=["motion", "detector"], default=["motion", "detector"])
    arguments = parser.parse_args()
    for part in arguments.only:
        for method in arguments.method[: 1 if part == "null" else 2]:
            print(f"== {part}, {method}", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                parts[part](arguments.data, Path(scratch), partial(mozzie.track, method=method, overlay=False))
