"""Photos of single insects on a tray, several views of each."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from mozzie.errors import InputError
from mozzie.simulate.anatomy import SPECIES, Pen, Species, draw_insect, individual
from mozzie.simulate.output import claim, seeded, write_labels
from mozzie.terminal import progress

_SEXES = {"Female": 0.72, "Male": 0.28}
_ABDOMENS = {"Unfed": 0.44, "Fully Fed": 0.33, "Gravid": 0.23}
_TRAYS = {"north": (214, 214, 208), "lake": (196, 206, 216), "valley": (216, 206, 186), "town": (198, 208, 196)}
_UNLABELLED = {"sex": 0.06, "abdomen": 0.1}
_OVERSAMPLING = 2  # legs and hairs are thinner than a pixel


def simulate_photos(out: str | Path, seed: int = 0, specimens: int = 220, size: int = 320) -> Path:
    """Write photos and `labels.csv` to `out`, and return the path of the table."""
    if specimens < len(SPECIES) or size < 32:
        raise InputError(f"A simulation needs at least {len(SPECIES)} specimens, and photos of at least 32 pixels.")
    out, rng = Path(out), seeded(seed)
    claim(out, "photos", seed=seed)
    rows = []
    for number, truth in enumerate(progress(_population(rng, specimens), "Simulating photos"), start=1):
        insect, anatomy_seed = individual(rng, SPECIES[truth["species"]]), int(rng.integers(2**32))
        labels = truth | {task: "" for task, share in _UNLABELLED.items() if rng.random() < share}
        site = labels.pop("site")
        for view in range(1, rng.integers(2, 4) + 1):
            name = f"photos/sim-{number:04d}-{view}.jpg"
            picture, box = _photograph(rng, insect, anatomy_seed, truth, size)
            Image.fromarray(picture).save(out / name, quality=90)
            rows.append({"image": name, "specimen": f"S{seed}-{number:04d}", **labels, **box, "site": site})
    return write_labels(out, pd.DataFrame(rows))


def _population(rng: np.random.Generator, specimens: int) -> list[dict[str, str]]:
    species = _deal(rng, {name: kind.share for name, kind in SPECIES.items()}, specimens)
    mosquitoes = sum(SPECIES[name].mosquito for name in species)
    sexes = _deal(rng, _SEXES, mosquitoes)
    abdomens = _deal(rng, _ABDOMENS, sexes.count("Female"))
    population = []
    for name in species:
        sex = sexes.pop() if SPECIES[name].mosquito else ""
        population.append({"species": name, "sex": sex, "abdomen": abdomens.pop() if sex == "Female" else ""})
    # Sites take turns within each combination of labels, so that the tray says nothing about any of them.
    for turn, specimen in enumerate(sorted(population, key=lambda labels: tuple(labels.values()))):
        specimen["site"] = list(_TRAYS)[turn % len(_TRAYS)]
    return population


def _deal(rng: np.random.Generator, shares: Mapping[str, float], count: int) -> list[str]:
    """`count` names in random order: up to three of each, and the rest by their shares."""
    names = list(shares) * min(3, count // len(shares))
    rest = count - len(names)
    edges = np.cumsum(list(shares.values()))
    names += [list(shares)[index] for index in np.searchsorted(edges, (np.arange(rest) + 0.5) / max(rest, 1))]
    return [str(name) for name in rng.permutation(names)]


def _photograph(
    rng: np.random.Generator, insect: Species, anatomy_seed: int, truth: Mapping[str, str], size: int
) -> tuple[NDArray[np.uint8], dict[str, float]]:
    side = size * _OVERSAMPLING
    scale = side * rng.uniform(0.27, 0.37) * insect.size
    slack = max(0, side / 2 - 0.95 * scale)
    centre = complex(*(side / 2 + rng.uniform(-slack, slack, 2)))
    squash = rng.choice([-1, 1]) * rng.uniform(0.75, 1)  # seen at a slant, and from either side
    pen = Pen(_tray(rng, truth["site"], side), centre, scale, rng.uniform(0, 2 * np.pi), squash)
    draw_insect(pen, np.random.default_rng(anatomy_seed), insect, truth["sex"], truth["abdomen"])

    sharp = cv2.resize(pen.canvas, (size, size), interpolation=cv2.INTER_AREA)
    focused = cv2.GaussianBlur(sharp, (0, 0), size / 320 * rng.uniform(0.3, 1.0))
    light = rng.uniform(0.85, 1.1) * rng.normal(1, 0.035, (3, 3, 1)) * rng.normal(1, 0.02, 3)
    lit = focused * cv2.resize(light.astype(np.float32), (size, size), interpolation=cv2.INTER_CUBIC)
    picture = lit + 2.5 * rng.standard_normal((size, size, 1), dtype=np.float32)

    corners = np.clip(pen.extent() / side + [[-0.01], [0.01]], 0.001, 0.999)
    box = np.r_[corners.mean(axis=0), corners[1] - corners[0]].round(4)
    return picture.clip(0, 255).astype(np.uint8), dict(zip(("cx", "cy", "w", "h"), box.tolist(), strict=True))


def _tray(rng: np.random.Generator, site: str, side: int) -> NDArray[np.uint8]:
    colour = np.array(_TRAYS[site], dtype=float)
    stains = (colour + rng.normal(0, 3, (8, 8, 1))).astype(np.uint8)
    tray = np.asarray(cv2.resize(stains, (side, side)), np.uint8)
    well = (side * rng.uniform(0.42, 0.58, 2)).astype(int).tolist()
    cv2.circle(tray, well, int(side * rng.uniform(0.5, 0.62)), (colour * 0.86).tolist(), side // 50, cv2.LINE_AA)
    for _ in range(rng.integers(4, 14)):  # dust and fibres
        fibre = rng.uniform(0, side, 2) + rng.normal(0, side * rng.choice([0.002, 0.02]), (3, 2)).cumsum(axis=0)
        shade = (colour * rng.uniform(0.45, 0.85)).tolist()
        cv2.polylines(tray, [fibre.astype(np.int32)], False, shade, max(1, side // 250), cv2.LINE_AA)
    return tray
