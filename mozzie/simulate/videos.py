"""Videos of mosquitoes in a cage, with their true positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.errors import InputError
from mozzie.simulate.flight import ANIMALS, FPS, SCENARIOS, fly
from mozzie.simulate.output import POSITIONS, claim, seeded, write_labels
from mozzie.terminal import progress

_PATCH = np.arange(-4, 5)  # pixels around an animal that it can darken


@dataclass(frozen=True)
class Cage:
    """The look of one cohort's recordings. It is drawn without knowledge of the class."""

    brightness: NDArray[np.float32]
    tint: tuple[int, int]  # the U and V planes
    flicker: float
    noise: float


def simulate_videos(
    out: str | Path,
    seed: int = 0,
    scenario: str = "position",
    cohorts_per_class: int = 10,
    videos_per_cohort: int = 2,
    seconds: float = 12.0,
    size: tuple[int, int] = (320, 240),
) -> Path:
    """Write videos, `positions.csv.gz` and `labels.csv` to `out`, and return the path of the last."""
    if scenario not in SCENARIOS:
        raise InputError(f"There is no scenario '{scenario}'. Choose from {', '.join(SCENARIOS)}.")
    frames = round(seconds * FPS)
    if min(cohorts_per_class, videos_per_cohort, frames) < 1:
        raise InputError("A simulation needs at least one cohort per class, one video per cohort and one frame.")
    if min(size) < 32 or size[0] % 2 or size[1] % 2:
        raise InputError(f"Width and height must be even and at least 32, not {size[0]} and {size[1]}.")
    out, rng = Path(out), seeded(seed)
    claim(out, "videos", seed=seed, scenario=scenario)

    behaviours = SCENARIOS[scenario]
    flights = {
        label: iter(fly(rng, behaviour, cohorts_per_class * videos_per_cohort, frames, size))
        for label, behaviour in behaviours.items()
    }
    frame, animal = np.divmod(np.arange(frames * ANIMALS), ANIMALS)
    rows, truth = [], []
    labels = rng.permutation(list(behaviours) * cohorts_per_class).tolist()
    for cohort, label in enumerate(progress(labels, "Simulating videos"), start=1):
        cage = _build_cage(rng, size)
        for take in range(1, videos_per_cohort + 1):
            name = f"videos/sim-{cohort:02d}-{take}.mp4"
            positions = next(flights[label])
            _encode(out / name, _film(rng, cage, positions), cage)
            x, y = positions.reshape(-1, 2).round(2).T
            rows.append({"video": name, "label": label, "cohort": f"{scenario}{seed}-cage{cohort:02d}"})
            truth.append(pd.DataFrame({"video": name, "frame": frame, "animal": animal, "x": x, "y": y}))
    pd.concat(truth).to_csv(
        out / POSITIONS, index=False, compression={"method": "gzip", "compresslevel": 3, "mtime": 0}
    )
    return write_labels(out, pd.DataFrame(rows))


def _build_cage(rng: np.random.Generator, size: tuple[int, int]) -> Cage:
    width, height = size
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    lamp_x, lamp_y = rng.uniform(-0.7, 0.7, 2)
    light = rng.uniform(175, 220) * np.exp(-rng.uniform(0.05, 0.13) * ((x - lamp_x) ** 2 + (y - lamp_y) ** 2))
    light *= 1 + 0.025 * cv2.resize(rng.normal(size=(4, 5)), size, interpolation=cv2.INTER_CUBIC)
    mesh = rng.uniform(1.0, 1.6)
    light *= 1 + 0.008 * (np.sin(x * width / 2 * mesh) + np.sin(y * height / 2 * mesh))

    # Clutter is far larger or longer than an animal, and paler: a sleeve, a feeder, tape, seams and the frame.
    shade = np.full((height, width), 200, np.uint8)

    def somewhere() -> list[int]:
        return [int(rng.uniform(0.1, 0.9) * side) for side in size]

    cv2.circle(shade, somewhere(), int(height * rng.uniform(0.13, 0.2)), 178, 3, cv2.LINE_AA)
    cv2.circle(shade, somewhere(), max(9, int(height * rng.uniform(0.05, 0.08))), 172, -1, cv2.LINE_AA)
    tape = cv2.boxPoints((somewhere(), (max(30, width / 7), max(11, height / 16)), rng.uniform(0, 180)))
    cv2.fillConvexPoly(shade, tape.astype(np.int32), int(rng.choice([180, 216])), cv2.LINE_AA)
    for _ in range(2):
        cv2.line(shade, (somewhere()[0], 0), (somewhere()[0], height), 186, 2, cv2.LINE_AA)
    cv2.rectangle(shade, (0, 0), (width - 1, height - 1), int(rng.uniform(115, 150)), max(2, height // 40))
    brightness = (light * cv2.GaussianBlur(shade, (0, 0), 1.0) / 200).astype(np.float32)
    tint = int(rng.uniform(119, 135)), int(rng.uniform(122, 135))
    return Cage(brightness, tint, flicker=rng.uniform(0.005, 0.02), noise=rng.uniform(1.0, 2.0))


def _film(rng: np.random.Generator, cage: Cage, positions: NDArray[np.float64]) -> Iterator[NDArray[np.uint8]]:
    """The brightness of each frame. There is no motion blur: it would let one frame tell flight from rest."""
    height, width = cage.brightness.shape
    grain = cage.noise * rng.standard_normal((2 * height, 2 * width), dtype=np.float32)
    exposure, beat = rng.uniform(0.96, 1.04), rng.uniform(0.5, 2.5)
    darkness = rng.uniform(0.68, 0.85, (ANIMALS, 1, 1))
    length = rng.uniform(2.1, 2.6, (ANIMALS, 1, 1))
    facing = np.exp(2j * np.pi * rng.random(ANIMALS))
    points = positions[..., 0] + 1j * positions[..., 1]
    for frame, (now, step) in enumerate(zip(points, np.diff(points, axis=0, prepend=points[:1]), strict=True)):
        facing = np.where(step == 0, facing, np.exp(1j * np.angle(step)))
        columns = now.real.round().astype(int)[:, None, None] + _PATCH
        rows = now.imag.round().astype(int)[:, None, None] + _PATCH[:, None]
        offset = (columns + 1j * rows - now[:, None, None]) / facing[:, None, None]
        body = np.exp(-(((offset.real / length) ** 2 + (offset.imag / 1.7) ** 2) ** 1.5))
        picture = cage.brightness * float(exposure * (1 + cage.flicker * np.sin(beat * frame)))
        np.multiply.at(picture, (rows, columns), (1 - darkness * body).astype(np.float32))
        top, left = rng.integers((height, width))
        yield np.asarray(cv2.convertScaleAbs(picture + grain[top : top + height, left : left + width]), np.uint8)


def _encode(path: Path, pictures: Iterator[NDArray[np.uint8]], cage: Cage) -> None:
    height, width = cage.brightness.shape
    colour = np.repeat(np.array(cage.tint, np.uint8), height * width // 4).reshape(-1, width)
    with av.open(path, "w") as container:
        # One thread, so that a seed gives the same bytes whatever the number of cores.
        options = {"preset": "superfast", "crf": "23", "threads": "1"}
        stream = container.add_stream("libx264", FPS, options, width=width, height=height, pix_fmt="yuv420p")
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.vstack([picture, colour]), format="yuv420p")))
        container.mux(stream.encode())
