"""What the animals look like, learnt from what travels. Pictures here are grey, with dark animals."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.detection.blobs import Blobs, find_blobs
from mozzie.detection.boxes import Picture

EDGE = 0.4  # An animal's outline lies at this share of its contrast.
_MOST_PER_FRAME = 60


class Look(NamedTuple):
    """Of a typical animal. All are 0 where nothing moves."""

    contrast: float = 0.0  # How much darker than the background it is.
    area: float = 0.0
    length: float = 0.0
    large_area: float = 0.0  # Of a large animal, such as a female fly.
    solidity: float = 0.0  # Most animals have more.
    ground: float = 0.0  # The background's level where animals go: typical,
    darkest_ground: float = 0.0  # and at the ends of its usual range.
    palest_ground: float = 0.0
    range_centre: tuple[float, ...] = (0, 0)  # The rectangle that animals were seen in.
    range_reach: tuple[float, ...] = (0, 0)

    def expected_contrast(self, ground: NDArray[Any]) -> NDArray[Any]:
        """An animal takes a share of the light, so it is fainter in a dim corner."""
        return np.asarray(self.contrast * (ground / max(self.ground, 1)).clip(0.5, 1.1))


class Sightings(NamedTuple):
    """Blobs of several frames."""

    frames: NDArray[Any]
    blobs: Blobs
    peaks: NDArray[Any]
    grounds: NDArray[Any]
    occupied: NDArray[Any]  # [blobs, frames]: whether something like it is in its place
    distinct: NDArray[Any]  # How much of its contrast shows in its own frame. The gap that an animal leaves has none.
    apart: NDArray[Any]  # Whether it joins nothing as dark, as the tip of an animal that turns would.
    inked: NDArray[Any]  # Its area without the holes.

    @property
    def stay(self) -> NDArray[Any]:
        return np.asarray(self.occupied.mean(1))

    @property
    def weights(self) -> NDArray[Any]:
        """An animal is seen in many places, once in each. A clock is seen in one place, all the time."""
        return np.asarray(self.distinct / np.maximum(1, self.occupied.sum(1)) ** 2)


def sightings(frames: Picture, background: Picture, threshold: Picture, every: int, *, largest: bool) -> Sightings:
    """In one of `every` so many frames. A crowd is represented by its `largest` blobs, or else by an even choice."""
    found, numbers, measures, occupied = [], [], [], []
    limit = cv2.subtract(background, threshold)
    for number in range(0, len(frames), every):
        blobs = find_blobs(frames[number] < limit, smallest=3)
        order = np.argsort(-blobs.areas, kind="stable")
        blobs = blobs.only(order[:_MOST_PER_FRAME] if largest else order[:: 1 + len(order) // (3 * _MOST_PER_FRAME)])
        for window, around in zip(blobs.windows(), blobs.windows(2), strict=True):
            ground = background[window]
            depths = (ground.astype(np.int16) - frames[:, *window]).reshape(len(frames), -1)
            deepest, near = depths[number].argmax(), frames[number][around]
            rim = np.sort(np.concatenate([near[0], near[-1], near[:, 0], near[:, -1]]))
            peak, level = int(depths[number, deepest]), int(ground.flat[deepest])
            distinct, apart = (rim[[len(rim) // 2, 0]].astype(int) - level + peak) / max(1, peak)
            measures.append(
                (peak, level, distinct, apart, np.count_nonzero(depths[number] > threshold[window].ravel()))
            )
            occupied.append(depths.max(1) > 0.6 * peak)
        found.append(blobs)
        numbers += [number] * len(blobs.areas)
    outlines = [outline for blobs in found for outline in blobs.outlines]
    blobs = Blobs(outlines, *(np.concatenate(parts) for parts in list(zip(*found, strict=True))[1:]))
    peaks, grounds, distinct, apart, inked = np.array(measures, float).reshape(-1, 5).T
    occupancy = np.array(occupied, bool).reshape(-1, len(frames))
    return Sightings(
        np.array(numbers, int), blobs, peaks, grounds, occupancy, distinct.clip(0.1, 1), apart > EDGE, inked
    )


def evidence(seen: Sightings) -> NDArray[Any]:
    """How much each sighting speaks for a travelling animal. No one frame, which may show a finger, says much."""
    each = seen.weights * seen.peaks**2 * np.sqrt(seen.blobs.areas)
    return np.asarray(each / np.sqrt(np.bincount(seen.frames, each))[seen.frames])


def look_of(seen: Sightings) -> Look:
    if not len(seen.peaks):
        return Look()
    contrast = quantile(seen.peaks, 0.5, evidence(seen))
    areas, weights = seen.blobs.areas, seen.weights * (seen.peaks >= 0.7 * contrast) * np.where(seen.apart, 1, 0.03)
    # Legs and wings come off as small blobs, and animals that touch make large ones.
    weights = weights * (areas >= 0.25 * quantile(areas, 0.5, weights * np.sqrt(areas)))
    area = quantile(areas, 0.45, weights)
    solidities = seen.blobs.solidities()
    single = weights * (np.abs(np.log(areas / area)) < 0.4)
    length, solidity = quantile(seen.blobs.lengths, 0.5, single), quantile(solidities, 0.25, single)
    large = quantile(areas, 0.85, weights * (areas < 2 * area) * (solidities >= min(solidity, 0.95) - 0.06))
    ground, darkest, palest = (quantile(seen.grounds, share, weights) for share in (0.5, 0.03, 0.97))
    low, high = (extreme(seen.blobs.centres[weights > 0], axis=0) for extreme in (np.min, np.max))
    centre, reach = tuple((low + high) / 2), tuple((high - low) / 2)
    return Look(contrast, area, length, large, solidity, ground, darkest, palest, centre, reach)


def quantile(values: NDArray[Any], share: float, weights: NDArray[Any]) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))
