"""The folder that a simulation is written to."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from mozzie.errors import InputError
from mozzie.files import atomic, write_text

MARKER = "simulation.json"
LABELS = "labels.csv"
POSITIONS = "positions.csv.gz"
_MEDIA = "photos/sim-*.jpg", "videos/sim-*.mp4"


def seeded(seed: int) -> np.random.Generator:
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    return np.random.default_rng(seed)


def claim(out: Path, media: str, **settings: object) -> None:
    """Make `out` ready for a simulation. Of an earlier one, only the files that it wrote are removed."""
    if out.exists() and not (out / MARKER).is_file() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is neither an empty folder nor an earlier simulation. Name a new folder.")
    # The table goes first and comes back last, so an interrupted run never looks complete.
    for pattern in (LABELS, POSITIONS, *_MEDIA):
        for path in out.glob(pattern):
            path.unlink()
    write_text(out / MARKER, json.dumps({"simulated": media, **settings}, indent=2) + "\n")
    (out / media).mkdir(exist_ok=True)


def write_labels(out: Path, table: pd.DataFrame) -> Path:
    with atomic(out / LABELS) as draft:
        table.assign(source="simulated").to_csv(draft, index=False)
    return out / LABELS
