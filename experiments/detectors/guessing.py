"""Guesses the box of each photo's insect from DINOv2's patches, with no training and no labels.

The patches least like a photo's rim are often the insect, and sometimes a finger or a stain. One direction in feature
space, fitted to those patches of all photos at once, keeps what they have in common. A close-up then sharpens the box.
"""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import timm
import torch
from numpy.typing import NDArray

from mozzie.detection.boxes import Boxes, Picture, resized, transformed, window
from mozzie.experiments import hardware
from mozzie.lightning_modules.weights import downloading
from mozzie.media.photos import photo_size, read_photo
from mozzie.parallel import in_threads
from mozzie.terminal import progress

ENCODER = "vit_small_patch14_dinov2.lvd142m"
_GRID, _PATCH = 16, 14
_SIDE = _GRID * _PATCH
_RIM = np.pad(np.zeros((_GRID - 2, _GRID - 2), bool), 1, constant_values=True).ravel()
_CLOSE_UP = 1.7  # Its side, in lengths of the first box.
_SOLID, _LARGE = 0.62, 0.25  # A large blob that fills this much of its box is a card or a dish with a whole catch.
_RIVAL = 0.5  # A second blob with this share of the first one's weight makes the guess a toss-up.


class Patches(NamedTuple):
    features: NDArray[np.float32]  # [patches, width], of length 1
    lines: Picture  # The contrast of thin lines and small spots, by pixel.


class BoxGuesser:
    def __init__(self) -> None:
        with downloading(ENCODER):
            self.encoder: Any = timm.create_model(ENCODER, pretrained=True, img_size=_SIDE).eval().to(hardware.device())
        self.seen: dict[Path, Patches] = {}

    def rough_boxes(self, paths: Sequence[Path]) -> Boxes:
        """cx, cy, w, h as fractions, from whole photos. NaN where no one thing stands out."""
        fresh = [path for path in paths if path not in self.seen]
        pictures = in_threads(lambda path: resized(read_photo(path, _SIDE), _SIDE, _SIDE), fresh)
        self.seen |= dict(zip(fresh, self._patches(list(pictures)), strict=True))
        return boxes_from([self.seen[path] for path in paths])

    def boxes(self, paths: Sequence[Path]) -> Boxes:
        """As `rough_boxes`, with the small ones looked at again."""
        boxes = self.rough_boxes(paths)
        small = np.flatnonzero(boxes[:, 2:].max(1) * _CLOSE_UP < 0.85).tolist()
        close_ups = list(in_threads(lambda index: _close_up(paths[index], boxes[index]), small))
        if close_ups:
            pictures, corners, sizes = zip(*close_ups, strict=True)
            company = [self.seen[path] for path in paths[len(small) : 12]]  # A few close-ups are too few to judge.
            inner = boxes_from([*self._patches(pictures), *company])
            for index, box, corner, size in zip(small, inner, corners, sizes, strict=False):
                boxes[index] = transformed(box[None], size, corner)
        return boxes

    @torch.inference_mode()
    def _patches(self, pictures: Sequence[Picture]) -> list[Patches]:
        config, features = self.encoder.pretrained_cfg, []
        for batch in progress(list(batched(pictures, 4, strict=False)), "Looking for insects"):
            pixels = (np.stack(batch) / 255 - config["mean"]) / config["std"]
            with hardware.autocast():
                tokens = self.encoder.forward_features(
                    torch.from_numpy(pixels).float().permute(0, 3, 1, 2).to(hardware.device())
                )
            features += list(torch.nn.functional.normalize(tokens[:, -(_GRID**2) :].float(), dim=-1).cpu().numpy())
        return [Patches(own, _lines(picture)) for own, picture in zip(features, pictures, strict=True)]


def boxes_from(photos: Sequence[Patches]) -> Boxes:
    """A box for each photo. They are judged together, so give a dozen or more."""
    features, lines = (np.stack(part) for part in zip(*photos, strict=True))
    detail = lines.reshape(-1, _GRID, _PATCH, _GRID, _PATCH).max((2, 4)).reshape(len(photos), -1)
    # The third-nearest patch of the rim, as a leg may reach it.
    oddness = 1 - np.sort(features @ features[:, _RIM].mT)[..., -3]
    odd = oddness > 0.6 * oddness.max(1, keepdims=True)
    # The features spill over an insect's outline, and over the whole card that it lies on. Its lines do not.
    drawn = detail >= 0.15 * (detail * odd).max(1, keepdims=True)
    every = features.reshape(-1, features.shape[-1])
    spread = np.cov(every[:: max(1, len(every) // 20_000) | 1].T)
    spread += (10 * spread.diagonal().mean() + 1e-9) * np.eye(len(spread))
    insect, ground = odd & drawn, np.broadcast_to(_RIM, odd.shape)
    for _ in range(2):  # Fisher's discriminant, and again on its own answer.
        if insect.all() or not insect.any():
            return np.full((len(photos), 4), np.nan)
        origin = features[ground].mean(0)
        direction = np.linalg.solve(spread, features[insect].mean(0) - origin).astype(np.float32)
        scores = features @ direction - origin @ direction
        scores *= drawn / np.maximum(scores.max(1, keepdims=True), 1e-9)
        insect = scores > 0.5
        ground = ~insect
    return np.array([_box_of(own) for own in scores])


def _box_of(scores: NDArray[Any]) -> Boxes:
    side = 4 * _GRID
    fine = cv2.resize(scores.reshape(_GRID, _GRID).astype(np.float32), (side, side))
    count, labels, rectangles, _ = cv2.connectedComponentsWithStats((fine > 0.45).view(np.uint8))
    weights = np.bincount(labels.astype(int).ravel(), fine.ravel() ** 2)[1:]
    if count < 2 or (weights >= _RIVAL * weights.max()).sum() > 1:
        return np.full(4, np.nan)
    left, top, width, height, area = rectangles[1 + weights.argmax()] / (side, side, side, side, side**2)
    if width * height > _LARGE and area > _SOLID * width * height:
        return np.full(4, np.nan)
    return np.array([left + width / 2, top + height / 2, width, height])


def _lines(picture: Picture) -> Picture:
    grey, kernel = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), np.ones((7, 7), np.uint8)
    return cv2.max(*(cv2.morphologyEx(grey, kind, kernel) for kind in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT)))


def _close_up(path: Path, box: Boxes) -> tuple[Picture, tuple[float, float], tuple[float, float]]:
    """The picture around a box, and its corner and size as fractions of the photo."""
    sides = np.array(photo_size(path))
    rgb = read_photo(path, round(sides.min() * _SIDE / (_CLOSE_UP * (box[2:] * sides).max())))
    height, width = rgb.shape[:2]
    view, (left, top) = window(rgb, box[:2] * (width, height), _CLOSE_UP * (box[2:] * (width, height)).max())
    return resized(view, _SIDE, _SIDE), (left / width, top / height), (view.shape[1] / width, view.shape[0] / height)
