"""Augmentation, on albumentations."""

import random
from collections.abc import Sequence
from typing import Any

import albumentations
import numpy as np
from numpy.typing import NDArray

from mozzie.config.components import Component
from mozzie.config.training import Augmentation
from mozzie.errors import InputError


class Augmenter:
    """Takes its seed with each call. Left to itself, albumentations repeats its draws in every worker and epoch."""

    def __init__(self, settings: Augmentation | Component) -> None:
        steps = [settings.build()] if isinstance(settings, Component) else _steps(settings)
        if not all(isinstance(step, albumentations.BasicTransform | albumentations.BaseCompose) for step in steps):
            raise InputError("An augmentation must be one of albumentations', or extend its ImageOnlyTransform.")
        self.transform = albumentations.Compose(steps)

    def __call__(self, pictures: NDArray[np.uint8], seed: Sequence[int], sequence_length: int = 1) -> NDArray[np.uint8]:
        """The frames of a sequence are all changed alike."""
        changed = np.empty_like(pictures)
        for position, picture in enumerate(pictures):
            rng = np.random.default_rng([*seed, position // sequence_length])
            # One stream for all steps. `set_random_seed` gives each the same one, so both flips would fire together.
            self.transform.set_random_state(rng, random.Random(int(rng.integers(2**63))))
            result = self.transform(image=picture)["image"]
            if (result.shape, result.dtype) != (picture.shape, picture.dtype):
                raise InputError("An augmentation must keep a picture's size and its uint8 values.")
            changed[position] = result
        return changed


def _steps(settings: Augmentation) -> list[Any]:
    steps: list[Any] = []
    if settings.flip:
        steps += [albumentations.HorizontalFlip(), albumentations.VerticalFlip()]
    if settings.rotate or settings.zoom:
        scale, rotate = _around_one(settings.zoom), (-settings.rotate, settings.rotate)
        steps.append(albumentations.Affine(scale=scale, rotate=rotate, keep_ratio=True, p=1))
    if settings.colour:
        steps.append(albumentations.ColorJitter(*[_around_one(settings.colour)] * 3, hue=(0, 0), p=1))
    if settings.tint:
        steps.append(albumentations.MultiplicativeNoise(_around_one(settings.tint), per_channel=True, p=1))
    if chance := settings.degrade:
        steps += [
            albumentations.GaussianBlur(0, (0.3, 2), p=chance),
            albumentations.Downscale((0.35, 0.9), {"downscale": 3, "upscale": 1}, p=chance),  # area, then bilinear
            albumentations.ImageCompression(quality_range=(30, 90), p=chance),
        ]
    return steps


def _around_one(spread: float) -> tuple[float, float]:
    return 1 - spread, 1 + spread
