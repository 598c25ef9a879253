"""Seconds for each command, and for its function in one running Python process, on a small and a large input.

python -m benchmarks.commands [--only train predict]

The data is simulated, from a seed that nothing was tuned on. Each call starts with an empty cache. Studies run one
fold of `quick` on whole photos without augmentation, and the detector two epochs, so that all but the fits shows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import mozzie
from mozzie.cli import app

SEED = 7
SIZES = {"small": {"specimens": 20, "cohorts": 1}, "large": {"specimens": 160, "cohorts": 5}}
SHORTENED = {
    "max_folds": 1,
    "site_folds": 0,
    "crop": False,
    "augmentation": None,
    "explain": False,
    "detector.epochs": 2,
}
STUDY = ["--profile", "quick", *(f"--set={key}={json.dumps(value)}" for key, value in SHORTENED.items())]


def calls(data: Path) -> dict[str, list[object]]:
    photos, model = data / "photos", "train/model"
    return {
        "check": [photos],
        "train": ["vectorbrain", photos, "--out", "train", *STUDY],
        "ablate": ["vectorbrain", photos, "--out", "ablate", "--only", "full,no_fusion", *STUDY],
        "tune": ["vectorbrain", photos, "--out", "tune", "--trials", 2, *STUDY],
        "detector": [photos, "--out", "detector", *STUDY],
        "predict": [model, photos, "--out", "answers.csv"],
        "review": [model, photos / "photos", "--out", "review", "--random"],
        "evaluate": [model, photos, "--out", "evaluate", "--keep-seen"],
        "export": [model, "--out", "export"],
        "track": [data / "videos", "--out", "track", "--method", "motion"],
    }


def as_command(arguments: list[str]) -> None:
    subprocess.run([sys.executable, "-m", "mozzie", *arguments], check=True, capture_output=True)


def as_function(arguments: list[str]) -> None:
    """The command line's own parser calls the function, so that both get the same arguments."""
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        app(arguments, standalone_mode=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="*", default=list(calls(Path())), help="those that use a model need train")
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as scratch:
        for size, counts in SIZES.items():
            data, started = Path(scratch, size), time.perf_counter()
            mozzie.simulate_photos(data / "photos", SEED, counts["specimens"])
            mozzie.simulate_videos(data / "videos", SEED, cohorts_per_class=counts["cohorts"])
            photos, videos = (len(list(data.rglob(pattern))) for pattern in ("*.jpg", "*.mp4"))
            print(f"{size}: {photos} photos and {videos} videos, simulated in {time.perf_counter() - started:.1f} s")
            for name in only:
                seconds = []
                for interface in as_command, as_function:
                    (folder := data / interface.__name__).mkdir(exist_ok=True)
                    os.environ["MOZZIE_CACHE"] = str(folder / f"cache-{name}")
                    with chdir(folder):
                        started = time.perf_counter()
                        interface([name, *map(str, calls(data)[name])])
                        seconds.append(time.perf_counter() - started)
                print("  {}: command {:.1f} s, function {:.1f} s".format(name, *seconds), flush=True)


if __name__ == "__main__":
    main()
