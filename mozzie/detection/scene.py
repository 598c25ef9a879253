"""Background subtraction: what a fixed camera sees without its animals, and what the animals look like."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.detection.blobs import Window, grown
from mozzie.detection.boxes import Picture, shrunk
from mozzie.detection.fixtures import LIKELY, Spots, find_overlays, find_spots
from mozzie.detection.movers import EDGE, Look, Sightings, evidence, look_of, quantile, sightings
from mozzie.detection.shapes import Shape, numbered_map
from mozzie.detection.steadying import UNMOVED, Steadier, in_scene, levelled, out_of_view
from mozzie.errors import InputError
from mozzie.media.videos import halved, survey_frames

SAMPLED_FRAMES = 24
_FAINTEST = 12.0  # Grey levels. Compression moves edges by nearly as much.
_SHORTEST = 11  # Pixels. Frames are halved for as long as animals stay longer, which saves time and drops their legs.


@dataclass(frozen=True)
class Scene:
    """One video's scene, in the pose of its first clear frame. Its pictures are grey, `halved`, and inverted where
    needed so that animals are dark."""

    size: tuple[int, int]  # The width and height of a whole frame.
    halvings: int
    bright_animals: bool
    rival: float  # The evidence for animals of the other tone, as a share of that for these.
    noise: float
    look: Look
    frames: Picture  # [samples, height, width]
    background: Picture  # Animals that never move are still in it.
    watched: Picture
    spots: Spots
    resting: NDArray[Any]  # Which of the spots are taken for animals.
    seen: Sightings
    overlays: list[Window]

    @property
    def scale(self) -> int:
        return 1 << self.halvings

    @cached_property
    def clear(self) -> Picture:
        """What is watched, less the overlays."""
        mask = self.watched.copy()
        for window in self.overlays:
            mask[window] = 0
        return mask

    @cached_property
    def threshold(self) -> Picture:
        """By how much each pixel must darken to be part of an animal."""
        return _threshold(self.empty, self.look, self.noise, self.clear)

    @cached_property
    def empty(self) -> Picture:
        return self.spots.painted_over(self.background, self.resting)

    def as_filmed(self, picture: Picture) -> Picture:
        """Turns a picture of the scene into the video's own tones, and back."""
        return cv2.bitwise_not(picture) if self.bright_animals else picture

    def in_frame_pixels(self, points: NDArray[Any]) -> NDArray[Any]:
        return np.asarray((points + 0.5) * self.scale - 0.5)

    def steadier(self) -> Steadier:
        length = self.look.length or min(self.empty.shape) / 16
        return Steadier(
            self.as_filmed(self.empty), list(map(self.as_filmed, self.frames[::2])), length, self.clear, self.noise
        )


def study_scene(path: Path, region: Shape | None = None) -> Scene:
    samples = [frame.pixels for frame in survey_frames(path, SAMPLED_FRAMES)]
    height, width = samples[0].shape
    watched = numbered_map([region or (0, 0, width, height)], (height, width)).astype(np.uint8)
    if np.count_nonzero(watched) < 16:
        raise InputError(f"The region lies outside the video {path}, which is {width} by {height} pixels.")
    frames = _steadied(samples, watched)
    del samples
    low, middle, high = ranked(list(frames), 0.08, 0.5, 0.92)
    noise = float(np.quantile(np.abs(frames[:, ::9, ::9] - middle[::9, ::9].astype(np.int16)), 0.9) / 1.645)

    def of_tone(bright: bool) -> tuple[Picture, Picture, Sightings]:
        own, usual, upper = (~each for each in (frames, middle, low)) if bright else (frames, middle, high)
        # The median keeps an animal that rests half the time. A high rank loses it, but is lifted by noise.
        lifted = grown(cv2.subtract(upper, usual) > _floor(noise), 1)
        background = cv2.copyTo(cv2.subtract(upper, np.array(noise)), lifted, usual.copy())
        return (
            own,
            background,
            sightings(own, background, _threshold(background, Look(), noise, watched), 3, largest=True),
        )

    tones = [of_tone(False), of_tone(True)]
    votes = [float(evidence(seen).sum()) for *_, seen in tones]
    bright = votes[1] > votes[0]
    frames, background, seen = tones[bright]
    del tones
    contrast = quantile(seen.peaks, 0.5, evidence(seen)) if max(votes) else 0.0
    look = Look()
    if contrast >= 1.5 * _floor(noise):
        threshold = np.where(watched, round(max(_floor(noise), EDGE * contrast)), 255).astype(np.uint8)
        look = look_of(sightings(frames, background, threshold, 3, largest=False))

    halvings = int(np.log2(max(1, look.length / _SHORTEST)))
    frames = np.stack([halved(frame, halvings) for frame in frames])
    background, watched = halved(background, halvings), halved(watched, halvings)
    threshold = _threshold(background, look, noise, watched) | np.uint8(0 if look.area else 255)
    look = look_of(sightings(frames, background, threshold, 4, largest=False)) if halvings else look
    for _ in range(3):  # Slow animals are only seen whole, and their size known, once their traces are painted over.
        spots = find_spots(frames, background, threshold, look)
        seen = sightings(frames, spots.painted_over(background, spots.stirring), threshold, 2, largest=False)
        before, look = look, look_of(seen)
        if look.area <= 1.1 * before.area:
            break
    resting = spots.likeness >= LIKELY
    overlays = find_overlays(frames, seen, look) if look.area else []
    pictures = frames, background, watched
    rival = (min(votes) / max(*votes, 1)) ** 2
    return Scene((width, height), halvings, bright, rival, noise, look, *pictures, spots, resting, seen, overlays)


def ranked(pictures: list[Picture], *shares: float) -> list[Picture]:
    """Each pixel's quantiles. Batcher's sorting network on whole pictures is far faster than np.sort."""
    order, count, run = [picture.copy() for picture in pictures], len(pictures), 1
    spare = np.empty_like(order[0])
    while run < count:
        for gap in (run >> shift for shift in range(run.bit_length())):
            for start in range(gap % run, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        np.minimum(order[low], order[low + gap], out=spare)
                        np.maximum(order[low], order[low + gap], out=order[low + gap])
                        order[low], spare = spare, order[low]
        run *= 2
    return [order[round(share * (count - 1))] for share in shares]


def _steadied(samples: list[Picture], watched: Picture) -> Picture:
    """The samples that nothing covers, in the pose of the first of them and in the commonest light."""
    height, width = watched.shape
    small = [shrunk(sample, min(width, 120), min(height, 90)) for sample in samples]
    usual = ranked(small, 0.5)[0]
    small = [levelled(picture, usual) for picture in small]
    distances = np.array([[cv2.norm(one, other, cv2.NORM_L1) for other in small] for one in small])
    few = len(samples) // 3 | 1
    typical = np.argsort(distances[np.sort(distances)[:, :few].sum(1).argmin()], kind="stable")[:few]
    alike = [levelled(samples[index], samples[typical[0]]) for index in typical]
    reference = ranked(alike, 0.5)[0]
    length = min(height, width) / 14
    steadier = Steadier(reference, alike, length, watched)
    first = next((sample for sample in samples if steadier(sample) is not None), reference)
    if steadier.pose is not UNMOVED:
        back = cv2.invertAffineTransform(steadier.pose)
        reference = np.where(out_of_view(back, first.shape), levelled(first, reference), in_scene(reference, back))
        steadier = Steadier(reference, [levelled(first, reference)], length, watched)
    return np.stack([picture for picture in map(steadier, samples) if picture is not None] or [reference])


def _floor(noise: float) -> float:
    return max(_FAINTEST, 5 * noise)


def _threshold(background: Picture, look: Look, noise: float, watched: Picture) -> Picture:
    by_level = (EDGE * look.expected_contrast(np.arange(256))).clip(_floor(noise), 255).round().astype(np.uint8)
    return cv2.max(cv2.LUT(background, by_level), cv2.compare(watched, np.array(0.0), cv2.CMP_EQ))
