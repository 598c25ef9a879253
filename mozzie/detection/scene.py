"""Background subtraction: what a fixed camera sees without its animals, and what the animals look like."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.detection.boxes import Picture
from mozzie.media.videos import sample_frames

SAMPLED_FRAMES = 24
_FAINTEST = 12.0  # Grey levels. Compression moves edges by nearly as much.
_SMALLEST = 3  # pixels


class Blobs(NamedTuple):
    labels: NDArray[Any]  # [height, width]: blob i is numbered i + 1
    rectangles: NDArray[Any]  # left, top, width, height
    areas: NDArray[Any]
    peaks: NDArray[Any]

    @property
    def lengths(self) -> NDArray[Any]:
        return np.asarray(self.rectangles[:, 2:].max(1))


@dataclass(frozen=True)
class Scene:
    """One video's scene. Its pictures are grey, and inverted where needed so that animals are dark."""

    frames: list[Picture]
    background: Picture  # Animals that never move are still in it.
    bright_animals: bool
    noise: float
    contrast: float  # How much darker than the background a typical animal is; 0 if nothing moves.
    area: float  # A typical animal's pixels.
    length: float

    @property
    def threshold(self) -> float:
        return max(_floor(self.noise), 0.4 * self.contrast)

    def darkened(self, grey: Picture) -> Picture:
        """A frame of the video with dark animals, at the background's exposure."""
        return levelled(cv2.bitwise_not(grey) if self.bright_animals else grey, self.background)

    def foreground(self, grey: Picture) -> Picture:
        return cv2.compare(cv2.subtract(self.background, self.darkened(grey)), np.array(self.threshold), cv2.CMP_GT)

    @cached_property
    def details(self) -> Picture:
        """How much darker the background is than its surroundings, in spots no wider than an animal."""
        width = 2 * round(0.5 * max(self.length, 4)) + 3
        return cv2.morphologyEx(self.background, cv2.MORPH_BLACKHAT, np.ones((width, width), np.uint8))

    @cached_property
    def resting(self) -> Picture:
        """A mask of the background's spots that are about as large and as dark as the animals that move."""
        mask = np.zeros_like(self.background)
        if not self.contrast:
            return mask
        # The stricter cut parts an animal from a paler wall that it sits on.
        for cut, least, darkest in ((self.threshold, 0.55, 0.6), (0.7 * self.contrast, 0.4, 0.85)):
            spots = find_blobs(self.details, cut)
            alike = (spots.areas >= least * self.area) & (spots.areas <= 3 * self.area)
            alike &= (spots.peaks >= darkest * self.contrast) & (spots.lengths <= 2.5 * self.length)
            mask[np.append(False, alike)[spots.labels]] = 255
        return cv2.dilate(mask, np.ones((5, 5), np.uint8))

    def emptied(self, picture: Picture) -> Picture:
        """A picture of the background with the resting animals painted over."""
        return cv2.inpaint(picture, self.resting, 3, cv2.INPAINT_TELEA)


def study_scene(path: Path) -> Scene:
    frames: list[Picture] = [frame.pixels for frame in sample_frames(path, SAMPLED_FRAMES, grey=True)]
    middle = ranked([levelled(frame, frames[len(frames) // 2]) for frame in frames], 0.5)
    bright = _animals_are_bright([levelled(frame, middle) for frame in frames], middle)
    if bright:
        frames, middle = [cv2.bitwise_not(frame) for frame in frames], cv2.bitwise_not(middle)
    frames = [levelled(frame, middle) for frame in frames]
    noise = _noise(frames, middle)

    # The median keeps an animal that rests half the time. A high rank loses it, but is lifted by noise.
    upper = ranked(frames, 0.92)
    covered = cv2.dilate((cv2.subtract(upper, middle) > _floor(noise)).astype(np.uint8), np.ones((3, 3), np.uint8))
    background = np.where(covered, cv2.subtract(upper, np.full_like(upper, round(noise))), middle)

    differences = [cv2.subtract(background, frame) for frame in frames[::2]]
    peaks, areas, _ = _measured(differences, _floor(noise))
    if not len(peaks):
        return Scene(frames, background, bright, noise, 0.0, 0.0, 0.0)
    contrast = _weighted_median(peaks, peaks**2 * np.sqrt(areas))
    peaks, areas, lengths = _measured(differences, max(_floor(noise), 0.4 * contrast))
    strong = peaks >= 0.7 * contrast
    if not strong.any():
        return Scene(frames, background, bright, noise, 0.0, 0.0, 0.0)
    area, length = (_weighted_median(values[strong], np.sqrt(areas[strong])) for values in (areas, lengths))
    return Scene(frames, background, bright, noise, contrast, area, length)


def find_blobs(difference: Picture, threshold: float) -> Blobs:
    above = difference > threshold
    count, labels, stats, _ = cv2.connectedComponentsWithStats(above.view(np.uint8))
    peaks = np.zeros(count, np.uint8)
    np.maximum.at(peaks, labels[above].astype(int), difference[above])
    return Blobs(labels, stats[1:, :4], stats[1:, 4], peaks[1:].astype(float))


def levelled(picture: Picture, reference: Picture) -> Picture:
    """The picture at the reference's exposure, so that flicker is not taken for movement."""
    step = max(1, max(picture.shape[:2]) // 40)
    gain = float(np.median((reference[::step, ::step] + 16.0) / (picture[::step, ::step] + 16.0)))
    return picture if gain == 1 else cv2.addWeighted(picture, gain, picture, 0, 16 * (gain - 1))


def ranked(pictures: list[Picture], share: float) -> Picture:
    """Each pixel's quantile over the pictures. A sorting network of whole pictures is far faster than np.sort."""
    order = list(pictures)
    for _ in range(len(order) - round(share * (len(order) - 1))):
        for index in range(len(order) - 1):
            pair = order[index], order[index + 1]
            order[index], order[index + 1] = np.minimum(*pair), np.maximum(*pair)
        brightest = order.pop()
    return brightest


def _floor(noise: float) -> float:
    return max(_FAINTEST, 5 * noise)


def _noise(frames: list[Picture], middle: Picture) -> float:
    deviations = np.array([cv2.absdiff(frame, middle)[::7, ::7] for frame in frames])
    return float(np.quantile(deviations, 0.9) / 1.645)


def _animals_are_bright(frames: list[Picture], middle: Picture) -> bool:
    """Where a frame and the median differ, the animal is in the one that stands out from its surroundings.
    Counting signs alone would be fooled by the gap that a resting animal leaves in the median."""
    surroundings = cv2.medianBlur(middle, 2 * max(15, max(middle.shape) // 40) + 1)
    settled, floor = cv2.absdiff(middle, surroundings), _floor(_noise(frames, middle))
    vote = 0.0
    for frame in frames:
        where = np.flatnonzero(cv2.absdiff(frame, middle) > floor)
        now, usual, around = (picture.ravel()[where].astype(float) for picture in (frame, middle, surroundings))
        arrived = np.abs(now - around) > settled.ravel()[where]
        vote += (np.where(arrived, now - usual, usual - now) ** 3).sum()
    return vote > 0


def _measured(differences: list[Picture], threshold: float) -> NDArray[Any]:
    """The peaks, areas and lengths of all blobs."""
    found = (find_blobs(difference, threshold) for difference in differences)
    table = np.hstack([[blobs.peaks, blobs.areas, blobs.lengths] for blobs in found])
    return table[:, table[1] >= _SMALLEST]


def _weighted_median(values: NDArray[Any], weights: NDArray[Any]) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
