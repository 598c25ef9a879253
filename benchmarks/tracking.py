"""Accuracy, speed and memory of `mozzie track`.

python -m benchmarks.tracking DATA [--only larvae flies speed hour] [--out DIR]

DATA holds larvae/ (labels.csv, positions.csv.gz) and videos/flies/ (FreeClimber's example clip and detections, by
Spierer, Yoon, Zhu and Rand). Tracking runs in a fresh process and an empty cache; the bootstrap is cached.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import pandas as pd

from benchmarks.detectors import read_truth, report
from mozzie.config.detection import DetectorSettings
from mozzie.experiments.animal_tracking import track
from mozzie.experiments.detectors.training import bootstrap_detector

FLY_CLIP, FLY_RATE = "videos/flies/w1118_m_2_1.mov", 29
FLY_CROP = 100, 136, 1112, 380  # FreeClimber looked only here: left, top, width, height.
# Its y is the height above its lowest detection. Its origin in the frame is the commonest offset between its points
# and those of background subtraction.
FLY_ORIGIN = 118, 512.5


def measure(videos: list[Path], out: Path, options: dict) -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MOZZIE_CACHE"] = cache
        started = time.perf_counter()
        frames = track(videos, out, **options)["frames"].sum()
        seconds = time.perf_counter() - started
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{out.name}: {frames:,} frames in {seconds:.1f} s, {frames / seconds:.0f} a second, peak {megabytes:.0f} MB")


def tracked(videos: list[Path], out: Path, **options: object) -> Path:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(measure, videos, out, options).result()
    return out / "tracks.csv"


def by_frame(tracks: pd.DataFrame, truth: pd.DataFrame) -> dict:
    frames, points = tracks.groupby(["video", "frame"]).indices, tracks[["x", "y"]].to_numpy()
    return {key: points[frames.get(key, [])] for key in truth.groupby(["video", "frame"]).indices}


def looped(clip: Path, target: Path, times: int, rate: int = FLY_RATE) -> Path:
    """The clip over and over, without encoding it again."""
    with av.open(target, "w") as output:
        stream, count = None, 0
        for _ in range(times):
            with av.open(clip) as source:
                stream = stream or output.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.pts = packet.dts = round(count / rate / packet.time_base)
                        packet.stream, count = stream, count + 1
                        output.mux(packet)
    return target


def larvae(data: Path, out: Path) -> None:
    folder = data / "larvae"
    videos = [folder / name for name in pd.read_csv(folder / "labels.csv")["video"]]
    detector = bootstrap_detector(videos, DetectorSettings())
    tracks = pd.read_csv(tracked(videos, out / "larvae", detector=detector, overlay=False))
    tracks["video"] = tracks["video"].str.removeprefix(f"{folder}/")
    truth = read_truth(folder)
    report(truth, by_frame(tracks, truth))
    counts = tracks.groupby(["video", "track"]).ngroups, truth.groupby(["video", "animal"]).ngroups
    print("{} tracks of {} animals".format(*counts))


def flies(data: Path, out: Path) -> None:
    clip, (left, top, width, height) = data / FLY_CLIP, FLY_CROP
    theirs = pd.read_csv(clip.with_suffix(".filtered.csv"))
    theirs = theirs.assign(video=str(clip), x=FLY_ORIGIN[0] + theirs["x"], y=FLY_ORIGIN[1] - theirs["y"], still=False)
    for name, options in fly_methods(clip).items():
        tracks = pd.read_csv(tracked([clip], out / f"flies-{name}", frame_rate=FLY_RATE, **options))
        inside = tracks["x"].between(left, left + width) & tracks["y"].between(top, top + height)
        report(theirs, by_frame(tracks[inside], theirs))


def speed(data: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        video = looped(data / FLY_CLIP, Path(scratch) / "flies.mov", 12)
        for method, options in fly_methods(data / FLY_CLIP).items():
            for overlay in False, True:
                tracked([video], out / f"speed-{method}{'-overlay' * overlay}", overlay=overlay, **options)


def hour(data: Path, out: Path) -> None:
    """The clip lasts five seconds. The detector gets its hour at five frames a second, to keep the wait short."""
    for (method, options), rate in zip(fly_methods(data / FLY_CLIP).items(), (FLY_RATE, 5), strict=True):
        with tempfile.TemporaryDirectory() as scratch:
            video = looped(data / FLY_CLIP, Path(scratch) / "flies.mov", -(-720 * rate // FLY_RATE), rate)
            tracked([video], out / f"hour-{method}", overlay=False, **options)


def fly_methods(clip: Path) -> dict[str, dict]:
    return {"motion": {"method": "motion"}, "detector": {"detector": bootstrap_detector([clip], DetectorSettings())}}


if __name__ == "__main__":
    parts = {"larvae": larvae, "flies": flies, "speed": speed, "hour": hour}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=["larvae", "flies", "speed"])
    parser.add_argument("--out", type=Path, default=Path("runs/tracking"))
    arguments = parser.parse_args()
    for part in arguments.only:
        parts[part](arguments.data, arguments.out)
