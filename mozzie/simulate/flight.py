"""Where simulated mosquitoes are, frame by frame.

Each animal has a winding path, and a clock that runs only while it flies. The path alone decides where it tends to
be, and the clock alone decides its bouts, so a scenario can change one and leave the other exactly as it was.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FPS = 15
ANIMALS = 15
NEVER_MOVING = 2
VIEW_METRES = 1.0  # the width of the frame; with the next two, set against a real swarm by benchmarks/swarm.py
_SPEED = 0.32  # median, metres per second
_TURN = np.radians(230)  # deviation of the turning rate, per second
_MEMORY = np.exp(-1 / (0.35 * FPS))  # how much of its speed and turning an animal keeps from frame to frame
_SETTLING_FRAMES = 10 * FPS  # flown before the video starts, so that the first frame is as typical as the last


@dataclass(frozen=True)
class Behaviour:
    outwards: float = 0.0  # steering, radians per second: towards the corners, or towards the centre if negative
    flight_seconds: float = 1.4
    rest_seconds: float = 2.8


SCENARIOS = {
    "position": {"control": Behaviour(outwards=-2.2), "infected": Behaviour(outwards=2.2)},
    # Fewer and longer flights at the same speed, and more time in the air.
    "motion": {
        "control": Behaviour(flight_seconds=0.6, rest_seconds=1.6),
        "infected": Behaviour(flight_seconds=2.6, rest_seconds=3.8),
    },
    "null": {"control": Behaviour(), "infected": Behaviour()},
}


def fly(
    rng: np.random.Generator, behaviour: Behaviour, videos: int, frames: int, size: tuple[int, int]
) -> NDArray[np.float64]:
    """Positions in pixels, as (video, frame, animal, xy)."""
    # An animal that never moves is part of any estimate of the background, so its place must not tell the class.
    active = np.arange(videos * ANIMALS) % ANIMALS >= NEVER_MOVING
    paths = _paths(rng, np.where(active, behaviour.outwards, 0.0), frames, size)
    flying = _bouts(rng, behaviour, len(active), frames) & active
    positions = np.take_along_axis(paths, flying.cumsum(axis=0), axis=0).reshape(frames, videos, ANIMALS)
    return np.stack([positions.real, positions.imag], axis=-1).swapaxes(0, 1)


def _paths(
    rng: np.random.Generator, outwards: NDArray[np.float64], frames: int, size: tuple[int, int]
) -> NDArray[np.complex128]:
    """Unbroken flight as x + iy, by (frame, animal)."""
    animals = len(outwards)
    centre = complex(size[0] - 1, size[1] - 1) / 2
    reach_x, reach_y = 0.94 * centre.real - 4, 0.94 * centre.imag - 4
    x, y = rng.uniform(-reach_x, reach_x, animals), rng.uniform(-reach_y, reach_y, animals)
    heading = rng.uniform(0, 2 * np.pi, animals)
    drift = rng.normal(size=(2, animals))
    path = []
    for _ in range(_SETTLING_FRAMES + frames + 1):
        drift = _MEMORY * drift + np.sqrt(1 - _MEMORY**2) * rng.normal(size=drift.shape)
        away = np.cos(heading) * y / reach_y - np.sin(heading) * x / reach_x
        heading += (_TURN * drift[0] + outwards * away) / FPS
        step = np.clip(_SPEED * (1 + 0.42 * drift[1]), 0.06, 0.65) / VIEW_METRES * size[0] / FPS
        heading = np.where(np.abs(x + step * np.cos(heading)) > reach_x, np.pi - heading, heading)
        heading = np.where(np.abs(y + step * np.sin(heading)) > reach_y, -heading, heading)
        x = np.clip(x + step * np.cos(heading), -reach_x, reach_x)
        y = np.clip(y + step * np.sin(heading), -reach_y, reach_y)
        path.append(centre + x + 1j * y)
    return np.array(path[_SETTLING_FRAMES:])


def _bouts(rng: np.random.Generator, behaviour: Behaviour, animals: int, frames: int) -> NDArray[np.bool_]:
    """Whether each animal flies, by (frame, animal)."""
    means = np.tile([behaviour.rest_seconds, behaviour.flight_seconds], (animals, 1)) * FPS
    means[:, 0] *= rng.lognormal(0, 0.4, animals)  # some animals are lazier than others
    flying = np.zeros(animals, dtype=bool)
    left = rng.uniform(0, means.sum(axis=1))
    states = []
    for _ in range(_SETTLING_FRAMES + frames):
        left -= 1
        flying = flying ^ (left <= 0)
        left = np.where(left <= 0, rng.gamma(3, np.where(flying, means[:, 1], means[:, 0]) / 3), left)
        states.append(flying)
    return np.array(states[_SETTLING_FRAMES:])
