"""Augmentation, on albumentations."""

import albumentations
import numpy as np
from numpy.typing import NDArray

from mozzie.config.settings import Augmentation


class Augmenter:
    """Takes its seed with each call. Left to itself, albumentations repeats its draws in every worker and epoch."""

    def __init__(self, settings: Augmentation) -> None:
        steps: list[albumentations.BasicTransform] = []
        if settings.flip:
            steps += [albumentations.HorizontalFlip(), albumentations.VerticalFlip()]
        if settings.rotate or settings.zoom:
            scale, rotate = _around_one(settings.zoom), (-settings.rotate, settings.rotate)
            steps.append(albumentations.Affine(scale=scale, rotate=rotate, keep_ratio=True, p=1))
        if settings.colour:
            steps.append(albumentations.ColorJitter(*[_around_one(settings.colour)] * 3, hue=(0, 0), p=1))
        if settings.tint:
            steps.append(albumentations.MultiplicativeNoise(_around_one(settings.tint), per_channel=True, p=1))
        self.transform = albumentations.Compose(steps)

    def __call__(self, pictures: NDArray[np.uint8], seed: int, clip_frames: int = 1) -> NDArray[np.uint8]:
        """The frames of a clip are all changed alike."""
        changed = np.empty_like(pictures)
        seeds = np.random.default_rng(seed).integers(2**31, size=len(pictures))
        for position, picture in enumerate(pictures):
            self.transform.set_random_seed(int(seeds[position // clip_frames]))
            changed[position] = self.transform(image=picture)["image"]
        return changed


def _around_one(spread: float) -> tuple[float, float]:
    return 1 - spread, 1 + spread
